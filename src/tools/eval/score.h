/* Whether a reply is what a case expects. docs/quality.md describes the scorers. */
#ifndef TRIT_TOOLS_EVAL_SCORE_H
#define TRIT_TOOLS_EVAL_SCORE_H

#include "tools/eval/sandbox.h"

/* Refuses an expectation that is malformed, or that checks nothing. */
int score_check(const json_t *expect, struct trit_error *err);

/* Scores the exchange of turn `turn`, from 0, of a case that has `turns`. Its expectation has
 * passed that check. */
int score_turn(const json_t *exchange, size_t turn, size_t turns, const struct sandbox *sandbox,
               struct eval_verdict *out, struct trit_error *err);
/* Scores a receipt's record afresh from its exchanges, if it was scored before. */
int score_record(json_t *record, const struct sandbox *sandbox, struct trit_error *err);

#endif
