/* GBNF, the notation of llama.cpp's grammars, compiled to a network of states over bytes.
 *
 * Each rule is an automaton whose states may call other rules; pushdown.h runs them. No rule can
 * call itself before it has taken a byte, and a match can be reached from every state that a text
 * can lead to. */
#ifndef TRIT_TEXT_GRAMMAR_GBNF_H
#define TRIT_TEXT_GRAMMAR_GBNF_H

#include "text/grammar/nfa.h"

enum {
    GBNF_MAX_SIZE = 256 << 10, /* The text has at most this many bytes. */
    GBNF_MAX_STATES = 1 << 17, /* The states are counted with repetitions spelled out. */
    GBNF_MAX_DEPTH = 256,      /* It bounds parentheses, and rules that begin with another. */
};

/* The kind is NFA_SET, NFA_SPLIT, NFA_CALL or NFA_MATCH. The `other` of a call is the rule's first
 * state, and that of a set is an index in `sets`. */
struct gbnf_state {
    enum nfa_kind kind;
    uint32_t next, other;
};

struct gbnf {
    const struct gbnf_state *states;
    size_t n_states;
    uint32_t start;
    const uint8_t (*sets)[256 / 8]; /* Each has a bit for each byte. */
    uint8_t classes[256]; /* Each byte has a class, and no set tells the bytes of a class apart. */
    size_t n_classes;
};

/* Refuses a text that is malformed, left-recursive, past a limit, or matched by nothing. */
const struct gbnf *gbnf_compile(struct builder *b, struct span text);

#endif
