/* Expressions and calls. */
#include "text/jinja/eval.h"

static struct value eval_or_none(struct renderer *r, const struct jinja_node *node)
{
    return node ? eval_expression(r, node) : value_none();
}

static struct value eval_list(struct renderer *r, const struct jinja_node *node)
{
    struct list list = {0};
    for (const struct jinja_node *item = node->a; item; item = item->next)
        list_append(r->vm, &list, eval_expression(r, item));
    return value_list(node->kind == NODE_LIST ? VALUE_LIST : VALUE_TUPLE, list);
}

static struct value eval_dict(struct renderer *r, const struct jinja_node *node)
{
    struct value v = value_new_dict(r->vm, VALUE_DICT);
    for (const struct jinja_node *item = node->a; item; item = item->next->next) {
        struct value key = eval_expression(r, item);
        dict_set(r->vm, v.dict, key, eval_expression(r, item->next));
    }
    return v;
}

static struct value eval_slice(struct renderer *r, const struct jinja_node *node,
                               struct value subject)
{
    struct value start = eval_or_none(r, node->b);
    struct value stop = eval_or_none(r, node->c);
    return value_slice(r->vm, subject, start, stop, eval_or_none(r, node->d));
}

static struct value eval_comparison(struct renderer *r, const struct jinja_node *node,
                                    struct value left)
{
    for (const struct jinja_node *operand = node->b; operand; operand = operand->next) {
        struct value right = eval_expression(r, operand->a);
        if (!value_is_true(value_operate(r->vm, operand->op, left, right)))
            return value_boolean(false);
        left = right;
    }
    return value_boolean(true);
}

static struct value eval_choice(struct renderer *r, const struct jinja_node *node)
{
    if (value_is_true(eval_expression(r, node->b)))
        return eval_expression(r, node->a);
    if (node->c)
        return eval_expression(r, node->c);
    return value_undefined(text_span(text_of("an if with no else")));
}

static struct value eval_capture(struct renderer *r, const struct jinja_node *node)
{
    struct jinja_scope scope;
    scope_open(r, &scope, r->scope);
    struct text text = exec_captured(r, node->a);
    scope_close(r);
    return value_string(text);
}

static bool has_parameter(struct vm *vm, const struct jinja_node *parameter, struct span name)
{
    for (; parameter && !spans_equal(parameter->name, name); parameter = parameter->next)
        vm_scan(vm, name.size);
    return parameter;
}

static void bind_parameters(struct renderer *r, const struct jinja_node *macro,
                            struct jinja_arguments given)
{
    const struct jinja_node *rest = macro->a;
    size_t i = 0;
    for (; i < given.count && !given.at[i].name.size; i++, rest = rest->next) {
        if (!rest)
            vm_error(r->vm, "too many arguments for '%.*s'", SPAN_ARGS(macro->name));
        scope_set(r, rest->name, given.at[i].value);
    }
    for (; i < given.count; i++) {
        struct span name = given.at[i].name;
        if (!has_parameter(r->vm, rest, name) || scope_has(r, name))
            vm_error(r->vm, "'%.*s' has no place for the argument '%.*s'", SPAN_ARGS(macro->name),
                     SPAN_ARGS(name));
        scope_set(r, name, given.at[i].value);
    }
    /* Defaults see every parameter, and those that come later as undefined. */
    for (const struct jinja_node *parameter = rest; parameter; parameter = parameter->next)
        if (!scope_has(r, parameter->name))
            scope_set(r, parameter->name, value_undefined(parameter->name));
    for (; rest; rest = rest->next)
        if (rest->a && !arguments_find(r->vm, given, rest->name))
            scope_set(r, rest->name, eval_expression(r, rest->a));
}

