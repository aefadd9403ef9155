/* What the parsers of statements and of expressions share. */
#ifndef TRIT_TEXT_JINJA_PARSER_H
#define TRIT_TEXT_JINJA_PARSER_H

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

struct parser {
    struct vm *vm; /* its line is that of `next` */
    const struct lexeme *next;
    size_t nesting;
    bool in_loop;
};

const struct lexeme *parser_take(struct parser *p);
/* Whether a lexeme is this name, symbol or delimiter. */
bool lexeme_is(const struct lexeme *lexeme, const char *spelling);
bool parser_accept(struct parser *p, const char *spelling);
void parser_expect(struct parser *p, const char *spelling);
struct span parser_expect_name(struct parser *p);
_Noreturn void parser_fail(struct parser *p, const char *expected);
/* Counts a level of nesting, which the caller takes off again. */
void parser_nest(struct parser *p);
struct jinja_node *parser_node(struct parser *p, enum node_kind kind, struct jinja_node *a);

struct jinja_node *parse_expression(struct parser *p);
/* One expression, or a tuple without brackets. Without `choices`, an `if` ends it. */
struct jinja_node *parse_expressions(struct parser *p, bool choices);
/* "name(arguments)", applied to `subject`. */
struct jinja_node *parse_filter(struct parser *p, struct jinja_node *subject);
/* Moves to the next item of a list that `closer` ends; false at its end. */
bool parse_more_items(struct parser *p, bool first, const char *closer);

#endif
