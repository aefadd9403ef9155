/* The subset construction, run on all the patterns at once. */
#include "text/grammar/automaton.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

/* A pattern that would take more is given up, so that the rest of the schema still compiles. */
enum { MAX_CLASSES = 512, MAX_STEPS = BUILDER_STEPS / 4 };

/* The states of the NFA that a state of the automaton stands for. */
struct subset {
    uint16_t *members;
    size_t count;
    uint16_t id;
};

struct construction {
    struct builder *builder;
    const struct grammar_pattern *patterns;
    struct nfa_ends *ends; /* by pattern */
    size_t n_patterns;
    struct nfa nfa;
    size_t steps_before;

    struct automaton *automaton;
    struct subset *subsets; /* by state */
    size_t n_states;
    struct builder_map *known;

    /* The subset being gathered. A state is in it if its mark equals `round`. */
    uint16_t *gathered;
    size_t n_gathered;
    uint32_t *marks, round;
};

static bool exhausted(const struct construction *c)
{
    return c->n_states > AUTOMATON_MAX_STATES || c->steps_before - c->builder->steps > MAX_STEPS;
}

/* Classes */

size_t automaton_find_class(const struct automaton *a, uint32_t code)
{
    size_t low = 0, high = a->n_classes - 1;
    while (low < high) {
        size_t middle = high - (high - low) / 2;
        if (a->class_starts[middle] <= code)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static void split_class(struct construction *c, uint32_t code)
{
    struct automaton *a = c->automaton;
    size_t column = automaton_find_class(a, code);
    builder_spend(c->builder, 8);
    if (code > CODE_MAX || a->class_starts[column] == code || a->n_classes > MAX_CLASSES)
        return;
    uint32_t *slot = &a->class_starts[column + 1];
    memmove(slot + 1, slot, (a->n_classes++ - column - 1) * sizeof *slot);
    *slot = code;
}

static bool find_classes(struct construction *c)
{
    struct automaton *a = c->automaton;
    a->class_starts = builder_alloc(c->builder, MAX_CLASSES + 1, sizeof *a->class_starts);
    a->n_classes = 1;
    split_class(c, 1);
    split_class(c, 0xd800);
    split_class(c, 0xe000);
    for (size_t i = 0; i < c->nfa.count && !exhausted(c); i++) {
        const struct code_set *set = c->nfa.states[i].set;
        for (size_t r = 0; set && r < set->count; r++) {
            split_class(c, set->ranges[r].low);
            split_class(c, set->ranges[r].high + 1);
        }
    }
    for (uint32_t code = 0; code < COUNT_OF(a->ascii_classes); code++)
        a->ascii_classes[code] = (uint16_t)automaton_find_class(a, code);
    return a->n_classes <= MAX_CLASSES;
}

/* Subsets */

static void gather_anew(struct construction *c)
{
    c->round++;
    c->n_gathered = 0;
}

static void gather(struct construction *c, uint16_t state)
{
    if (c->marks[state] != c->round) {
        c->marks[state] = c->round;
        c->gathered[c->n_gathered++] = state;
    }
}

/* Adds the states that follow without a character. */
static void gather_closure(struct construction *c, bool at_begin, bool at_end)
{
    for (size_t i = 0; i < c->n_gathered; i++) {
        const struct nfa_state *s = &c->nfa.states[c->gathered[i]];
        if (s->kind == NFA_SPLIT)
            gather(c, s->other);
        if (s->kind == NFA_SPLIT || (s->kind == NFA_BEGIN && at_begin) ||
            (s->kind == NFA_END && at_end))
            gather(c, s->next);
    }
    builder_spend(c->builder, 4 * c->n_gathered);
}

static int by_number(const void *a, const void *b)
{
    return *(const uint16_t *)a - *(const uint16_t *)b;
}

static uint16_t add_state(struct construction *c)
{
    size_t size = c->n_gathered * sizeof *c->gathered;
    c->subsets = builder_grow(c->builder, c->subsets, c->n_states, sizeof *c->subsets);
    c->subsets[c->n_states] = (struct subset){
        memcpy(builder_alloc(c->builder, size, 1), c->gathered, size),
        c->n_gathered,
        (uint16_t)c->n_states,
    };
    return (uint16_t)c->n_states++;
}

static uint16_t find_state(struct construction *c)
{
    builder_spend(c->builder, 16 * c->n_gathered);
    qsort(c->gathered, c->n_gathered, sizeof *c->gathered, by_number);
    void **slot =
        builder_slot(c->builder, &c->known, c->gathered, c->n_gathered * sizeof *c->gathered);
    if (!*slot) {
        uint16_t id = add_state(c);
        *slot = &c->subsets[id]; /* still readable after the array has moved */
    }
    return ((const struct subset *)*slot)->id;
}

static bool set_has(const struct code_set *set, uint32_t code)
{
    for (size_t i = 0; i < set->count; i++)
        if (code >= set->ranges[i].low && code <= set->ranges[i].high)
            return true;
    return false;
}

static uint16_t follow(struct construction *c, struct subset from, uint32_t code)
{
    if (!code || !utf8proc_codepoint_valid((int32_t)code))
        return AUTOMATON_DEAD;
    gather_anew(c);
    for (size_t i = 0; i < from.count; i++) {
        const struct nfa_state *s = &c->nfa.states[from.members[i]];
        builder_spend(c->builder, s->set ? 1 + s->set->count : 1);
        if (s->kind == NFA_SET && s->set && set_has(s->set, code))
            gather(c, s->next);
    }
    gather_closure(c, false, false);
    return find_state(c);
}

static bool is_match(struct construction *c, struct subset subset)
{
    gather_anew(c);
    for (size_t i = 0; i < subset.count; i++)
        gather(c, subset.members[i]);
    gather_closure(c, subset.id == AUTOMATON_START, true);
    for (size_t i = 0; i < c->n_patterns; i++)
        if ((c->marks[c->ends[i].match] == c->round) == c->patterns[i].forbidden)
            return false;
    return true;
}

/* The whole */

static bool find_transitions(struct construction *c)
{
    struct automaton *a = c->automaton;
    size_t row_size = a->n_classes * sizeof *a->next;
    gather_anew(c);
    add_state(c);
    a->next = builder_grow(c->builder, NULL, AUTOMATON_DEAD, row_size);
    for (size_t i = 0; i < c->n_patterns; i++)
        gather(c, c->ends[i].start);
    gather_closure(c, true, false);
    add_state(c);

    for (size_t state = AUTOMATON_START; state < c->n_states; state++) {
        a->next = builder_grow(c->builder, a->next, state, row_size);
        for (size_t column = 0; column < a->n_classes; column++) {
            if (exhausted(c))
                return false;
            a->next[state * a->n_classes + column] =
                follow(c, c->subsets[state], a->class_starts[column]);
        }
    }
    return true;
}

/* States are numbered breadth first, so a few passes from the last one settle all distances. */
static bool find_distances(struct construction *c)
{
    struct automaton *a = c->automaton;
    uint32_t *distance = a->distance = builder_alloc(c->builder, c->n_states, sizeof *distance);
    for (size_t state = 0; state < c->n_states; state++)
        distance[state] = state && is_match(c, c->subsets[state]) ? 0 : AUTOMATON_NEVER;
    for (bool changed = true; changed;) {
        if (exhausted(c))
            return false;
        builder_spend(c->builder, c->n_states * a->n_classes);
        changed = false;
        for (size_t i = c->n_states * a->n_classes; i-- > 0;) {
            uint32_t *own = &distance[i / a->n_classes], next = distance[a->next[i]];
            if (next != AUTOMATON_NEVER && next + 1 < *own) {
                *own = next + 1;
                changed = true;
            }
        }
    }
    return true;
}

/* Also makes one state of all those that lead to no match. */
static void find_twins(struct construction *c)
{
    struct automaton *a = c->automaton;
    struct builder_map *firsts = NULL;
    uint16_t *targets = builder_alloc(c->builder, c->n_states, sizeof *targets);
    a->twins = builder_alloc(c->builder, a->n_classes, sizeof *a->twins);
    for (size_t column = 0; column < a->n_classes; column++) {
        for (size_t state = 0; state < c->n_states; state++) {
            uint16_t *next = &a->next[state * a->n_classes + column];
            targets[state] = *next = a->distance[*next] == AUTOMATON_NEVER ? AUTOMATON_DEAD : *next;
        }
        void **first = builder_slot(c->builder, &firsts, targets, c->n_states * sizeof *targets);
        if (!*first)
            *first = &a->twins[column];
        a->twins[column] = (uint16_t)((uint16_t *)*first - a->twins);
    }
}

const struct automaton *automaton_build(struct builder *b, const struct grammar_pattern *patterns,
                                        size_t count)
{
    struct construction c = {b, patterns, .n_patterns = count, .steps_before = b->steps};
    c.ends = builder_alloc(b, count, sizeof *c.ends);
    for (size_t i = 0; i < count; i++)
        if (!regex_add(b, &c.nfa, patterns[i].source, &c.ends[i]))
            return NULL;
    c.automaton = builder_new(b, struct automaton);
    c.gathered = builder_alloc(b, c.nfa.count, sizeof *c.gathered);
    c.marks = builder_alloc(b, c.nfa.count, sizeof *c.marks);
    if (!find_classes(&c) || !find_transitions(&c) || !find_distances(&c))
        return NULL;
    find_twins(&c);
    return c.automaton;
}

bool automaton_can_take(const struct automaton *a, uint16_t state, struct code_range range,
                        uint32_t room)
{
    size_t last = automaton_class(a, range.high);
    for (size_t column = automaton_class(a, range.low); column <= last; column++)
        if (a->distance[a->next[state * a->n_classes + column]] <= room)
            return true;
    return false;
}
