#include "text/grammar/regex.h"

#include <string.h>
#include <utf8proc.h>

enum { MAX_GROUP_DEPTH = 32, MAX_PATTERN_SIZE = 4096, MAX_COUNT = 1 << 20 };

struct parser {
    struct builder *builder;
    const char *at, *end;
    size_t depth;
    bool failed;
};

static const struct code_range DIGIT[] = {{'0', '9'}};
static const struct code_range WORD[] = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
static const struct code_range LINE_END[] = {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}};
static const struct code_range SPACE[] = {
    {'\t', '\r'},     {' ', ' '},       {0xa0, 0xa0},     {0x1680, 0x1680}, {0x2000, 0x200a},
    {0x2028, 0x2029}, {0x202f, 0x202f}, {0x205f, 0x205f}, {0x3000, 0x3000}, {0xfeff, 0xfeff}};

static bool take(struct parser *p, const char *text)
{
    return skip_prefix(&p->at, p->end, text);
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

/* Takes one character, which may be escaped. */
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

static void take_property(struct parser *p, struct code_set *set, bool negated)
{
    const char *name = p->at, *close = memchr(name, '}', (size_t)(p->end - name));
    p->at = close ? close + 1 : p->end;
    p->failed |=
        !close || !code_set_add_property(p->builder, set,
                                         (struct span){name, (size_t)(close - name)}, negated);
}

static bool take_shorthand(struct parser *p, struct code_set *set)
{
    const char *escape = p->at;
    if (take(p, "\\d") || take(p, "\\D"))
        code_set_add_all(p->builder, set, DIGIT, COUNT_OF(DIGIT), escape[1] == 'D');
    else if (take(p, "\\w") || take(p, "\\W"))
        code_set_add_all(p->builder, set, WORD, COUNT_OF(WORD), escape[1] == 'W');
    else if (take(p, "\\s") || take(p, "\\S"))
        code_set_add_all(p->builder, set, SPACE, COUNT_OF(SPACE), escape[1] == 'S');
    else if (take(p, "\\p{") || take(p, "\\P{"))
        take_property(p, set, escape[1] == 'P');
    return p->at != escape;
}

static void parse_class(struct parser *p, struct code_set *set)
{
    bool negated = take(p, "^");
    while (!p->failed && !take(p, "]")) {
        if (take_shorthand(p, set))
            continue;
        uint32_t low = take_character(p), high = low;
        if (p->end - p->at > 1 && p->at[1] != ']' && take(p, "-"))
            high = take_character(p);
        p->failed |= low > high;
        code_set_add(p->builder, set, low, high);
    }
    code_set_finish(p->builder, set, negated);
}

static uint32_t take_count(struct parser *p)
{
    size_t count = 0;
    p->failed |= !next_is(p, "0123456789");
    while (next_is(p, "0123456789"))
        count = min_size(count * 10 + (size_t)(*p->at++ - '0'), MAX_COUNT);
    return (uint32_t)count;
}

static void parse_quantifier(struct parser *p, struct nfa_node *node)
{
    if (!next_is(p, "?*+{"))
        return;
    if (take(p, "{")) {
        node->min = node->max = take_count(p);
        if (take(p, ","))
            node->max = next_is(p, "}") ? NFA_FOREVER : take_count(p);
        p->failed |= !take(p, "}") || node->min > node->max;
    } else {
        node->min = *p->at == '+';
        node->max = *p->at++ == '?' ? 1 : NFA_FOREVER;
    }
    take(p, "?"); /* Laziness does not change what matches. */
}

static struct nfa_branch *parse_branches(struct parser *p);

static void parse_group(struct parser *p, struct nfa_node *node)
{
    node->kind = take(p, "?=") ? NFA_AHEAD : take(p, "?!") ? NFA_NOT_AHEAD : NFA_SPLIT;
    if (node->kind == NFA_SPLIT && !take(p, "?:") && (take(p, "?<") || take(p, "?P<"))) {
        p->failed |= next_is(p, "=!");
        while (!p->failed && !take(p, ">"))
            take_code(p);
    }
    p->failed |= ++p->depth > MAX_GROUP_DEPTH;
    node->branches = parse_branches(p);
    p->depth--;
    p->failed |= !take(p, ")");
}

static struct nfa_node *add_any_character(struct builder *b, struct nfa_branch *branch)
{
    struct nfa_node *node = nfa_add_node(b, branch, NFA_SET);
    code_set_add(b, &node->set, 0, CODE_MAX);
    return node;
}

static void parse_atom(struct parser *p, struct nfa_node *node)
{
    if (next_is(p, "?*+")) {
        p->failed = true;
    } else if (take(p, "^")) {
        node->kind = NFA_BEGIN;
    } else if (take(p, "$")) {
        node->kind = NFA_NOT_AHEAD; /* The text ends where no character lies ahead. */
        add_any_character(p->builder, nfa_add_branch(p->builder, &node->branches));
    } else if (take(p, "(")) {
        parse_group(p, node);
    } else if (take(p, "[")) {
        parse_class(p, &node->set);
    } else if (take(p, ".")) {
        code_set_add_all(p->builder, &node->set, LINE_END, COUNT_OF(LINE_END), true);
    } else if (!take_shorthand(p, &node->set)) {
        uint32_t code = take_character(p);
        code_set_add(p->builder, &node->set, code, code);
    }
}

static struct nfa_branch *parse_branches(struct parser *p)
{
    struct nfa_branch *branches = NULL;
    do {
        struct nfa_branch *branch = nfa_add_branch(p->builder, &branches);
        while (!p->failed && p->at < p->end && !next_is(p, "|)")) {
            struct nfa_node *node = nfa_add_node(p->builder, branch, NFA_SET);
            parse_atom(p, node);
            parse_quantifier(p, node);
        }
    } while (!p->failed && take(p, "|"));
    return branches;
}

static bool is_anchored(const struct nfa_branch *branches)
{
    for (; branches; branches = branches->other) {
        const struct nfa_node *first = branches->last;
        while (first && first->previous)
            first = first->previous;
        if (!first || first->kind != NFA_BEGIN || !first->min)
            return false;
    }
    return true;
}

bool regex_add(struct nfa *nfa, struct span pattern, uint32_t *start)
{
    struct builder *b = nfa->builder;
    if (pattern.size > MAX_PATTERN_SIZE)
        return false;
    struct parser p = {b, .at = pattern.data, .end = pattern.data + pattern.size};
    struct nfa_branch *branches = parse_branches(&p), *whole = NULL;
    if (p.failed || p.at < p.end)
        return false;

    nfa_add_branch(b, &whole);
    if (!is_anchored(branches)) {
        struct nfa_node *skipped = add_any_character(b, whole);
        skipped->min = 0;
        skipped->max = NFA_FOREVER;
    }
    nfa_add_node(b, whole, NFA_SPLIT)->branches = branches;
    *start = nfa_emit(nfa, whole);
    return !nfa->too_large;
}
