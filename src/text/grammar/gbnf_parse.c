#include "text/grammar/gbnf_parse.h"

#include <string.h>
#include <utf8proc.h>

#define DIGITS "0123456789"
#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_" DIGITS

struct parser {
    struct builder *builder;
    const char *start, *at, *end;
    struct gbnf_rules rules;
    struct builder_map *numbers; /* It maps a rule's name to its number. */
    size_t depth;                /* This many parentheses are open. */
};

/* Scanning */

static _Noreturn void refuse(const struct parser *p, const char *problem)
{
    size_t line = 1;
    for (const char *c = p->start; c < p->at; c++)
        line += *c == '\n';
    builder_refuse(p->builder, "line %zu: %s", line, problem);
}

static bool next_is(const struct parser *p, const char *any_of)
{
    return p->at < p->end && *p->at && strchr(any_of, *p->at);
}

static bool take(struct parser *p, const char *text)
{
    return skip_prefix(&p->at, p->end, text);
}

/* Skips blanks and comments. A line's end ends a rule, unless the caller allows `newlines`. */
static void skip_space(struct parser *p, bool newlines)
{
    for (bool in_comment = false; p->at < p->end; p->at++) {
        bool ends_line = next_is(p, "\r\n");
        in_comment = !ends_line && (in_comment || *p->at == '#');
        if (!(ends_line ? newlines : in_comment || next_is(p, " \t")))
            return;
    }
}

static uint32_t find_rule(struct parser *p, struct span name)
{
    struct gbnf_rules *rules = &p->rules;
    void **slot = builder_slot(p->builder, &p->numbers, name.data, name.size);
    if (!*slot) {
        uint32_t *number = *slot = builder_scratch(p->builder, 1, sizeof *number);
        *number = (uint32_t)rules->count;
        rules->items = builder_grow(p->builder, rules->items, rules->count, sizeof *rules->items);
        rules->items[rules->count++].name =
            memcpy(builder_scratch(p->builder, name.size + 1, 1), name.data, name.size);
    }
    return *(uint32_t *)*slot;
}

static uint32_t take_name(struct parser *p)
{
    const char *start = p->at;
    while (next_is(p, NAME_BYTES))
        p->at++;
    if (p->at == start)
        refuse(p, "expected the name of a rule");
    return find_rule(p, (struct span){start, (size_t)(p->at - start)});
}

static uint32_t take_hex(struct parser *p, int digits)
{
    uint32_t code = 0;
    for (; digits && next_is(p, DIGITS "abcdefABCDEF"); digits--, p->at++)
        code = code * 16 + (uint32_t)(*p->at <= '9' ? *p->at - '0' : (*p->at | 0x20) - 'a' + 10);
    if (digits || code > CODE_MAX)
        refuse(p, "an escape does not give a code point");
    return code;
}

static uint32_t take_character(struct parser *p)
{
    static const char NAMES[] = "nrt\\\"'[]-^/", MEANINGS[] = "\n\r\t\\\"'[]-^/";
    if (take(p, "\\")) {
        if (next_is(p, NAMES))
            return (uint32_t)MEANINGS[strchr(NAMES, *p->at++) - NAMES];
        int digits = take(p, "x") ? 2 : take(p, "u") ? 4 : take(p, "U") ? 8 : 0;
        if (!digits)
            refuse(p, "unknown escape");
        return take_hex(p, digits);
    }
    int32_t code;
    utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)p->at, p->end - p->at, &code);
    if (size <= 0)
        refuse(p, p->at < p->end ? "the text is not UTF-8" : "a string or class is not closed");
    p->at += size;
    return (uint32_t)code;
}

/* Characters as bytes */

/* Appends a node for each byte. The two characters have one length in UTF-8, and every choice of
 * bytes between theirs is a character between them. */
static void add_bytes(struct builder *b, struct nfa_branch *branch, uint32_t low, uint32_t high)
{
    uint8_t first[4], last[4];
    utf8proc_ssize_t size = utf8proc_encode_char((int32_t)low, first);
    utf8proc_encode_char((int32_t)high, last);
    for (utf8proc_ssize_t i = 0; i < size; i++)
        code_set_add(b, &nfa_add_node(b, branch, NFA_SET)->set, first[i], last[i]);
}

/* Returns the end of the first piece of the range that add_bytes could take. */
static uint32_t piece_end(uint32_t low, uint32_t high)
{
    static const uint32_t ENDS[] = {0x7ff, SURROGATES_FIRST - 1, 0xffff};
    for (size_t i = 0; i < COUNT_OF(ENDS); i++)
        if (low <= ENDS[i] && high > ENDS[i])
            high = ENDS[i];
    for (uint32_t tail = 0x3f; (low | tail) < high; tail = tail << 6 | 0x3f) {
        if (low & tail)
            return low | tail;
        if ((high & tail) != tail)
            high = (high & ~tail) - 1;
    }
    return high;
}

/* Appends a node that takes any character of a finished set, but for NUL and the surrogates. */
static void add_set(struct builder *b, struct nfa_branch *branch, const struct code_set *set)
{
    struct nfa_node *group = nfa_add_node(b, branch, NFA_SPLIT);
    struct code_set *ascii = &nfa_add_node(b, nfa_add_branch(b, &group->branches), NFA_SET)->set;
    for (size_t i = 0; i < set->count; i++) {
        uint32_t low = set->ranges[i].low ? set->ranges[i].low : 1, high = set->ranges[i].high;
        for (uint32_t end; low <= high; low = end + 1) {
            if (low < 0x80) {
                end = high < 0x80 ? high : 0x7f;
                code_set_add(b, ascii, low, end);
            } else if (low >= SURROGATES_FIRST && low <= SURROGATES_LAST) {
                end = SURROGATES_LAST;
            } else {
                end = piece_end(low, high);
                add_bytes(b, nfa_add_branch(b, &group->branches), low, end);
            }
        }
    }
}

