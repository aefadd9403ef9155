/* Expressions, from the tightest binding to the loosest. */
#include "text/jinja/parser.h"

struct spelled_operator {
    const char *spelling;
    enum operator op;
    int level;
};

enum { LEVEL_COMPARE, LEVEL_SUM, LEVEL_CONCAT, LEVEL_PRODUCT, LEVEL_POWER };

static const struct spelled_operator operators[] = {
    {"==", OP_EQUAL, LEVEL_COMPARE},  {"!=", OP_NOT_EQUAL, LEVEL_COMPARE},
    {"<", OP_LESS, LEVEL_COMPARE},    {"<=", OP_LESS_EQUAL, LEVEL_COMPARE},
    {">", OP_GREATER, LEVEL_COMPARE}, {">=", OP_GREATER_EQUAL, LEVEL_COMPARE},
    {"in", OP_IN, LEVEL_COMPARE},     {"not", OP_NOT_IN, LEVEL_COMPARE},
    {"+", OP_ADD, LEVEL_SUM},         {"-", OP_SUBTRACT, LEVEL_SUM},
    {"~", OP_CONCAT, LEVEL_CONCAT},   {"*", OP_MULTIPLY, LEVEL_PRODUCT},
    {"/", OP_DIVIDE, LEVEL_PRODUCT},  {"//", OP_FLOOR_DIVIDE, LEVEL_PRODUCT},
    {"%", OP_MODULO, LEVEL_PRODUCT},  {"**", OP_POWER, LEVEL_POWER},
};

static const struct spelled_operator *next_operator(const struct parser *p)
{
    for (size_t i = 0; i < COUNT_OF(operators); i++)
        if (lexeme_is(p->next, operators[i].spelling))
            return &operators[i];
    return NULL;
}

bool parse_more_items(struct parser *p, bool first, const char *closer)
{
    if (first || parser_accept(p, ","))
        return !parser_accept(p, closer);
    parser_expect(p, closer);
    return false;
}

static struct jinja_node *parse_collection(struct parser *p, enum node_kind kind,
                                           const char *closer)
{
    struct jinja_node *node = parser_node(p, kind, NULL);
    for (struct jinja_node **tail = &node->a; parse_more_items(p, tail == &node->a, closer);) {
        *tail = parse_expression(p);
        tail = &(*tail)->next;
        if (kind == NODE_DICT) {
            parser_expect(p, ":");
            *tail = parse_expression(p);
            tail = &(*tail)->next;
        }
    }
    return node;
}

static struct jinja_node *parse_literal(struct parser *p)
{
    struct jinja_node *node = parser_node(p, NODE_CONSTANT, NULL);
    node->value = parser_take(p)->value;
    if (node->value.kind != VALUE_STRING)
        return node;
    struct text text = node->value.text;
    while (p->next->value.kind == VALUE_STRING)
        text_append(p->vm, &text, parser_take(p)->value.text);
    node->value.text = text_of_span(text_span(text));
    return node;
}

static struct jinja_node *parse_name(struct parser *p)
{
    struct jinja_node *node = parser_node(p, NODE_CONSTANT, NULL);
    node->name = parser_take(p)->spelling;
    if (words_include(" true True ", node->name))
        node->value = value_boolean(true);
    else if (words_include(" false False ", node->name))
        node->value = value_boolean(false);
    else if (words_include(" none None ", node->name))
        node->value = value_none();
    else
        node->kind = NODE_NAME;
    return node;
}

static struct jinja_node *parse_primary(struct parser *p)
{
    if (p->next->kind == LEXEME_NAME)
        return parse_name(p);
    if (p->next->kind == LEXEME_LITERAL)
        return parse_literal(p);
    if (parser_accept(p, "["))
        return parse_collection(p, NODE_LIST, "]");
    if (parser_accept(p, "{"))
        return parse_collection(p, NODE_DICT, "}");
    if (!parser_accept(p, "("))
        parser_fail(p, "an expression");
    if (parser_accept(p, ")"))
        return parser_node(p, NODE_TUPLE, NULL);
    struct jinja_node *node = parse_expressions(p, true);
    parser_expect(p, ")");
    return node;
}

