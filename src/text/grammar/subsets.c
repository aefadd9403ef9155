#include "text/grammar/subsets.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_CONDITIONS = 512, THREADS_PER_STATE = 8 };

/* A thread has a state and its conditions. A condition has whether it is negated, and a subset. */
struct term {
    uintptr_t value;
    struct term_set *set;
};

struct term_set {
    struct term_set **next; /* Each class leads to one of these, which is NULL until it is known. */
    bool holds_at_end;
    uint16_t number;
    size_t count;
    struct term terms[];
};

struct subsets {
    struct builder *builder;
    const struct nfa *nfa;
    const uint32_t *codes;
    size_t n_classes, steps_kept;
    bool overflowed;

    struct builder_map *known[2]; /* They hold the subsets, and the lists of conditions. */
    struct term_set *none;        /* This is the empty list of conditions. */
    struct term_set *matched;     /* This subset matches whatever follows. */
    struct term_set *failed;      /* It stands for NULL in `next`. */
    /* They are indexed by look-ahead, and by whether the text begins there. */
    struct term_set *(*starts)[2];

    /* These are the threads of the subset that is being gathered. Those of one state are chained
     * from `latest`, which is 0 or one more than an index. */
    struct term *threads;
    uint32_t *earlier, *latest;
    size_t n_threads;
    struct term conditions[MAX_CONDITIONS + 1];
};

bool subsets_gave_up(const struct subsets *s)
{
    return s->overflowed || s->builder->steps <= s->steps_kept;
}

/* Sets */

static int by_bytes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct term));
}

static bool holds_at_end(const struct subsets *s, const struct term_set *set, bool is_conditions)
{
    for (const struct term *t = set->terms; t < set->terms + set->count; t++) {
        if (is_conditions && t->set->holds_at_end == t->value)
            return false;
        if (!is_conditions && s->nfa->states[t->value].kind == NFA_MATCH && t->set->holds_at_end)
            return true;
    }
    return is_conditions;
}

static struct term_set *find_set(struct subsets *s, struct term *terms, size_t count,
                                 bool is_conditions)
{
    builder_spend(s->builder, 16 * count);
    qsort(terms, count, sizeof *terms, by_bytes);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!kept || by_bytes(&terms[kept - 1], &terms[i]))
            terms[kept++] = terms[i];
    size_t size = kept * sizeof *terms;
    void **slot = builder_slot(s->builder, &s->known[is_conditions], terms, size);
    if (!*slot) {
        struct term_set *set = builder_scratch(s->builder, 1, sizeof *set + size);
        set->count = kept;
        memcpy(set->terms, terms, size);
        set->holds_at_end = holds_at_end(s, set, is_conditions);
        *slot = set;
    }
    return *slot;
}

static struct term_set **next_of(struct subsets *s, struct term_set *set, size_t class)
{
    builder_spend(s->builder, 2);
    if (!set->next)
        set->next = builder_scratch(s->builder, s->n_classes, sizeof(struct term_set *));
    return &set->next[class];
}

/* Conditions */

/* Makes a list of the first `count` of s->conditions, without those that are settled: a subset
 * without threads has either matched or failed for good. */
static struct term_set *settle(struct subsets *s, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct term condition = s->conditions[i];
        if (condition.set->count)
            s->conditions[kept++] = condition;
        else if (condition.set->holds_at_end == condition.value)
            return NULL;
    }
    s->overflowed |= kept > MAX_CONDITIONS;
    return s->overflowed ? NULL : find_set(s, s->conditions, kept, true);
}

static struct term_set *add_condition(struct subsets *s, const struct term_set *conditions,
                                      struct term_set *subset, bool negated)
{
    memcpy(s->conditions, conditions->terms, conditions->count * sizeof(struct term));
    s->conditions[conditions->count] = (struct term){negated, subset};
    return settle(s, conditions->count + 1);
}

/* Subsets */

static void gather(struct subsets *s, uint32_t state, struct term_set *conditions)
{
    if (!conditions || subsets_gave_up(s))
        return;
    for (uint32_t i = s->latest[state]; i; i = s->earlier[i - 1]) {
        builder_spend(s->builder, 1);
        if (s->threads[i - 1].set == conditions)
            return;
    }
    s->overflowed = s->n_threads == THREADS_PER_STATE * s->nfa->count;
    if (s->overflowed)
        return;
    s->earlier[s->n_threads] = s->latest[state];
    s->threads[s->n_threads++] = (struct term){state, conditions};
    s->latest[state] = (uint32_t)s->n_threads;
}

static void gather_closure(struct subsets *s, bool at_begin)
{
    for (size_t i = 0; i < s->n_threads && !subsets_gave_up(s); i++) {
        struct term thread = s->threads[i];
        const struct nfa_state *state = &s->nfa->states[thread.value];
        builder_spend(s->builder, 4);
        if (state->kind == NFA_SPLIT)
            gather(s, state->other, thread.set);
        if (state->kind == NFA_SPLIT || (state->kind == NFA_BEGIN && at_begin))
            gather(s, state->next, thread.set);
        if (state->kind == NFA_AHEAD || state->kind == NFA_NOT_AHEAD)
            gather(s, state->next,
                   add_condition(s, thread.set, s->starts[thread.value][at_begin],
                                 state->kind == NFA_NOT_AHEAD));
    }
}

