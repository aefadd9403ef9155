/* Sets of code points, in the builder's scratch memory. */
#ifndef TRIT_TEXT_GRAMMAR_CODE_SET_H
#define TRIT_TEXT_GRAMMAR_CODE_SET_H

#include "text/grammar/builder.h"

enum { CODE_MAX = 0x10ffff, SURROGATES_FIRST = 0xd800, SURROGATES_LAST = 0xdfff };

/* Both ends are included. */
struct code_range {
    uint32_t low, high;
};

/* It starts zeroed. In a finished set the ranges rise, and no two touch. */
struct code_set {
    struct code_range *ranges;
    size_t count;
};

void code_set_add(struct builder *b, struct code_set *set, uint32_t low, uint32_t high);
/* Adds rising ranges or, if `negated`, all that they leave out. */
void code_set_add_all(struct builder *b, struct code_set *set, const struct code_range *ranges,
                      size_t count, bool negated);
/* Adds the code points that have a Unicode property, as \p names it, or those that lack it. Returns
 * false if the name is unknown. */
bool code_set_add_property(struct builder *b, struct code_set *set, struct span name, bool negated);
/* Finishes the set and, if `negated`, replaces it by its complement. */
void code_set_finish(struct builder *b, struct code_set *set, bool negated);
/* The set must be finished. */
bool code_set_has(const struct code_set *set, uint32_t code);

#endif
