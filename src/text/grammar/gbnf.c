/* Links the rules, and checks and trims the network. Each analysis sweeps over the states until
 * nothing changes; few sweeps are needed, since a state mostly leads to those before it. */
#include "text/grammar/gbnf.h"

#include <string.h>

#include "text/grammar/gbnf_parse.h"

struct network {
    struct builder *builder;
    struct gbnf_rules rules;
    uint32_t *starts; /* Each is the first state of its rule. */
    struct nfa nfa;
};

static void emit_rules(struct network *n)
{
    n->starts = builder_scratch(n->builder, n->rules.count, sizeof *n->starts);
    for (size_t i = 0; i < n->rules.count; i++) {
        const struct gbnf_rule *rule = &n->rules.items[i];
        if (!rule->branches)
            builder_refuse(n->builder, "the rule '%.60s' is not defined", rule->name);
        n->starts[i] = nfa_emit(&n->nfa, rule->branches);
        if (n->nfa.too_large)
            builder_refuse(n->builder, "with its repetitions it is past the limit of %d symbols",
                           GBNF_MAX_STATES);
    }
}

/* Marks the states from which their rule can end: after some text or, if `at_once`, after none. */
static const bool *find_ending(const struct network *n, bool at_once)
{
    bool *ends = builder_scratch(n->builder, n->nfa.count, sizeof *ends);
    for (bool changed = true; changed;) {
        changed = false;
        builder_spend(n->builder, 2 * n->nfa.count);
        for (size_t i = 0; i < n->nfa.count; i++) {
            const struct nfa_state *s = &n->nfa.states[i];
            bool now = s->kind == NFA_SET     ? !at_once && s->set->count && ends[s->next]
                       : s->kind == NFA_SPLIT ? ends[s->next] || ends[s->other]
                       : s->kind == NFA_CALL  ? ends[s->next] && ends[n->starts[s->other]]
                                              : true;
            changed |= now != ends[i];
            ends[i] = now;
        }
    }
    return ends;
}

/* Works out how deeply calls can nest from each state before a byte is taken. With left recursion
 * the depth grows for ever. */
static void check_recursion(const struct network *n)
{
    const bool *empty = find_ending(n, true);
    size_t *depths = builder_scratch(n->builder, n->nfa.count, sizeof *depths);
    for (bool changed = true; changed;) {
        changed = false;
        builder_spend(n->builder, n->nfa.count);
        for (size_t i = 0; i < n->nfa.count; i++) {
            const struct nfa_state *s = &n->nfa.states[i];
            size_t depth = s->kind == NFA_SPLIT ? max_size(depths[s->next], depths[s->other]) : 0;
            if (s->kind == NFA_CALL) {
                uint32_t start = n->starts[s->other];
                depth = max_size(depths[start] + 1, empty[start] ? depths[s->next] : 0);
            }
            if (depth > GBNF_MAX_DEPTH)
                builder_refuse(n->builder,
                               "the rule '%.60s' leads to left recursion, or begins with rules "
                               "nested past the limit of %d",
                               n->rules.items[s->other].name, GBNF_MAX_DEPTH);
            changed |= depth != depths[i];
            depths[i] = depth;
        }
    }
}

/* The distinct sets of bytes. */
struct byte_sets {
    uint8_t (*items)[256 / 8];
    size_t count;
    struct builder_map *numbers;
    bool starts_class[257];
};

static uint32_t find_byte_set(struct builder *b, struct byte_sets *sets, const struct code_set *set)
{
    uint8_t bits[256 / 8] = {0};
    for (const struct code_range *r = set->ranges; r < set->ranges + set->count; r++) {
        sets->starts_class[r->low] = sets->starts_class[r->high + 1] = true;
        for (uint32_t byte = r->low; byte <= r->high; byte++)
            bits[byte / 8] |= 1U << byte % 8;
    }
    void **slot = builder_slot(b, &sets->numbers, bits, sizeof bits);
    if (!*slot) {
        uint32_t *number = *slot = builder_scratch(b, 1, sizeof *number);
        *number = (uint32_t)sets->count;
        sets->items = builder_grow(b, sets->items, sets->count, sizeof bits);
        memcpy(sets->items[sets->count++], bits, sizeof bits);
    }
    return *(uint32_t *)*slot;
}

/* Copies the states, and cuts the ways into those that cannot end. */
static const struct gbnf *keep(const struct network *n, const bool *ends)
{
    struct builder *b = n->builder;
    struct gbnf *g = builder_new(b, struct gbnf);
    struct gbnf_state *states = builder_alloc(b, n->nfa.count, sizeof *states);
    struct byte_sets sets = {0};
    for (size_t i = 0; i < n->nfa.count; i++) {
        const struct nfa_state *s = &n->nfa.states[i];
        states[i] = (struct gbnf_state){s->kind, s->next, s->other};
        if (s->kind == NFA_SET && ends[i])
            states[i].other = find_byte_set(b, &sets, s->set);
        if (s->kind == NFA_CALL)
            states[i].other = n->starts[s->other];
        if (s->kind == NFA_SPLIT && ends[s->next] != ends[s->other])
            states[i].next = states[i].other = ends[s->next] ? s->next : s->other;
    }
    for (size_t byte = 1; byte < 256; byte++)
        g->classes[byte] = g->classes[byte - 1] + sets.starts_class[byte];
    g->n_classes = g->classes[255] + 1U;
    g->sets = builder_keep(b, sets.items, sets.count * sizeof *sets.items);
    g->states = states;
    g->n_states = n->nfa.count;
    g->start = n->starts[0];
    return g;
}

const struct gbnf *gbnf_compile(struct builder *b, struct span text)
{
    if (text.size > GBNF_MAX_SIZE)
        builder_refuse(b, "it is longer than the limit of %d KiB", GBNF_MAX_SIZE >> 10);
    struct network n = {b, gbnf_parse(b, text), .nfa = {b, .max_states = GBNF_MAX_STATES}};
    emit_rules(&n);
    check_recursion(&n);
    const bool *ends = find_ending(&n, false);
    if (!ends[n.starts[0]])
        builder_refuse(b, "no text matches the rule 'root'");
    return keep(&n, ends);
}