/* Expressions */

static void parse_literal(struct parser *p, struct nfa_branch *branch)
{
    struct builder *b = p->builder;
    struct nfa_branch *text = nfa_add_branch(b, &nfa_add_node(b, branch, NFA_SPLIT)->branches);
    while (!take(p, "\"")) {
        uint32_t code = take_character(p);
        if (!code || !utf8proc_codepoint_valid((int32_t)code))
            refuse(p, "a string holds NUL or a surrogate");
        add_bytes(b, text, code, code);
    }
}

static void parse_class(struct parser *p, struct nfa_branch *branch)
{
    struct code_set set = {0};
    bool negated = take(p, "^");
    while (!take(p, "]")) {
        uint32_t low = take_character(p), high = low;
        if (p->end - p->at > 1 && p->at[1] != ']' && take(p, "-"))
            high = take_character(p);
        if (low <= high)
            code_set_add(p->builder, &set, low, high);
    }
    code_set_finish(p->builder, &set, negated);
    add_set(p->builder, branch, &set);
}

static uint32_t take_count(struct parser *p)
{
    size_t count = 0;
    if (!next_is(p, DIGITS))
        refuse(p, "expected a number of repetitions");
    while (next_is(p, DIGITS))
        count = min_size(count * 10 + (size_t)(*p->at++ - '0'), NFA_FOREVER / 16);
    skip_space(p, p->depth);
    return (uint32_t)count;
}

static void parse_repetition(struct parser *p, struct nfa_node *node)
{
    if (!take(p, "{")) {
        node->min = *p->at == '+';
        node->max = *p->at++ == '?' ? 1 : NFA_FOREVER;
        return;
    }
    skip_space(p, p->depth);
    node->min = node->max = take_count(p);
    if (take(p, ",")) {
        skip_space(p, p->depth);
        node->max = next_is(p, "}") ? NFA_FOREVER : take_count(p);
    }
    if (!take(p, "}") || node->min > node->max)
        refuse(p, "expected {m}, {m,} or {m,n} with m at most n");
}

/* A repetition of a repetition, such as x+?, puts the first in a group. */
static void parse_repetitions(struct parser *p, struct nfa_branch *branch)
{
    enum { MAX_STACKED = 4 };
    skip_space(p, p->depth);
    for (size_t count = 0; next_is(p, "?*+{"); count++) {
        if (count == MAX_STACKED)
            refuse(p, "too many repetitions follow one another");
        if (count) {
            struct nfa_node *inner = branch->last;
            branch->last = inner->previous;
            inner->previous = NULL;
            struct nfa_node *group = nfa_add_node(p->builder, branch, NFA_SPLIT);
            nfa_add_branch(p->builder, &group->branches)->last = inner;
        }
        parse_repetition(p, branch->last);
        skip_space(p, p->depth);
    }
}

static struct nfa_branch *parse_branches(struct parser *p);

static void parse_group(struct parser *p, struct nfa_branch *branch)
{
    if (++p->depth > GBNF_MAX_DEPTH)
        refuse(p, "parentheses are nested past the limit of 256");
    nfa_add_node(p->builder, branch, NFA_SPLIT)->branches = parse_branches(p);
    if (!take(p, ")"))
        refuse(p, "expected ')'");
    p->depth--;
}

/* Appends one node. Returns false if no item starts here. */
static bool parse_item(struct parser *p, struct nfa_branch *branch)
{
    if (take(p, "\""))
        parse_literal(p, branch);
    else if (take(p, "["))
        parse_class(p, branch);
    else if (take(p, "."))
        add_set(p->builder, branch, &(struct code_set){&(struct code_range){0, CODE_MAX}, 1});
    else if (take(p, "("))
        parse_group(p, branch);
    else if (next_is(p, NAME_BYTES))
        nfa_add_node(p->builder, branch, NFA_CALL)->rule = take_name(p);
    else if (next_is(p, "<!"))
        refuse(p, "tokens such as <[7]> are not supported; write their text as a string");
    else
        return false;
    return true;
}

static struct nfa_branch *parse_branches(struct parser *p)
{
    struct nfa_branch *branches = NULL;
    do {
        struct nfa_branch *branch = nfa_add_branch(p->builder, &branches);
        skip_space(p, true);
        while (parse_item(p, branch))
            parse_repetitions(p, branch);
    } while (take(p, "|"));
    return branches;
}

/* Of two definitions of a rule, the later one holds. */
static void parse_rule(struct parser *p)
{
    uint32_t rule = take_name(p);
    skip_space(p, false);
    if (!take(p, "::="))
        refuse(p, "expected '::='");
    struct nfa_branch *branches = parse_branches(p);
    p->rules.items[rule].branches = branches;
    if (p->at < p->end && !next_is(p, "\r\n"))
        refuse(p, "expected a string, a class, a name, a group or the end of the line");
}

struct gbnf_rules gbnf_parse(struct builder *b, struct span text)
{
    struct parser p = {b, text.data, text.data, .end = text.data + text.size};
    find_rule(&p, span_of("root"));
    take(&p, "\xef\xbb\xbf");
    for (skip_space(&p, true); p.at < p.end; skip_space(&p, true))
        parse_rule(&p);
    return p.rules;
}