static struct value call_macro(struct renderer *r, struct value macro,
                               struct jinja_arguments arguments)
{
    struct jinja_scope scope, *home = scope_by_id(r, macro.macro.scope_id);
    if (!home)
        vm_unsupported(r->vm, "calling a macro after the block that defined it has ended");
    scope_open(r, &scope, home);
    bind_parameters(r, macro.macro.node, arguments);
    struct text text = exec_captured(r, macro.macro.node->b);
    scope_close(r);
    return value_string(text);
}

static struct value call(struct renderer *r, const struct jinja_node *node, struct value subject,
                         struct jinja_arguments arguments)
{
    if (node->builtin)
        return builtin_call(r->vm, node->builtin, subject, arguments);
    /* Like jinja2, this minds an unknown name only in a branch that runs. */
    if (node->kind != NODE_CALL)
        vm_unsupported(r->vm, "the %s '%.*s'", node->kind == NODE_TEST ? "test" : "filter",
                       SPAN_ARGS(node->name));
    if (subject.kind == VALUE_MACRO)
        return call_macro(r, subject, arguments);
    if (subject.kind != VALUE_FUNCTION)
        value_fail_type(r->vm, subject, "a function");
    struct value self = subject.function.self ? *subject.function.self : value_none();
    return builtin_call(r->vm, subject.function.builtin, self, arguments);
}

static struct value eval_call(struct renderer *r, const struct jinja_node *node,
                              struct value subject)
{
    size_t base = r->argument_count;
    for (const struct jinja_node *argument = node->b; argument; argument = argument->next) {
        struct value value = eval_expression(r, argument->a);
        if (r->argument_count == JINJA_MAX_ARGUMENTS)
            vm_error(r->vm, "more than the limit of %d arguments", JINJA_MAX_ARGUMENTS);
        r->arguments[r->argument_count++] = (struct argument){argument->name, value};
    }
    r->vm->line = node->line;
    struct value result = call(
        r, node, subject, (struct jinja_arguments){r->arguments + base, r->argument_count - base});
    r->argument_count = base;
    return result;
}

static struct value eval_pair(struct renderer *r, const struct jinja_node *node, struct value a)
{
    struct value b = eval_expression(r, node->b);
    r->vm->line = node->line;
    return node->kind == NODE_ITEM ? value_item(r->vm, a, b) : value_operate(r->vm, node->op, a, b);
}

/* The nodes that start by evaluating `a`. */
static struct value eval_operation(struct renderer *r, const struct jinja_node *node)
{
    struct value a = eval_expression(r, node->a);
    r->vm->line = node->line;
    switch (node->kind) {
    case NODE_ATTRIBUTE:
        return value_attribute(r->vm, a, node->name);
    case NODE_ITEM:
    case NODE_BINARY:
        return eval_pair(r, node, a);
    case NODE_SLICE:
        return eval_slice(r, node, a);
    case NODE_SIGN:
        return value_sign(r->vm, node->op, a);
    case NODE_COMPARE:
        return eval_comparison(r, node, a);
    case NODE_NOT:
        return value_boolean(!value_is_true(a));
    case NODE_AND:
    case NODE_OR:
        return value_is_true(a) == (node->kind == NODE_OR) ? a : eval_expression(r, node->b);
    default:
        return eval_call(r, node, a);
    }
}

static struct value eval_node(struct renderer *r, const struct jinja_node *node)
{
    switch (node->kind) {
    case NODE_CONSTANT:
        return node->value;
    case NODE_NAME:
        return scope_get(r, node->name);
    case NODE_LIST:
    case NODE_TUPLE:
        return eval_list(r, node);
    case NODE_DICT:
        return eval_dict(r, node);
    case NODE_CHOICE:
        return eval_choice(r, node);
    case NODE_CAPTURE:
        return eval_capture(r, node);
    default:
        return eval_operation(r, node);
    }
}

struct value eval_expression(struct renderer *r, const struct jinja_node *node)
{
    r->vm->line = node->line;
    vm_enter(r->vm);
    struct value value = eval_node(r, node);
    vm_leave(r->vm);
    return value;
}
