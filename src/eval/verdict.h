/* What became of a case. */
#ifndef TRIT_EVAL_VERDICT_H
#define TRIT_EVAL_VERDICT_H

#include "eval/fields.h"

/* The first three are final. A resumed run tries the others again. */
enum outcome {
    OUTCOME_PASSED,
    OUTCOME_FAILED,
    OUTCOME_TIMED,   /* it had no right answer */
    OUTCOME_SKIPPED, /* the model or this machine cannot take it */
    OUTCOME_ERROR,   /* no whole reply came */
    N_OUTCOMES,
};

/* A zeroed one is a pass. */
struct verdict {
    enum outcome outcome;
    bool passes_unfenced; /* it failed, and would not without its outer Markdown fence */
    char reason[400];
};

void verdict_set(struct verdict *v, enum outcome outcome, const char *format, ...)
    PRINTF_LIKE(3, 4);

const char *outcome_name(enum outcome outcome);
/* That of a receipt's record; N_OUTCOMES if it has none, or is NULL. */
enum outcome outcome_of(const json_t *record);
int verdict_store(json_t *record, const struct verdict *v, struct trit_error *err);

#endif
