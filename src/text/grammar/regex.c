/* A pattern is parsed into a tree, whose nodes are then emitted from last to first. */
#include "text/grammar/regex.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum { MAX_GROUP_DEPTH = 32, MAX_PATTERN_SIZE = 4096, FOREVER = NFA_MAX_STATES + 1 };

enum node_kind { NODE_SET, NODE_BEGIN, NODE_END, NODE_GROUP };

struct node {
    enum node_kind kind;
    size_t min, max; /* repetitions */
    struct code_set set;
    struct branch *branches;
    struct node *previous;
};

struct branch {
    struct node *last;
    struct branch *other;
};

struct parser {
    struct builder *builder;
    struct nfa *nfa;
    const char *at, *end;
    size_t depth, emitted;
    bool failed;
};

static const struct code_range DIGIT[] = {{'0', '9'}};
static const struct code_range WORD[] = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
static const struct code_range LINE_END[] = {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}};
static const struct code_range SPACE[] = {
    {'\t', '\r'},     {' ', ' '},       {0xa0, 0xa0},     {0x1680, 0x1680}, {0x2000, 0x200a},
    {0x2028, 0x2029}, {0x202f, 0x202f}, {0x205f, 0x205f}, {0x3000, 0x3000}, {0xfeff, 0xfeff}};

/* Sets */

static void add_range(struct parser *p, struct code_set *set, uint32_t low, uint32_t high)
{
    set->ranges = builder_grow(p->builder, set->ranges, set->count, sizeof *set->ranges);
    set->ranges[set->count++] = (struct code_range){low, high};
}

/* Adds ranges that are sorted by their starts, or else all that they leave out. */
static void add_ranges(struct parser *p, struct code_set *set, const struct code_range *ranges,
                       size_t count, bool negated)
{
    uint32_t uncovered = 0;
    for (size_t i = 0; i < count; i++) {
        if (!negated)
            add_range(p, set, ranges[i].low, ranges[i].high);
        else if (ranges[i].low > uncovered)
            add_range(p, set, uncovered, ranges[i].low - 1);
        if (ranges[i].high >= uncovered)
            uncovered = ranges[i].high + 1;
    }
    if (negated && uncovered <= CODE_MAX)
        add_range(p, set, uncovered, CODE_MAX);
}

static int by_start(const void *a, const void *b)
{
    return (int)((const struct code_range *)a)->low - (int)((const struct code_range *)b)->low;
}

/* Parsing */

static bool take(struct parser *p, const char *text)
{
    size_t size = strlen(text);
    if ((size_t)(p->end - p->at) < size || memcmp(p->at, text, size) != 0)
        return false;
    p->at += size;
    return true;
}

static bool next_is(const struct parser *p, const char *any_of)
{
    return p->at < p->end && *p->at && strchr(any_of, *p->at);
}

static uint32_t take_code(struct parser *p)
{
    int32_t code = 0;
    utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)p->at, p->end - p->at, &code);
    p->failed |= size <= 0;
    p->at += size > 0 ? size : 0;
    return size > 0 ? (uint32_t)code : 0;
}

static uint32_t take_hex(struct parser *p, int digits)
{
    uint32_t code = 0;
    for (; digits && next_is(p, "0123456789abcdefABCDEF"); digits--, p->at++)
        code = code * 16 + (uint32_t)(*p->at <= '9' ? *p->at - '0' : (*p->at | 0x20) - 'a' + 10);
    p->failed |= digits > 0;
    return code;
}

/* One character, which may be escaped. */
static uint32_t take_character(struct parser *p)
{
    static const char LETTERS[] = "fnrtv", CONTROLS[] = "\f\n\r\t\v";
    if (!take(p, "\\"))
        return take_code(p);
    if (next_is(p, LETTERS))
        return (uint32_t)CONTROLS[strchr(LETTERS, *p->at++) - LETTERS];
    if (take(p, "x"))
        return take_hex(p, 2);
    if (take(p, "u")) {
        uint32_t code = take_hex(p, 4);
        p->failed |= !utf8proc_codepoint_valid((int32_t)code);
        return code;
    }
    uint32_t code = take_code(p), letter = code | 0x20;
    p->failed |= (code >= '0' && code <= '9') || (letter >= 'a' && letter <= 'z');
    return code;
}

static bool take_shorthand(struct parser *p, struct code_set *set)
{
    const char *escape = p->at;
    if (take(p, "\\d") || take(p, "\\D"))
        add_ranges(p, set, DIGIT, COUNT_OF(DIGIT), escape[1] == 'D');
    else if (take(p, "\\w") || take(p, "\\W"))
        add_ranges(p, set, WORD, COUNT_OF(WORD), escape[1] == 'W');
    else if (take(p, "\\s") || take(p, "\\S"))
        add_ranges(p, set, SPACE, COUNT_OF(SPACE), escape[1] == 'S');
    return p->at != escape;
}

static void parse_class(struct parser *p, struct code_set *out)
{
    bool negated = take(p, "^");
    struct code_set set = {0};
    while (!p->failed && !take(p, "]")) {
        if (take_shorthand(p, &set))
            continue;
        uint32_t low = take_character(p), high = low;
        if (p->end - p->at > 1 && p->at[1] != ']' && take(p, "-"))
            high = take_character(p);
        p->failed |= low > high;
        add_range(p, &set, low, high);
    }
    if (set.count)
        qsort(set.ranges, set.count, sizeof *set.ranges, by_start);
    add_ranges(p, out, set.ranges, set.count, negated);
}

static size_t take_count(struct parser *p)
{
    size_t count = 0;
    p->failed |= !next_is(p, "0123456789");
    while (next_is(p, "0123456789"))
        count = min_size(count * 10 + (size_t)(*p->at++ - '0'), NFA_MAX_STATES);
    return count;
}

