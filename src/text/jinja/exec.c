/* Statements. */
#include "text/jinja/eval.h"

static enum flow exec_if(struct renderer *r, const struct jinja_node *branch)
{
    for (; branch; branch = branch->c)
        if (!branch->a || value_is_true(eval_expression(r, branch->a)))
            return exec_statements(r, branch->b);
    return FLOW_ON;
}

static void exec_output(struct renderer *r, const struct jinja_node *expression)
{
    struct text text = value_to_text(r->vm, eval_expression(r, expression));
    text_append(r->vm, &r->out, text);
}

static enum flow exec_statement(struct renderer *r, const struct jinja_node *node)
{
    switch (node->kind) {
    case NODE_IF:
        return exec_if(r, node);
    case NODE_FOR:
        return exec_loop(r, node);
    case NODE_BREAK:
        return FLOW_BREAK;
    case NODE_CONTINUE:
        return FLOW_CONTINUE;
    case NODE_SET:
        scope_assign(r, node->a, eval_expression(r, node->b));
        return FLOW_ON;
    case NODE_MACRO:
        scope_set(r, node->name,
                  (struct value){.kind = VALUE_MACRO, .macro = {node, r->scope->id}});
        return FLOW_ON;
    default:
        exec_output(r, node->a);
        return FLOW_ON;
    }
}

enum flow exec_statements(struct renderer *r, const struct jinja_node *first)
{
    enum flow flow = FLOW_ON;
    vm_enter(r->vm);
    for (const struct jinja_node *node = first; node && flow == FLOW_ON; node = node->next) {
        r->vm->line = node->line;
        vm_spend(r->vm, 1);
        flow = exec_statement(r, node);
    }
    vm_leave(r->vm);
    return flow;
}

struct text exec_captured(struct renderer *r, const struct jinja_node *first)
{
    struct text before = r->out;
    r->out = text_of("");
    exec_statements(r, first);
    struct text captured = r->out;
    r->out = before;
    return captured;
}
