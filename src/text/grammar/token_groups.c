#include "text/grammar/token_groups.h"

#include <stdlib.h>

/* The texts of its parent, followed by a character of one class. Group 0 is the empty text. */
struct token_groups_group {
    uint32_t parent, child, sibling;
    uint16_t column;
    uint8_t length;

    /* These are as of the latest mask. */
    bool allowed;
    uint16_t state;
};

struct token_groups_member {
    uint32_t token, group;
};

/* A place in the trie, which may be inside a character. */
struct place {
    uint32_t group, code, bytes_left;
};

static void take_byte(struct place *p, unsigned byte)
{
    if (p->bytes_left) {
        p->code = p->code << 6 | (byte & 0x3f);
        p->bytes_left--;
    } else {
        p->bytes_left = byte < 0x80 ? 0 : byte < 0xe0 ? 1 : byte < 0xf0 ? 2 : 3;
        p->code = p->bytes_left ? byte & (0x3fU >> p->bytes_left) : byte;
    }
}

static uint32_t find_group(struct token_groups *s, uint32_t parent, uint16_t column)
{
    uint32_t *link = &s->groups[parent].child;
    while (*link && s->groups[*link].column != column)
        link = &s->groups[*link].sibling;
    if (!*link) {
        *link = (uint32_t)s->n_groups++;
        s->groups[*link] = (struct token_groups_group){
            .parent = parent, .column = column, .length = s->groups[parent].length + 1};
    }
    return *link;
}

static void sort_tokens(struct token_groups *s, const struct token_index *index)
{
    const struct automaton *a = s->automaton;
    struct place places[TOKEN_MAX_SIZE + 1] = {0};
    for (size_t i = 0; i < index->plain.count;) {
        struct trie_node node = index->plain.nodes[i++];
        struct place p = places[node.depth];
        take_byte(&p, node.byte);
        if (!p.bytes_left) {
            uint16_t column = automaton_class(a, p.code);
            if (column == AUTOMATON_DEAD_CLASS) {
                i = node.after;
                continue;
            }
            p.group = find_group(s, p.group, column);
            s->members[s->n_members] = (struct token_groups_member){node.token, p.group};
            s->n_members += node.token < index->n_tokens;
        }
        places[node.depth + 1] = p;
    }
}

bool token_groups_build(struct token_groups *s, const struct token_index *index,
                        const struct automaton *automaton)
{
    token_groups_free(s);
    /* This is room for the worst case, of which few pages are usually touched. */
    s->groups = malloc((index->plain.count + 1) * sizeof *s->groups);
    s->members = malloc((index->n_tokens + 1) * sizeof *s->members);
    if (!s->groups || !s->members)
        return false;
    s->automaton = automaton;
    s->groups[s->n_groups++] = (struct token_groups_group){0};
    sort_tokens(s, index);
    return true;
}

void token_groups_free(struct token_groups *s)
{
    free(s->groups);
    free(s->members);
    *s = (struct token_groups){0};
}

size_t token_groups_bytes(const struct token_groups *s)
{
    return s->n_groups * sizeof *s->groups + s->n_members * sizeof *s->members;
}

size_t token_groups_usual_bytes(size_t n_tokens)
{
    return token_groups_bytes(&(struct token_groups){.n_groups = n_tokens, .n_members = n_tokens});
}

void token_groups_allow(struct token_groups *s, uint16_t state, uint32_t room, uint8_t *allowed)
{
    const struct automaton *a = s->automaton;
    struct token_groups_group *groups = s->groups;
    groups[0].state = state;
    for (struct token_groups_group *g = groups + 1; g < groups + s->n_groups; g++) {
        g->state = a->next[groups[g->parent].state * a->n_classes + g->column];
        g->allowed = (uint64_t)a->distance[g->state] + g->length <= room;
    }
    const struct token_groups_member *end = s->members + s->n_members;
    for (const struct token_groups_member *member = s->members; member < end; member++)
        allowed[member->token] |= groups[member->group].allowed;
}
