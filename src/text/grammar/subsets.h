/* The subset construction, extended to look-ahead.
 *
 * A subset is a set of threads, and matches if one of them does. A thread is a state of the NFA,
 * with the conditions that the look-aheads on its way have set. A condition is again a subset,
 * which must or must not match. A state of the automaton is a list of conditions too: one for each
 * pattern. Equal sets are one object. */
#ifndef TRIT_TEXT_GRAMMAR_SUBSETS_H
#define TRIT_TEXT_GRAMMAR_SUBSETS_H

#include "text/grammar/nfa.h"

struct subsets;

/* It is a subset or a list of conditions. NULL stands for conditions that can no longer hold. */
struct term_set;

/* `codes` has one code point of each class. The work stops, and the results mean nothing, once the
 * builder has no more than `steps_kept` steps left. */
struct subsets *subsets_new(const struct nfa *nfa, const uint32_t *codes, size_t n_classes,
                            size_t steps_kept);
bool subsets_gave_up(const struct subsets *s);

/* Returns the empty list of conditions. */
struct term_set *conditions_none(const struct subsets *s);
/* Adds the condition that the whole text leads, or does not lead, from a state to a match. */
struct term_set *conditions_add(struct subsets *s, struct term_set *conditions, uint32_t state,
                                bool negated);
/* Returns what is left of the conditions after a character of the class. */
struct term_set *conditions_follow(struct subsets *s, struct term_set *conditions, size_t class);
/* Whether the conditions hold if the text ends here. */
bool conditions_hold(const struct term_set *conditions);
/* Each list has room for the number that the caller gives it, which is 0 at first. */
uint16_t *conditions_number(struct term_set *conditions);

#endif
