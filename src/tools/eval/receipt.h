/* A receipt: a header that says exactly what was run, then a record for each try of a case. It is
 * only ever added to, and a case's last record is the one that counts. docs/quality.md has the
 * format. */
#ifndef TRIT_TOOLS_EVAL_RECEIPT_H
#define TRIT_TOOLS_EVAL_RECEIPT_H

#include "tools/eval/fields.h"

enum { RECEIPT_VERSION = 1, RECEIPT_MAX_BYTES = 1 << 30 };

/* It starts zeroed. The caller closes it, even after a failure. */
struct receipt {
    char *path;
    json_t *header;
    json_t *records; /* Each case's id leads to its last record. The first tries give the order. */

    size_t size;   /* This leaves out a last line that a crash has torn. */
    int fd;        /* This is 0 unless the receipt is being written. */
    bool created;  /* This process made the file. */
    bool unclosed; /* Its last record is whole, but has no newline. */
};

int receipt_read(struct receipt *r, const char *path, struct trit_error *err);

/* Makes the file, or takes it up if it is a receipt of the same run as `header` describes and no
 * other process has it. Nothing is written before the first record. */
int receipt_open(struct receipt *r, const char *path, json_t *header, struct trit_error *err);
/* The record is on the disk when this returns. */
int receipt_add(struct receipt *r, json_t *record, struct trit_error *err);
void receipt_close(struct receipt *r);

/* Returns a SHA-256 of those fields of a header that must match, or NULL if memory ran out. */
json_t *receipt_identity(const json_t *header);

#endif
