/* Masks the plain tokens (index.h) inside a pattern.
 *
 * To an automaton most tokens look alike: under [a-z]+, all words of five letters do. A sieve sorts
 * the tokens into such groups once, so that a mask takes one transition for each group. */
#ifndef TRIT_TEXT_GRAMMAR_TOKEN_GROUPS_H
#define TRIT_TEXT_GRAMMAR_TOKEN_GROUPS_H

#include "text/grammar/automaton.h"
#include "text/grammar/index.h"

/* Starts zeroed. */
struct token_groups {
    const struct automaton *automaton;
    struct token_groups_group *groups;
    struct token_groups_member *members; /* without the tokens that no state allows */
    size_t n_groups, n_members;
};

/* Replaces what the sieve held. Returns false if memory ran out. */
bool token_groups_build(struct token_groups *s, const struct token_index *index,
                        const struct automaton *automaton);
void token_groups_free(struct token_groups *s);

/* Allows the tokens that lead from `state` towards a match, with at most `room` more characters. */
void token_groups_allow(struct token_groups *s, uint16_t state, uint32_t room, uint8_t *allowed);

#endif
