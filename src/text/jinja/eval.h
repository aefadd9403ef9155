/* Runs a syntax tree. The files are mutually recursive as the language is: statements hold
 * expressions, and an expression may call a macro or read the state of a loop. */
#ifndef TRIT_TEXT_JINJA_EVAL_H
#define TRIT_TEXT_JINJA_EVAL_H

#include "text/jinja/syntax.h"

/* The variables of the template, of a macro call, or of one turn of a loop. Scopes live on the C
 * stack and hand their bindings back, so a long loop takes no memory. */
struct jinja_scope {
    struct jinja_scope *outer;  /* where names are looked up next */
    struct jinja_scope *caller; /* the scope that was current before this one */
    struct binding *bindings;
    size_t id;
};

struct renderer {
    struct vm *vm;
    struct jinja_scope *scope;
    size_t scopes_opened;
    struct binding *spare_bindings;
    struct argument *arguments; /* a stack of JINJA_MAX_ARGUMENTS */
    size_t argument_count;
    struct text out;
};

/* scope.c */

void scope_open(struct renderer *r, struct jinja_scope *scope, struct jinja_scope *outer);
void scope_close(struct renderer *r);
/* NULL if that scope has been closed. */
struct jinja_scope *scope_by_id(struct renderer *r, size_t id);
/* Of the current scope alone. */
bool scope_has(struct renderer *r, struct span name);
void scope_set(struct renderer *r, struct span name, struct value value);
struct value scope_get(struct renderer *r, struct span name);
/* To a name, a namespace's attribute or a tuple of those. */
void scope_assign(struct renderer *r, const struct jinja_node *target, struct value value);

/* eval.c */

struct value eval_expression(struct renderer *r, const struct jinja_node *node);

/* exec.c */

enum flow { FLOW_ON, FLOW_BREAK, FLOW_CONTINUE };

enum flow exec_statements(struct renderer *r, const struct jinja_node *first);
/* Returns what the statements write. */
struct text exec_captured(struct renderer *r, const struct jinja_node *first);

/* loop.c */

enum flow exec_loop(struct renderer *r, const struct jinja_node *node);
struct value loop_attribute(struct loop *loop, struct span name);

#endif
