/* Masks the plain tokens (index.h) inside a pattern.
 *
 * To an automaton most tokens look alike: under [a-z]+, all words of five letters do. A sieve sorts
 * the tokens into such groups once, so that a mask takes one transition for each group. */
#ifndef TRIT_TEXT_GRAMMAR_SIEVE_H
#define TRIT_TEXT_GRAMMAR_SIEVE_H

#include "text/grammar/automaton.h"
#include "text/grammar/index.h"

/* Starts zeroed. */
struct sieve {
    const struct automaton *automaton;
    struct sieve_group *groups;
    struct sieve_member *members; /* without the tokens that no state allows */
    size_t n_groups, n_members;
};

/* Replaces what the sieve held. Returns false if memory ran out. */
bool sieve_build(struct sieve *s, const struct token_index *index,
                 const struct automaton *automaton);
void sieve_free(struct sieve *s);

/* Allows the tokens that lead from `state` towards a match, with at most `room` more characters. */
void sieve_allow(struct sieve *s, uint16_t state, uint32_t room, uint8_t *allowed);

#endif
