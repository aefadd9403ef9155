/* What became of a case. */
#ifndef TRIT_TOOLS_EVAL_VERDICT_H
#define TRIT_TOOLS_EVAL_VERDICT_H

#include "tools/eval/fields.h"

/* The first three are final. A resumed run tries the others again. */
enum eval_outcome {
    OUTCOME_PASSED,
    OUTCOME_FAILED,
    OUTCOME_TIMED,   /* The case had no right answer. */
    OUTCOME_SKIPPED, /* The model or this machine cannot take the case. */
    OUTCOME_ERROR,   /* No whole reply came. */
    N_OUTCOMES,
};

/* A zeroed verdict is a pass. */
struct eval_verdict {
    enum eval_outcome outcome;
    bool passes_unfenced; /* The reply would pass without its outer Markdown fence. */
    char reason[400];
};

void verdict_set(struct eval_verdict *v, enum eval_outcome outcome, const char *format, ...)
    PRINTF_LIKE(3, 4);

const char *outcome_name(enum eval_outcome outcome);
/* Returns a record's outcome, or N_OUTCOMES if it has none or is NULL. */
enum eval_outcome outcome_of(const json_t *record);
int verdict_store(json_t *record, const struct eval_verdict *v, struct trit_error *err);

#endif