/* What follows the opening bracket of a call. */
static struct jinja_node *parse_arguments(struct parser *p)
{
    struct jinja_node *first = NULL, *last = NULL;
    while (parse_more_items(p, !first, ")")) {
        struct jinja_node *argument = parser_node(p, NODE_ARGUMENT, NULL);
        if (lexeme_is(p->next, "*") || lexeme_is(p->next, "**"))
            vm_unsupported(p->vm, "unpacking arguments with * or **");
        if (p->next->kind == LEXEME_NAME && lexeme_is(p->next->next, "=")) {
            argument->name = parser_take(p)->spelling;
            parser_take(p);
        } else if (last && last->name.size) {
            parser_fail(p, "a named argument");
        }
        argument->a = parse_expression(p);
        *(last ? &last->next : &first) = argument;
        last = argument;
    }
    return first;
}

static struct jinja_node *parse_call(struct parser *p, struct jinja_node *callee)
{
    struct jinja_node *node = parser_node(p, NODE_CALL, callee);
    node->b = parse_arguments(p);
    return node;
}

static struct jinja_node *parse_attribute(struct parser *p, struct jinja_node *subject)
{
    bool index = p->next->value.kind == VALUE_INTEGER;
    struct jinja_node *node = parser_node(p, index ? NODE_ITEM : NODE_ATTRIBUTE, subject);
    if (index)
        node->b = parse_literal(p);
    else
        node->name = parser_expect_name(p);
    return node;
}

static struct jinja_node *parse_bound(struct parser *p)
{
    return lexeme_is(p->next, ":") || lexeme_is(p->next, "]") ? NULL : parse_expression(p);
}

static struct jinja_node *parse_subscript(struct parser *p, struct jinja_node *subject)
{
    struct jinja_node *node = parser_node(p, NODE_ITEM, subject);
    node->b = lexeme_is(p->next, ":") ? NULL : parse_expression(p);
    if (parser_accept(p, ":")) {
        node->kind = NODE_SLICE;
        node->c = parse_bound(p);
        if (parser_accept(p, ":"))
            node->d = parse_bound(p);
    }
    parser_expect(p, "]");
    return node;
}

static struct jinja_node *parse_postfix(struct parser *p, struct jinja_node *node)
{
    for (;;) {
        if (parser_accept(p, "."))
            node = parse_attribute(p, node);
        else if (parser_accept(p, "["))
            node = parse_subscript(p, node);
        else if (parser_accept(p, "("))
            node = parse_call(p, node);
        else
            return node;
    }
}

struct jinja_node *parse_filter(struct parser *p, struct jinja_node *subject)
{
    struct jinja_node *node = parser_node(p, NODE_FILTER, subject);
    node->name = parser_expect_name(p);
    node->builtin = filter_find(node->name);
    if (parser_accept(p, "("))
        node->b = parse_arguments(p);
    return node;
}

/* A test's one argument needs no brackets. */
static bool starts_test_argument(const struct lexeme *next)
{
    if (next->kind == LEXEME_NAME)
        return !words_include(" else or and ", next->spelling);
    return next->kind == LEXEME_LITERAL || lexeme_is(next, "[") || lexeme_is(next, "{");
}

static struct jinja_node *parse_test(struct parser *p, struct jinja_node *subject)
{
    bool negated = parser_accept(p, "not");
    struct jinja_node *node = parser_node(p, NODE_TEST, subject);
    node->name = parser_expect_name(p);
    node->builtin = test_find(node->name);
    if (parser_accept(p, "("))
        node->b = parse_arguments(p);
    else if (starts_test_argument(p->next))
        node->b = parser_node(p, NODE_ARGUMENT, parse_postfix(p, parse_primary(p)));
    return negated ? parser_node(p, NODE_NOT, node) : node;
}

