/* Parses statements, and the template as a whole. */
#include "text/jinja/parser.h"

static struct jinja_node *parse_statement(struct parser *p);

static bool at_end_of_block(const struct parser *p)
{
    if (p->next->kind != LEXEME_TAG_OPEN)
        return p->next->kind == LEXEME_END;
    return words_include(" elif else endif endfor endset endmacro endfilter endgeneration ",
                         p->next->next->spelling);
}

static struct jinja_node *parse_statements(struct parser *p)
{
    struct jinja_node *first = NULL;
    for (struct jinja_node **tail = &first; !at_end_of_block(p); tail = &(*tail)->next)
        *tail = parse_statement(p);
    return first;
}

/* From the end of one tag to the name in the tag that ends the block. */
static struct jinja_node *parse_body(struct parser *p, const char *end)
{
    size_t line = p->vm->line;
    parser_accept(p, ":");
    parser_expect(p, "%}");
    parser_nest(p);
    struct jinja_node *body = parse_statements(p);
    p->nesting--;
    if (parser_take(p)->kind == LEXEME_END) {
        p->vm->line = line;
        vm_syntax_error(p->vm, "this block has no '%s'", end);
    }
    return body;
}

/* The body of what is not a branch or a loop. `break` cannot leave it. */
static struct jinja_node *parse_closed_body(struct parser *p, const char *end)
{
    bool in_loop = p->in_loop;
    p->in_loop = false;
    struct jinja_node *body = parse_body(p, end);
    parser_expect(p, end);
    p->in_loop = in_loop;
    return body;
}

static struct jinja_node *parse_if(struct parser *p)
{
    struct jinja_node *first = NULL, **branch = &first;
    do {
        *branch = parser_node(p, NODE_IF, parse_expressions(p, false));
        (*branch)->b = parse_body(p, "endif");
        branch = &(*branch)->c;
    } while (parser_accept(p, "elif"));
    if (parser_accept(p, "else")) {
        *branch = parser_node(p, NODE_IF, NULL);
        (*branch)->b = parse_body(p, "endif");
    }
    parser_expect(p, "endif");
    return first;
}

static struct jinja_node *parse_variable(struct parser *p, enum node_kind kind)
{
    if (words_include(" true True false False none None ", p->next->spelling))
        parser_fail(p, "a variable");
    struct jinja_node *node = parser_node(p, kind, NULL);
    node->name = parser_expect_name(p);
    return node;
}

static struct jinja_node *parse_targets(struct parser *p);

static struct jinja_node *parse_target(struct parser *p)
{
    if (parser_accept(p, "(")) {
        parser_nest(p);
        struct jinja_node *targets = parse_targets(p);
        p->nesting--;
        parser_expect(p, ")");
        return targets;
    }
    struct jinja_node *node = parse_variable(p, NODE_NAME);
    if (parser_accept(p, ".")) {
        node = parser_node(p, NODE_ATTRIBUTE, node);
        node->name = parser_expect_name(p);
    }
    return node;
}

static struct jinja_node *parse_targets(struct parser *p)
{
    struct jinja_node *first = parse_target(p);
    if (!lexeme_is(p->next, ","))
        return first;
    for (struct jinja_node *last = first; parser_accept(p, ",") && !lexeme_is(p->next, ")");
         last = last->next)
        last->next = parse_target(p);
    return parser_node(p, NODE_TUPLE, first);
}

static struct jinja_node *parse_for(struct parser *p)
{
    struct jinja_node *node = parser_node(p, NODE_FOR, parse_targets(p));
    parser_expect(p, "in");
    node->b = parser_node(p, NODE_SOURCE, parse_expressions(p, false));
    if (parser_accept(p, "if"))
        node->b->b = parse_expression(p);
    if (lexeme_is(p->next, "recursive"))
        vm_unsupported(p->vm, "a recursive loop");
    bool in_loop = p->in_loop;
    p->in_loop = true;
    node->c = parse_body(p, "endfor");
    p->in_loop = in_loop;
    if (parser_accept(p, "else"))
        node->d = parse_body(p, "endfor");
    parser_expect(p, "endfor");
    return node;
}