/* Makes a subset of the gathered threads, and of those that follow without a character. */
static struct term_set *finish_subset(struct subsets *s, bool at_begin)
{
    gather_closure(s, at_begin);
    size_t kept = 0;
    bool matched = false;
    for (size_t i = 0; i < s->n_threads; i++) {
        struct term thread = s->threads[i];
        enum nfa_kind kind = s->nfa->states[thread.value].kind;
        s->latest[thread.value] = 0;
        matched |= kind == NFA_MATCH && thread.set == s->none;
        if (kind == NFA_SET || kind == NFA_MATCH)
            s->threads[kept++] = thread;
    }
    s->n_threads = 0;
    return matched ? s->matched : find_set(s, s->threads, kept, false);
}

static struct term_set *start_subset(struct subsets *s, uint32_t state, bool at_begin)
{
    gather(s, state, s->none);
    return finish_subset(s, at_begin);
}

/* Following a character. The two functions call each other as deeply as look-aheads nest. Each
 * makes its inner calls twice, so that those which use the scratch lists are over before it does.
 */

static bool takes(const struct subsets *s, struct term thread, size_t class)
{
    const struct nfa_state *state = &s->nfa->states[thread.value];
    builder_spend(s->builder, 4);
    return state->kind == NFA_MATCH || code_set_has(state->set, s->codes[class]);
}

static struct term_set *subset_follow(struct subsets *s, struct term_set *subset, size_t class)
{
    struct term_set **next = next_of(s, subset, class);
    if (*next)
        return *next;
    const struct term *end = subset->terms + subset->count;
    for (const struct term *t = subset->terms; t < end; t++)
        if (t->set != s->none && takes(s, *t, class))
            conditions_follow(s, t->set, class);
    for (const struct term *t = subset->terms; t < end; t++) {
        const struct nfa_state *state = &s->nfa->states[t->value];
        if (takes(s, *t, class))
            gather(s, state->kind == NFA_MATCH ? (uint32_t)t->value : state->next,
                   conditions_follow(s, t->set, class));
    }
    return *next = finish_subset(s, false);
}

struct term_set *conditions_follow(struct subsets *s, struct term_set *conditions, size_t class)
{
    if (conditions == s->none || subsets_gave_up(s))
        return s->none;
    struct term_set **next = next_of(s, conditions, class);
    if (!*next) {
        for (size_t i = 0; i < conditions->count; i++)
            subset_follow(s, conditions->terms[i].set, class);
        for (size_t i = 0; i < conditions->count; i++)
            s->conditions[i] = (struct term){conditions->terms[i].value,
                                             subset_follow(s, conditions->terms[i].set, class)};
        struct term_set *left = settle(s, conditions->count);
        *next = left ? left : s->failed;
    }
    return *next == s->failed ? NULL : *next;
}

/* The whole */

struct subsets *subsets_new(const struct nfa *nfa, const uint32_t *codes, size_t n_classes,
                            size_t steps_kept)
{
    struct builder *b = nfa->builder;
    struct subsets *s = builder_scratch(b, 1, sizeof *s);
    s->builder = b;
    s->nfa = nfa;
    s->codes = codes;
    s->n_classes = n_classes;
    s->steps_kept = steps_kept;
    s->threads = builder_scratch(b, THREADS_PER_STATE * nfa->count, sizeof *s->threads);
    s->earlier = builder_scratch(b, THREADS_PER_STATE * nfa->count, sizeof *s->earlier);
    s->latest = builder_scratch(b, nfa->count, sizeof *s->latest);
    s->starts = builder_scratch(b, nfa->count, sizeof *s->starts);
    s->none = find_set(s, s->conditions, 0, true);
    s->failed = builder_scratch(b, 1, sizeof *s->failed);
    s->matched = builder_scratch(b, 1, sizeof *s->matched);
    s->matched->holds_at_end = true;
    for (size_t i = 0; i < nfa->count; i++)
        if (nfa->states[i].kind == NFA_AHEAD || nfa->states[i].kind == NFA_NOT_AHEAD)
            for (int at_begin = 0; at_begin < 2; at_begin++)
                s->starts[i][at_begin] = start_subset(s, nfa->states[i].other, at_begin);
    return s;
}

struct term_set *conditions_none(const struct subsets *s)
{
    return s->none;
}

struct term_set *conditions_add(struct subsets *s, struct term_set *conditions, uint32_t state,
                                bool negated)
{
    return conditions ? add_condition(s, conditions, start_subset(s, state, true), negated) : NULL;
}

bool conditions_hold(const struct term_set *conditions)
{
    return conditions && conditions->holds_at_end;
}

uint16_t *conditions_number(struct term_set *conditions)
{
    return &conditions->number;
}
