/* Runs Python that nobody has read, under bubblewrap: with no network, none of the user's files or
 * environment, a private /tmp, no second process, and limits on time and memory. */
#ifndef TRIT_TOOLS_EVAL_SANDBOX_H
#define TRIT_TOOLS_EVAL_SANDBOX_H

#include "tools/eval/verdict.h"

enum { SANDBOX_MAX_SECONDS = 600 };

struct sandbox {
    bool allowed;                /* The user has agreed. */
    struct trit_progress cancel; /* This is asked now and then, with no figures. */
};

/* Runs the "prelude" of a `python` expectation, `code`, and its "tests". They pass only by running
 * to their end, whatever the exit status. The verdict is OUTCOME_SKIPPED if they could not be
 * tried. With NULL for `code` nothing of them runs, and a pass says that they could be. */
int sandbox_run(const struct sandbox *s, const json_t *python, const struct span *code,
                struct eval_verdict *out, struct trit_error *err);

#endif
