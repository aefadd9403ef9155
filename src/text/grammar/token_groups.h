/* Masks the plain tokens (index.h) inside a pattern.
 *
 * To an automaton most tokens look alike: under [a-z]+, all words of five letters do. The tokens
 * are sorted into such groups once, so that a mask takes one transition for each group. */
#ifndef TRIT_TEXT_GRAMMAR_TOKEN_GROUPS_H
#define TRIT_TEXT_GRAMMAR_TOKEN_GROUPS_H

#include "text/grammar/automaton.h"
#include "text/grammar/index.h"

/* Starts zeroed. */
struct token_groups {
    const struct automaton *automaton;
    struct token_groups_group *groups;
    struct token_groups_member *members; /* They leave out the tokens that no state allows. */
    size_t n_groups, n_members;
};

/* Replaces the groups that were there. Returns false if memory ran out. */
bool token_groups_build(struct token_groups *s, const struct token_index *index,
                        const struct automaton *automaton);
void token_groups_free(struct token_groups *s);
size_t token_groups_bytes(const struct token_groups *s);
/* The bytes with every token in a group of its own, which few patterns come near. */
size_t token_groups_usual_bytes(size_t n_tokens);

/* Allows the tokens that lead from `state` towards a match, with at most `room` more characters. */
void token_groups_allow(struct token_groups *s, uint16_t state, uint32_t room, uint8_t *allowed);

#endif
