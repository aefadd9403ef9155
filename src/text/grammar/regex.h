/* Reads the regular expressions of JSON Schema (ECMA-262) into a nondeterministic automaton. */
#ifndef TRIT_TEXT_GRAMMAR_REGEX_H
#define TRIT_TEXT_GRAMMAR_REGEX_H

#include "text/grammar/builder.h"

enum { CODE_MAX = 0x10ffff, NFA_MAX_STATES = 8192 };

/* Code points, both ends included. */
struct code_range {
    uint32_t low, high;
};

struct code_set {
    struct code_range *ranges;
    size_t count;
};

enum nfa_kind { NFA_SET, NFA_SPLIT, NFA_BEGIN, NFA_END, NFA_MATCH };

struct nfa_state {
    enum nfa_kind kind;
    uint16_t next;
    uint16_t other; /* of a split */
    const struct code_set *set;
};

/* Starts zeroed. */
struct nfa {
    struct nfa_state *states;
    size_t count;
};

/* A text leads from `start` to `match` if the pattern matches anywhere in it. */
struct nfa_ends {
    uint16_t start, match;
};

/* Adds the states of a pattern, which is valid UTF-8. Returns false if it is malformed, too large,
 * or has look-around, a back-reference, a word boundary or a Unicode property. */
bool regex_add(struct builder *b, struct nfa *nfa, struct span pattern, struct nfa_ends *out);

#endif
