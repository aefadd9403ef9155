/* Reads lexemes, for the parsers of statements and of expressions. */
#include "text/jinja/parser.h"

const struct lexeme *parser_take(struct parser *p)
{
    const struct lexeme *taken = p->next;
    p->next = taken->next;
    p->vm->line = p->next->line;
    return taken;
}

bool lexeme_is(const struct lexeme *lexeme, const char *spelling)
{
    return lexeme->kind != LEXEME_TEXT && span_equals(lexeme->spelling, spelling);
}

bool parser_accept(struct parser *p, const char *spelling)
{
    return lexeme_is(p->next, spelling) && parser_take(p);
}

void parser_fail(struct parser *p, const char *expected)
{
    vm_syntax_error(p->vm, "expected %s, not '%.*s'", expected, SPAN_ARGS(p->next->spelling));
}

void parser_expect(struct parser *p, const char *spelling)
{
    if (!parser_accept(p, spelling))
        vm_syntax_error(p->vm, "expected '%s', not '%.*s'", spelling, SPAN_ARGS(p->next->spelling));
}

struct span parser_expect_name(struct parser *p)
{
    if (p->next->kind != LEXEME_NAME)
        parser_fail(p, "a name");
    return parser_take(p)->spelling;
}

void parser_nest(struct parser *p)
{
    if (++p->nesting > JINJA_MAX_NESTING)
        vm_error(p->vm, "nested deeper than the limit of %d levels", JINJA_MAX_NESTING);
}

struct jinja_node *parser_node(struct parser *p, enum node_kind kind, struct jinja_node *a)
{
    struct jinja_node *node = vm_new(p->vm, struct jinja_node);
    *node = (struct jinja_node){.kind = kind, .line = p->vm->line, .a = a};
    return node;
}
