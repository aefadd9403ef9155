/* Follows an answer through a grammar's rules (machine.h), and finds the tokens that may come next.
 * The calls match those of pushdown.h, which does the same for GBNF. */
#ifndef TRIT_TEXT_GRAMMAR_RULE_MATCHER_H
#define TRIT_TEXT_GRAMMAR_RULE_MATCHER_H

#include "text/grammar/index.h"
#include "text/grammar/rules.h"

struct rule_matcher;

size_t rule_matcher_bytes(const struct grammar *g, size_t n_tokens);
int rule_matcher_new(struct rule_matcher **out, const struct rule *start,
                     const struct token_index *index, struct trit_error *err);
void rule_matcher_free(struct rule_matcher *m);
/* Goes back to the empty text. */
void rule_matcher_restart(struct rule_matcher *m);

bool rule_matcher_allows(struct rule_matcher *m, struct span text);
/* Moves past a text that is allowed, and returns whether that may have changed what can follow. */
bool rule_matcher_accept(struct rule_matcher *m, struct span text);
bool rule_matcher_may_end(const struct rule_matcher *m);
/* Sets allowed[token] for each token with a text that may come next. */
void rule_matcher_allow_tokens(struct rule_matcher *m, uint8_t *allowed);
/* TRIT_E_NOMEM if one of the calls above ran out of memory. Their results then mean nothing. */
int rule_matcher_status(const struct rule_matcher *m, struct trit_error *err);

#endif
