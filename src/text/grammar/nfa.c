/* The nodes are emitted from last to first. Each function is given the state that follows, and
 * returns its own first one. */
#include "text/grammar/nfa.h"

struct nfa_branch *nfa_add_branch(struct builder *b, struct nfa_branch **branches)
{
    struct nfa_branch *branch = builder_scratch(b, 1, sizeof *branch);
    branch->other = *branches;
    return *branches = branch;
}

struct nfa_node *nfa_add_node(struct builder *b, struct nfa_branch *branch, enum nfa_kind kind)
{
    struct nfa_node *node = builder_scratch(b, 1, sizeof *node);
    *node = (struct nfa_node){.kind = kind, .min = 1, .max = 1, .previous = branch->last};
    return branch->last = node;
}

static uint32_t add_state(struct nfa *nfa, struct nfa_state state)
{
    if (nfa->count == nfa->max_states) {
        nfa->too_large = true;
        return 0;
    }
    nfa->states = builder_grow(nfa->builder, nfa->states, nfa->count, sizeof *nfa->states);
    nfa->states[nfa->count] = state;
    return (uint32_t)nfa->count++;
}

static uint32_t add_split(struct nfa *nfa, uint32_t next, uint32_t other)
{
    return add_state(nfa, (struct nfa_state){.kind = NFA_SPLIT, .next = next, .other = other});
}

static uint32_t emit_branches(struct nfa *nfa, const struct nfa_branch *branches, uint32_t next);

static uint32_t emit_once(struct nfa *nfa, const struct nfa_node *node, uint32_t next)
{
    /* An empty group adds no state, however often it is repeated. */
    nfa->too_large |= ++nfa->n_emitted > 4 * nfa->max_states;
    if (node->kind == NFA_SPLIT)
        return emit_branches(nfa, node->branches, next);
    uint32_t other = node->branches ? nfa_emit(nfa, node->branches) : node->rule;
    return add_state(nfa, (struct nfa_state){node->kind, next, other, &node->set});
}

static uint32_t emit_node(struct nfa *nfa, const struct nfa_node *node, uint32_t next)
{
    uint32_t start = next;
    builder_spend(nfa->builder, 4);
    if (node->max == NFA_FOREVER) {
        start = add_split(nfa, next, next);
        uint32_t body = emit_once(nfa, node, start);
        nfa->states[start].next = body;
    } else {
        for (size_t i = node->min; !nfa->too_large && i < node->max; i++)
            start = add_split(nfa, emit_once(nfa, node, start), next);
    }
    for (size_t i = 0; !nfa->too_large && i < node->min; i++)
        start = emit_once(nfa, node, start);
    return start;
}

static uint32_t emit_branches(struct nfa *nfa, const struct nfa_branch *branches, uint32_t next)
{
    uint32_t first = next;
    for (const struct nfa_branch *b = branches; !nfa->too_large && b; b = b->other) {
        uint32_t start = next;
        for (const struct nfa_node *node = b->last; !nfa->too_large && node; node = node->previous)
            start = emit_node(nfa, node, start);
        first = b == branches ? start : add_split(nfa, start, first);
    }
    return first;
}

uint32_t nfa_emit(struct nfa *nfa, const struct nfa_branch *branches)
{
    return emit_branches(nfa, branches, add_state(nfa, (struct nfa_state){.kind = NFA_MATCH}));
}
