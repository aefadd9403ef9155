/* Builds the automaton's tables. All the work is done in scratch memory, which is then released. */
#include "text/grammar/automaton.h"

#include <stdlib.h>
#include <string.h>

#include "text/grammar/regex.h"
#include "text/grammar/subsets.h"

/* A pattern that would take more is given up, so that the rest of the schema still compiles. */
enum { MAX_NFA_STATES = 8192, MAX_RUNS = 4096, MAX_CLASSES = 512, MAX_STEPS = BUILDER_STEPS / 4 };

struct construction {
    struct builder *builder;
    size_t steps_kept;
    struct nfa nfa;
    struct automaton automaton;
    uint32_t codes[MAX_CLASSES]; /* Each is a member of its class. */
    struct term_set **states;
};

/* Classes */

size_t automaton_find_run(const struct automaton *a, uint32_t code)
{
    size_t low = 0, high = a->n_runs - 1;
    while (low < high) {
        size_t middle = high - (high - low) / 2;
        if (a->run_starts[middle] <= code)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static void split_run(struct automaton *a, uint32_t code)
{
    size_t run = automaton_find_run(a, code), after = a->n_runs - run;
    if (code > CODE_MAX || a->run_starts[run] == code || a->n_runs > MAX_RUNS)
        return;
    memmove(&a->run_starts[run + 1], &a->run_starts[run], after * sizeof *a->run_starts);
    memmove(&a->run_classes[run + 1], &a->run_classes[run], after * sizeof *a->run_classes);
    a->run_starts[run + 1] = code;
    a->n_runs++;
}

/* Splits each class that lies partly in the set. Returns false if that makes too many. */
static bool split_classes(struct construction *c, const struct code_set *set)
{
    struct automaton *a = &c->automaton;
    builder_spend(c->builder, 64 * set->count + 8 * a->n_runs + 64);
    for (size_t i = 0; i < set->count; i++) {
        split_run(a, set->ranges[i].low);
        split_run(a, set->ranges[i].high + 1);
    }
    uint16_t renamed[MAX_CLASSES][2] = {0};
    a->n_classes = 1;
    for (size_t run = 0; run < a->n_runs; run++) {
        if (a->run_classes[run] == AUTOMATON_DEAD_CLASS)
            continue;
        uint16_t *class = &renamed[a->run_classes[run]][code_set_has(set, a->run_starts[run])];
        if (!*class && a->n_classes == MAX_CLASSES)
            return false;
        if (!*class) {
            c->codes[a->n_classes] = a->run_starts[run];
            *class = (uint16_t)a->n_classes++;
        }
        a->run_classes[run] = *class;
    }
    return a->n_runs <= MAX_RUNS && c->builder->steps > c->steps_kept;
}

static bool find_classes(struct construction *c)
{
    static const uint32_t STARTS[] = {0, 1, SURROGATES_FIRST, SURROGATES_LAST + 1};
    struct automaton *a = &c->automaton;
    a->run_starts = builder_scratch(c->builder, MAX_RUNS + 1, sizeof *a->run_starts);
    a->run_classes = builder_scratch(c->builder, MAX_RUNS + 1, sizeof *a->run_classes);
    for (; a->n_runs < COUNT_OF(STARTS); a->n_runs++) {
        a->run_starts[a->n_runs] = STARTS[a->n_runs];
        a->run_classes[a->n_runs] = a->n_runs % 2;
    }
    struct builder_map *done = NULL;
    bool fits = split_classes(c, &(struct code_set){0});
    for (size_t i = 0; fits && i < c->nfa.count; i++) {
        const struct code_set *set = c->nfa.states[i].set;
        if (!set || !set->count)
            continue;
        void **slot =
            builder_slot(c->builder, &done, &(uintptr_t){(uintptr_t)set}, sizeof(uintptr_t));
        fits = *slot || split_classes(c, set);
        *slot = c;
    }
    return fits;
}

/* States */

static uint16_t add_state(struct construction *c, struct term_set *conditions)
{
    size_t state = c->automaton.n_states++;
    c->states = builder_grow(c->builder, c->states, state, sizeof(struct term_set *));
    c->states[state] = conditions;
    if (conditions)
        *conditions_number(conditions) = (uint16_t)state;
    return (uint16_t)state;
}

static uint16_t find_state(struct construction *c, struct term_set *conditions)
{
    if (!conditions)
        return AUTOMATON_DEAD;
    uint16_t state = *conditions_number(conditions);
    return state ? state : add_state(c, conditions);
}

static bool find_transitions(struct construction *c, struct subsets *s, struct term_set *start)
{
    struct automaton *a = &c->automaton;
    add_state(c, NULL);
    add_state(c, start);
    for (size_t state = 0; state < a->n_states; state++) {
        if (a->n_states > AUTOMATON_MAX_STATES || subsets_gave_up(s))
            return false;
        a->next = builder_grow(c->builder, a->next, state, a->n_classes * sizeof *a->next);
        for (size_t class = 1; c->states[state] && class < a->n_classes; class ++)
            a->next[state * a->n_classes + class] =
                find_state(c, conditions_follow(s, c->states[state], class));
    }
    return !subsets_gave_up(s);
}

/* States are numbered breadth first, so a few passes from the last one settle all distances. */
static bool find_distances(struct construction *c)
{
    struct automaton *a = &c->automaton;
    uint32_t *distance = a->distance = builder_scratch(c->builder, a->n_states, sizeof *distance);
    for (size_t state = 0; state < a->n_states; state++)
        distance[state] = conditions_hold(c->states[state]) ? 0 : AUTOMATON_NEVER;
    for (bool changed = true; changed;) {
        if (c->builder->steps <= c->steps_kept)
            return false;
        builder_spend(c->builder, a->n_states * a->n_classes);
        changed = false;
        for (size_t i = a->n_states * a->n_classes; i-- > 0;) {
            uint32_t *own = &distance[i / a->n_classes], next = distance[a->next[i]];
            if (next != AUTOMATON_NEVER && next + 1 < *own) {
                *own = next + 1;
                changed = true;
            }
        }
    }
    return true;
}

/* Makes one state of all those that lead to no match, and then one class of all that every state
 * treats alike. */
static void merge_classes(struct construction *c)
{
    struct automaton *a = &c->automaton;
    struct builder_map *firsts = NULL;
    uint16_t *targets = builder_scratch(c->builder, a->n_states, sizeof *targets);
    uint16_t twins[MAX_CLASSES] = {0};
    for (size_t class = 0; class < a->n_classes; class ++) {
        for (size_t state = 0; state < a->n_states; state++) {
            uint16_t *next = &a->next[state * a->n_classes + class];
            targets[state] = *next = a->distance[*next] == AUTOMATON_NEVER ? AUTOMATON_DEAD : *next;
        }
        void **first = builder_slot(c->builder, &firsts, targets, a->n_states * sizeof *targets);
        if (!*first)
            *first = &twins[class];
        twins[class] = (uint16_t)((uint16_t *)*first - twins);
    }
    for (size_t run = 0; run < a->n_runs; run++)
        a->run_classes[run] = twins[a->run_classes[run]];
    for (uint32_t code = 0; code < COUNT_OF(a->ascii_classes); code++)
        a->ascii_classes[code] = a->run_classes[automaton_find_run(a, code)];
}

/* The whole */

static bool construct(struct construction *c, const struct grammar_pattern *patterns, size_t count)
{
    uint32_t *starts = builder_scratch(c->builder, count, sizeof *starts);
    for (size_t i = 0; i < count; i++)
        if (!regex_add(&c->nfa, patterns[i].source, &starts[i]))
            return false;
    if (!find_classes(c))
        return false;
    struct subsets *s = subsets_new(&c->nfa, c->codes, c->automaton.n_classes, c->steps_kept);
    struct term_set *start = conditions_none(s);
    for (size_t i = 0; i < count; i++)
        start = conditions_add(s, start, starts[i], patterns[i].forbidden);
    if (!find_transitions(c, s, start) || !find_distances(c))
        return false;
    merge_classes(c);
    return true;
}

static const struct automaton *keep(struct builder *b, struct automaton a)
{
    a.run_starts = builder_keep(b, a.run_starts, a.n_runs * sizeof *a.run_starts);
    a.run_classes = builder_keep(b, a.run_classes, a.n_runs * sizeof *a.run_classes);
    a.next = builder_keep(b, a.next, a.n_states * a.n_classes * sizeof *a.next);
    a.distance = builder_keep(b, a.distance, a.n_states * sizeof *a.distance);
    return builder_keep(b, &a, sizeof a);
}

const struct automaton *automaton_build(struct builder *b, const struct grammar_pattern *patterns,
                                        size_t count)
{
    struct arena mark = arena_mark(&b->scratch);
    struct construction c = {
        .builder = b,
        .steps_kept = b->steps - min_size(b->steps, MAX_STEPS),
        .nfa = {.builder = b, .max_states = MAX_NFA_STATES},
    };
    const struct automaton *a = construct(&c, patterns, count) ? keep(b, c.automaton) : NULL;
    arena_release(&b->scratch, mark);
    return a;
}

bool automaton_can_take(const struct automaton *a, uint16_t state, struct code_range range,
                        uint32_t room)
{
    size_t last = automaton_find_run(a, range.high);
    for (size_t run = automaton_find_run(a, range.low); run <= last; run++)
        if (a->distance[a->next[state * a->n_classes + a->run_classes[run]]] <= room)
            return true;
    return false;
}