/* The text of a block, through any filters that its tag names. */
static struct jinja_node *parse_capture(struct parser *p, bool filtered, const char *end)
{
    struct jinja_node *capture = parser_node(p, NODE_CAPTURE, NULL), *node = capture;
    for (; filtered; filtered = parser_accept(p, "|"))
        node = parse_filter(p, node);
    capture->a = parse_closed_body(p, end);
    return node;
}

static struct jinja_node *parse_set(struct parser *p)
{
    struct jinja_node *node = parser_node(p, NODE_SET, parse_targets(p));
    node->b = parser_accept(p, "=") ? parse_expressions(p, true)
                                    : parse_capture(p, parser_accept(p, "|"), "endset");
    return node;
}

static struct jinja_node *parse_macro(struct parser *p)
{
    struct jinja_node *node = parse_variable(p, NODE_MACRO);
    parser_expect(p, "(");
    for (struct jinja_node **tail = &node->a; parse_more_items(p, tail == &node->a, ")");
         tail = &(*tail)->next) {
        *tail = parse_variable(p, NODE_ARGUMENT);
        if (parser_accept(p, "="))
            (*tail)->a = parse_expression(p);
    }
    node->b = parse_closed_body(p, "endmacro");
    return node;
}

static struct jinja_node *parse_jump(struct parser *p, enum node_kind kind)
{
    if (!p->in_loop)
        vm_unsupported(p->vm, "break or continue that is not directly in a loop");
    return parser_node(p, kind, NULL);
}

static struct jinja_node *parse_tag(struct parser *p)
{
    if (parser_accept(p, "if"))
        return parse_if(p);
    if (parser_accept(p, "for"))
        return parse_for(p);
    if (parser_accept(p, "set"))
        return parse_set(p);
    if (parser_accept(p, "macro"))
        return parse_macro(p);
    if (parser_accept(p, "break"))
        return parse_jump(p, NODE_BREAK);
    if (parser_accept(p, "continue"))
        return parse_jump(p, NODE_CONTINUE);
    if (parser_accept(p, "filter"))
        return parser_node(p, NODE_OUTPUT, parse_capture(p, true, "endfilter"));
    if (parser_accept(p, "generation")) /* marks text for training, and changes nothing */
        return parser_node(p, NODE_OUTPUT, parse_capture(p, false, "endgeneration"));
    if (p->next->kind != LEXEME_NAME)
        parser_fail(p, "the name of a tag");
    vm_unsupported(p->vm, "the tag '%.*s'", SPAN_ARGS(p->next->spelling));
}

static struct jinja_node *parse_statement(struct parser *p)
{
    const struct lexeme *first = parser_take(p);
    struct jinja_node *node;
    if (first->kind == LEXEME_TEXT) {
        node = parser_node(p, NODE_OUTPUT, parser_node(p, NODE_CONSTANT, NULL));
        node->a->value = value_string(text_of_span(first->spelling));
    } else if (first->kind == LEXEME_OUTPUT_OPEN) {
        node = parser_node(p, NODE_OUTPUT, parse_expressions(p, true));
        parser_expect(p, "}}");
    } else {
        node = parse_tag(p);
        parser_expect(p, "%}");
    }
    node->line = first->line;
    return node;
}

const struct jinja_node *jinja_parse(struct vm *vm, struct span source)
{
    struct parser p = {.vm = vm, .next = jinja_lex(vm, source)};
    struct jinja_node *statements = parse_statements(&p);
    if (parser_take(&p)->kind != LEXEME_END)
        vm_syntax_error(vm, "'%.*s' belongs to no block", SPAN_ARGS(p.next->spelling));
    declare_locals(vm, &statements);
    return statements;
}
