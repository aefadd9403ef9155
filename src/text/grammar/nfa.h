/* A nondeterministic automaton, and the syntax tree from which it is made. Regular expressions and
 * GBNF are both parsed into this tree. All of it lives in the builder's scratch memory. */
#ifndef TRIT_TEXT_GRAMMAR_NFA_H
#define TRIT_TEXT_GRAMMAR_NFA_H

#include "text/grammar/code_set.h"

#define NFA_FOREVER UINT32_MAX /* As a count of repetitions, it means that there is no limit. */

enum nfa_kind {
    NFA_SET,       /* It takes one member of `set`. */
    NFA_SPLIT,     /* It goes on at both `next` and `other`. In the tree, it is a group. */
    NFA_BEGIN,     /* It holds only at the start of the text. */
    NFA_AHEAD,     /* It holds if some start of the remaining text leads from `other` to a match. */
    NFA_NOT_AHEAD, /* It holds if none does. */
    NFA_CALL,      /* It takes a text of the GBNF rule whose number is `other`. */
    NFA_MATCH,
};

struct nfa_node {
    enum nfa_kind kind;
    uint32_t min, max; /* These count repetitions. */
    uint32_t rule;
    struct code_set set;
    struct nfa_branch *branches; /* A group or a look-ahead has these. */
    struct nfa_node *previous;
};

struct nfa_branch {
    struct nfa_node *last;
    struct nfa_branch *other;
};

/* Adds an empty alternative to a list. */
struct nfa_branch *nfa_add_branch(struct builder *b, struct nfa_branch **branches);
/* Appends a node that is taken exactly once. */
struct nfa_node *nfa_add_node(struct builder *b, struct nfa_branch *branch, enum nfa_kind kind);

struct nfa_state {
    enum nfa_kind kind;
    uint32_t next, other;
    const struct code_set *set;
};

/* It starts zeroed, but for the first two fields. */
struct nfa {
    struct builder *builder;
    size_t max_states;
    struct nfa_state *states;
    size_t count, n_emitted;
    bool too_large; /* If it is set, the states mean nothing. */
};

/* Adds states that lead through one of the branches to a match, and returns the first. The states
 * inside a look-ahead get lower numbers than its own. */
uint32_t nfa_emit(struct nfa *nfa, const struct nfa_branch *branches);

#endif