static struct jinja_node *parse_signed(struct parser *p)
{
    const struct spelled_operator *sign = next_operator(p);
    if (!sign || sign->level != LEVEL_SUM)
        return parse_postfix(p, parse_primary(p));
    parser_take(p);
    parser_nest(p);
    struct jinja_node *node = parser_node(p, NODE_SIGN, parse_signed(p));
    node->op = sign->op;
    p->nesting--;
    return node;
}

static struct jinja_node *parse_filtered(struct parser *p)
{
    for (struct jinja_node *node = parse_signed(p);;) {
        if (parser_accept(p, "|"))
            node = parse_filter(p, node);
        else if (parser_accept(p, "is"))
            node = parse_test(p, node);
        else if (parser_accept(p, "("))
            node = parse_call(p, node);
        else
            return node;
    }
}

/* All of these group to the left, even "**". */
static struct jinja_node *parse_arithmetic(struct parser *p, int level)
{
    struct jinja_node *node = parse_filtered(p);
    for (const struct spelled_operator *o; (o = next_operator(p)) && o->level >= level;) {
        node = parser_node(p, NODE_BINARY, node);
        node->op = o->op;
        parser_take(p);
        node->b = parse_arithmetic(p, o->level + 1);
    }
    return node;
}

static struct jinja_node *parse_comparison(struct parser *p)
{
    struct jinja_node *node = parse_arithmetic(p, LEVEL_SUM);
    if (!next_operator(p))
        return node;
    node = parser_node(p, NODE_COMPARE, node);
    struct jinja_node **tail = &node->b;
    for (const struct spelled_operator *o; (o = next_operator(p)); tail = &(*tail)->next) {
        parser_take(p);
        if (o->op == OP_NOT_IN)
            parser_expect(p, "in");
        *tail = parser_node(p, NODE_OPERAND, parse_arithmetic(p, LEVEL_SUM));
        (*tail)->op = o->op;
    }
    return node;
}

static struct jinja_node *parse_not(struct parser *p)
{
    if (!parser_accept(p, "not"))
        return parse_comparison(p);
    parser_nest(p);
    struct jinja_node *node = parser_node(p, NODE_NOT, parse_not(p));
    p->nesting--;
    return node;
}

static struct jinja_node *parse_and(struct parser *p)
{
    struct jinja_node *node = parse_not(p);
    while (parser_accept(p, "and")) {
        node = parser_node(p, NODE_AND, node);
        node->b = parse_not(p);
    }
    return node;
}

static struct jinja_node *parse_or(struct parser *p)
{
    parser_nest(p);
    struct jinja_node *node = parse_and(p);
    while (parser_accept(p, "or")) {
        node = parser_node(p, NODE_OR, node);
        node->b = parse_and(p);
    }
    p->nesting--;
    return node;
}

struct jinja_node *parse_expression(struct parser *p)
{
    struct jinja_node *node = parse_or(p);
    while (parser_accept(p, "if")) {
        node = parser_node(p, NODE_CHOICE, node);
        node->b = parse_or(p);
        parser_nest(p);
        if (parser_accept(p, "else"))
            node->c = parse_expression(p);
        p->nesting--;
    }
    return node;
}

static bool ends_tuple(const struct lexeme *next)
{
    return lexeme_is(next, ")") || lexeme_is(next, "}}") || lexeme_is(next, "%}");
}

struct jinja_node *parse_expressions(struct parser *p, bool choices)
{
    struct jinja_node *(*parse)(struct parser *) = choices ? parse_expression : parse_or;
    struct jinja_node *first = parse(p);
    if (!lexeme_is(p->next, ","))
        return first;
    for (struct jinja_node *last = first; parser_accept(p, ",") && !ends_tuple(p->next);
         last = last->next)
        last->next = parse(p);
    return parser_node(p, NODE_TUPLE, first);
}