static void parse_quantifier(struct parser *p, struct node *node)
{
    node->min = node->max = 1;
    if (!next_is(p, "?*+{"))
        return;
    if (take(p, "{")) {
        node->min = node->max = take_count(p);
        if (take(p, ","))
            node->max = next_is(p, "}") ? FOREVER : take_count(p);
        p->failed |= !take(p, "}") || node->min > node->max;
    } else {
        node->min = *p->at == '+';
        node->max = *p->at++ == '?' ? 1 : FOREVER;
    }
    take(p, "?"); /* laziness does not change what matches */
}

static struct branch *parse_branches(struct parser *p);

static struct branch *parse_group(struct parser *p)
{
    if (take(p, "?<") || take(p, "?P<")) {
        p->failed |= next_is(p, "=!");
        while (!p->failed && !take(p, ">"))
            take_code(p);
    } else {
        take(p, "?:");
    }
    p->failed |= ++p->depth > MAX_GROUP_DEPTH;
    struct branch *branches = parse_branches(p);
    p->depth--;
    p->failed |= !take(p, ")");
    return branches;
}

static void parse_atom(struct parser *p, struct node *node)
{
    if (next_is(p, "?*+")) {
        p->failed = true;
    } else if (next_is(p, "^$")) {
        node->kind = *p->at++ == '^' ? NODE_BEGIN : NODE_END;
    } else if (take(p, "(")) {
        node->kind = NODE_GROUP;
        node->branches = parse_group(p);
    } else if (take(p, "[")) {
        parse_class(p, &node->set);
    } else if (take(p, ".")) {
        add_ranges(p, &node->set, LINE_END, COUNT_OF(LINE_END), true);
    } else if (!take_shorthand(p, &node->set)) {
        uint32_t code = take_character(p);
        add_range(p, &node->set, code, code);
    }
}

static struct branch *parse_branches(struct parser *p)
{
    struct branch *branches = NULL;
    do {
        struct branch *branch = builder_new(p->builder, struct branch);
        branch->other = branches;
        branches = branch;
        while (!p->failed && p->at < p->end && !next_is(p, "|)")) {
            struct node *node = builder_new(p->builder, struct node);
            parse_atom(p, node);
            parse_quantifier(p, node);
            node->previous = branch->last;
            branch->last = node;
        }
    } while (!p->failed && take(p, "|"));
    return branches;
}

/* Emitting. Each function is given the state that follows, and returns its own first. */

static uint16_t add_state(struct parser *p, struct nfa_state state)
{
    struct nfa *nfa = p->nfa;
    if (nfa->count == NFA_MAX_STATES) {
        p->failed = true;
        return 0;
    }
    nfa->states = builder_grow(p->builder, nfa->states, nfa->count, sizeof *nfa->states);
    nfa->states[nfa->count] = state;
    return (uint16_t)nfa->count++;
}

static uint16_t add_split(struct parser *p, uint16_t next, uint16_t other)
{
    return add_state(p, (struct nfa_state){.kind = NFA_SPLIT, .next = next, .other = other});
}

static uint16_t emit_branches(struct parser *p, const struct branch *branches, uint16_t next);

static uint16_t emit_once(struct parser *p, const struct node *node, uint16_t next)
{
    /* An empty group adds no state, however often it is repeated. */
    p->failed |= ++p->emitted > 4 * NFA_MAX_STATES;
    if (node->kind == NODE_GROUP)
        return emit_branches(p, node->branches, next);
    enum nfa_kind kind = node->kind == NODE_SET     ? NFA_SET
                         : node->kind == NODE_BEGIN ? NFA_BEGIN
                                                    : NFA_END;
    return add_state(p, (struct nfa_state){.kind = kind, .next = next, .set = &node->set});
}

static uint16_t emit_node(struct parser *p, const struct node *node, uint16_t next)
{
    uint16_t start = next;
    builder_spend(p->builder, 4);
    if (node->max == FOREVER) {
        start = add_split(p, next, next);
        uint16_t body = emit_once(p, node, start);
        p->nfa->states[start].next = body;
    } else {
        for (size_t i = node->min; !p->failed && i < node->max; i++)
            start = add_split(p, emit_once(p, node, start), next);
    }
    for (size_t i = 0; !p->failed && i < node->min; i++)
        start = emit_once(p, node, start);
    return start;
}

static uint16_t emit_branches(struct parser *p, const struct branch *branches, uint16_t next)
{
    uint16_t first = next;
    for (const struct branch *branch = branches; !p->failed && branch; branch = branch->other) {
        uint16_t start = next;
        for (const struct node *node = branch->last; !p->failed && node; node = node->previous)
            start = emit_node(p, node, start);
        first = branch == branches ? start : add_split(p, start, first);
    }
    return first;
}

bool regex_add(struct builder *b, struct nfa *nfa, struct span pattern, struct nfa_ends *out)
{
    if (pattern.size > MAX_PATTERN_SIZE)
        return false;
    struct parser p = {b, nfa, .at = pattern.data, .end = pattern.data + pattern.size};
    const struct branch *branches = parse_branches(&p);
    if (p.failed || p.at < p.end)
        return false;

    struct node *anything = builder_new(b, struct node);
    anything->max = FOREVER;
    add_range(&p, &anything->set, 0, CODE_MAX);
    out->match = add_state(&p, (struct nfa_state){.kind = NFA_MATCH});
    uint16_t body = emit_branches(&p, branches, emit_node(&p, anything, out->match));
    out->start = emit_node(&p, anything, body);
    return !p.failed;
}
