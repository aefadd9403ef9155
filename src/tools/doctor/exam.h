/* One stage of the report on one device, as the child process sees it.
 *
 * A stage answers with rows. A row is {"note": TEXT}, or has the name of its "table" and then a
 * member for each column. If it has a "result" other than "ok", a check has failed. */
#ifndef TRIT_TOOLS_DOCTOR_EXAM_H
#define TRIT_TOOLS_DOCTOR_EXAM_H

#include "model/placement/child.h"
#include "model/placement/timing.h"

struct exam {
    const char *device;   /* --device takes this. */
    const char *argument; /* This is a stage's folder, packing or program, or empty. */
    bool quick;
    const struct answer_sink *sink;
    struct pool *workers;
};

/* The values of the fields are taken over. */
int exam_row(const struct exam *e, const char *table, const struct json_field *fields, size_t count,
             struct trit_error *err);
int exam_note(const struct exam *e, struct trit_error *err, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Returns the value of a cell, which is null if the number is not finite. */
json_t *exam_figure(double value);
/* Returns the result of a check. */
json_t *exam_result(int rc, const struct trit_error *why);

/* A GPU has two variants: the kernels that its driver chooses, and the plain ones. The CPU has one
 * for each of its vector instruction sets, the best first. *out is NULL past the last. */
int exam_open(struct backend **out, const char **name, const struct exam *e, size_t variant,
              struct trit_error *err);
bool exam_is_of_cpu(const struct exam *e);

/* What a device can be given to do. */
struct capacity {
    bool slow;       /* Work of full size would take it too long. */
    bool small;      /* For that reason or in a quick report, it is timed on small work. */
    double rate;     /* It does so many multiply-adds a second on a batch. */
    uint64_t memory; /* So many bytes may be taken. */
};

int exam_capacity(struct capacity *out, const struct exam *e, struct trit_error *err);
/* Returns the seconds to spend on one figure. */
double exam_budget(const struct capacity *c);

#endif
