/* A deterministic automaton over code points, for the strings that satisfy several patterns. Each
 * state knows how far it is from a match, so that a length limit leads into no dead end. */
#ifndef TRIT_TEXT_GRAMMAR_AUTOMATON_H
#define TRIT_TEXT_GRAMMAR_AUTOMATON_H

#include "text/grammar/code_set.h"

enum { AUTOMATON_DEAD, AUTOMATON_START, AUTOMATON_MAX_STATES = 4096 };
enum { AUTOMATON_DEAD_CLASS }; /* It holds NUL and the surrogates, and leads nowhere. */
#define AUTOMATON_NEVER UINT32_MAX

/* A class holds code points that no state tells apart. It consists of runs of them. */
struct automaton {
    uint32_t *run_starts; /* They rise from 0. */
    uint16_t *run_classes;
    size_t n_runs, n_classes, n_states;
    uint16_t ascii_classes[128];
    uint16_t *next;     /* [state][class] */
    uint32_t *distance; /* Each state is this many characters from a match, or AUTOMATON_NEVER. */
};

struct grammar_pattern {
    struct span source;
    bool forbidden; /* It must not match. */
};

/* Returns NULL if regex_add refuses a pattern, or together they are too complex. */
const struct automaton *automaton_build(struct builder *b, const struct grammar_pattern *patterns,
                                        size_t count);

size_t automaton_find_run(const struct automaton *a, uint32_t code);

static inline uint16_t automaton_class(const struct automaton *a, uint32_t code)
{
    return code < COUNT_OF(a->ascii_classes) ? a->ascii_classes[code]
                                             : a->run_classes[automaton_find_run(a, code)];
}

static inline uint16_t automaton_next(const struct automaton *a, uint16_t state, uint32_t code)
{
    return a->next[state * a->n_classes + automaton_class(a, code)];
}

/* Whether some character of the range leads to a state at most `room` from a match. */
bool automaton_can_take(const struct automaton *a, uint16_t state, struct code_range range,
                        uint32_t room);

#endif
