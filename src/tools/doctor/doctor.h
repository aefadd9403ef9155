/* trit doctor: it lists every device, checks its kernels and times them. It needs no model. Each
 * stage runs in a child process (model/placement/child.h), so a crash or a hang costs only that. */
#ifndef TRIT_TOOLS_DOCTOR_DOCTOR_H
#define TRIT_TOOLS_DOCTOR_DOCTOR_H

#include "model/placement/child.h"
#include "tools/console/console.h"

struct doctor_options {
    const char *program; /* This is trit itself. */
    const char *device;  /* Only this one is examined, unless it is NULL or "auto". */
    /* This folder holds NAME.gguf, NAME.tokens and NAME.logits, or is NULL. */
    const char *fixtures;
    bool quick; /* Only small models and matrices are timed. */
    /* Unless it is NULL, this gets the whole report so far, after every stage. */
    int (*save)(const void *user, const json_t *report, struct trit_error *err);
    const void *user;
};

/* Prints the report as Markdown. It fails at the end if any check did. */
int doctor_run(const struct doctor_options *options, const struct console *console,
               struct trit_error *err);

/* Does the work of a child, for doctor_run or for "auto". */
int doctor_answer(const json_t *request, const struct answer_sink *sink, struct trit_error *err);

#endif
