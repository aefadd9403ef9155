/* `for`, and its variable `loop`. */
#include "text/jinja/eval.h"

/* The loop's condition is tried on an item only when that is needed, as it may read a namespace
 * that the body writes. */
struct loop {
    struct renderer *renderer;
    const struct jinja_node *node;
    struct jinja_scope *scope; /* around the loop; NULL once it has ended */
    struct list source, accepted;
    size_t tried, index;
};

static void try_next_item(struct loop *loop)
{
    struct renderer *r = loop->renderer;
    struct value item = list_at(loop->source, loop->tried++);
    struct jinja_scope scope;
    scope_open(r, &scope, loop->scope);
    scope_assign(r, loop->node->a, item);
    bool accepted = value_is_true(eval_expression(r, loop->node->b->b));
    scope_close(r);
    if (accepted)
        list_append(r->vm, &loop->accepted, item);
}

static bool has_item(struct loop *loop, size_t index)
{
    while (index >= loop->accepted.count && loop->tried < loop->source.count)
        try_next_item(loop);
    return index < loop->accepted.count;
}

static int64_t loop_length(struct loop *loop)
{
    has_item(loop, SIZE_MAX);
    return (int64_t)loop->accepted.count;
}

struct value loop_attribute(struct loop *loop, struct span name)
{
    struct vm *vm = loop->renderer->vm;
    if (!loop->scope)
        vm_unsupported(vm, "the loop variable after its loop has ended");
    int64_t index = (int64_t)loop->index;
    vm_spend(vm, 2);
    if (span_equals(name, "index0"))
        return value_integer(index);
    if (span_equals(name, "index"))
        return value_integer(index + 1);
    if (span_equals(name, "first"))
        return value_boolean(index == 0);
    if (span_equals(name, "last"))
        return value_boolean(!has_item(loop, loop->index + 1));
    if (span_equals(name, "previtem") && index > 0)
        return list_at(loop->accepted, loop->index - 1);
    if (span_equals(name, "nextitem") && has_item(loop, loop->index + 1))
        return list_at(loop->accepted, loop->index + 1);
    if (span_equals(name, "length"))
        return value_integer(loop_length(loop));
    if (span_equals(name, "revindex"))
        return value_integer(loop_length(loop) - index);
    if (span_equals(name, "revindex0"))
        return value_integer(loop_length(loop) - index - 1);
    if (words_include(" changed cycle depth depth0 ", name))
        vm_unsupported(vm, "loop.%.*s", SPAN_ARGS(name));
    return value_undefined(name);
}

static enum flow exec_turn(struct renderer *r, struct loop *loop)
{
    struct jinja_scope scope;
    scope_open(r, &scope, r->scope);
    r->vm->line = loop->node->line;
    scope_set(r, text_span(text_of("loop")), (struct value){.kind = VALUE_LOOP, .loop = loop});
    scope_assign(r, loop->node->a, list_at(loop->accepted, loop->index));
    enum flow flow = exec_statements(r, loop->node->c);
    scope_close(r);
    return flow;
}

enum flow exec_loop(struct renderer *r, const struct jinja_node *node)
{
    struct list items = value_items(r->vm, eval_expression(r, node->b->a));
    struct loop *loop = vm_new(r->vm, struct loop);
    *loop = (struct loop){.renderer = r, .node = node, .scope = r->scope};
    *(node->b->b ? &loop->source : &loop->accepted) = items;

    bool completed_a_turn = false;
    for (enum flow flow = FLOW_ON; flow != FLOW_BREAK && has_item(loop, loop->index);
         loop->index++) {
        flow = exec_turn(r, loop);
        completed_a_turn |= flow == FLOW_ON;
    }
    loop->scope = NULL;
    /* In jinja2, `else` runs unless some turn reached the end of the body. */
    if (completed_a_turn)
        return FLOW_ON;
    struct jinja_scope scope;
    scope_open(r, &scope, r->scope);
    enum flow flow = exec_statements(r, node->d);
    scope_close(r);
    return flow;
}
