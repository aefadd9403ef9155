/* The syntax tree. */
#ifndef TRIT_TEXT_JINJA_SYNTAX_H
#define TRIT_TEXT_JINJA_SYNTAX_H

#include "text/jinja/builtins.h"

/* Beside each kind is its use of a node's fields. Brackets mark what may be NULL, and dots a list
 * linked by `next`, which may be empty. */
enum node_kind {
    NODE_CONSTANT,  /* value */
    NODE_NAME,      /* name */
    NODE_LIST,      /* [a...] */
    NODE_TUPLE,     /* (a...) */
    NODE_DICT,      /* {a...}, keys and values in turn */
    NODE_ATTRIBUTE, /* a.name */
    NODE_ITEM,      /* a[b] */
    NODE_SLICE,     /* a[ [b]:[c]:[d] ] */
    NODE_CALL,      /* a(b...) */
    NODE_FILTER,    /* a|name(b...), which is [builtin] */
    NODE_TEST,      /* a is name(b...), which is [builtin] */
    NODE_ARGUMENT,  /* name=[a]; a positional one has no name, a plain parameter no `a` */
    NODE_SIGN,      /* op a */
    NODE_BINARY,    /* a op b */
    NODE_COMPARE,   /* a b..., which are NODE_OPERAND */
    NODE_OPERAND,   /* op a */
    NODE_NOT,       /* not a */
    NODE_AND,       /* a and b */
    NODE_OR,        /* a or b */
    NODE_CHOICE,    /* a if b else [c] */
    NODE_CAPTURE,   /* the text that the statements a... write */

    NODE_OUTPUT, /* {{ a }} */
    NODE_IF,     /* if [a]: b..., else [c], which is another NODE_IF; no `a` is true */
    NODE_FOR,    /* for a in b: c... else d...; b is a NODE_SOURCE */
    NODE_SOURCE, /* a if [b] */
    NODE_SET,    /* set a = b */
    NODE_MACRO,  /* macro name(a...): b... */
    NODE_BREAK,
    NODE_CONTINUE,
};

struct jinja_node {
    enum node_kind kind;
    enum operator op;
    size_t line;
    struct jinja_node *a, *b, *c, *d, *next;
    struct span name;
    const struct builtin *builtin;
    struct value value;
};

/* A template's statements. */
const struct jinja_node *jinja_parse(struct vm *vm, struct span source);
/* The last stage of parsing; see locals.c. */
void declare_locals(struct vm *vm, struct jinja_node **statements);

#endif
