#include "text/jinja/eval.h"

struct binding {
    struct span name;
    struct value value;
    struct binding *next;
};

void scope_open(struct renderer *r, struct jinja_scope *scope, struct jinja_scope *outer)
{
    *scope = (struct jinja_scope){.outer = outer, .caller = r->scope, .id = r->scopes_opened++};
    r->scope = scope;
}

void scope_close(struct renderer *r)
{
    for (struct binding *b = r->scope->bindings, *next; b; b = next) {
        next = b->next;
        b->next = r->spare_bindings;
        r->spare_bindings = b;
    }
    r->scope = r->scope->caller;
}

struct jinja_scope *scope_by_id(struct renderer *r, size_t id)
{
    struct jinja_scope *scope = r->scope;
    for (; scope && scope->id != id; scope = scope->caller)
        vm_spend(r->vm, 1);
    return scope;
}

static struct binding *find(struct vm *vm, const struct jinja_scope *scope, struct span name)
{
    size_t compared = 0;
    struct binding *b = scope->bindings;
    for (; b && !spans_equal(b->name, name); b = b->next)
        compared += b->name.size == name.size ? 4 + name.size : 2;
    vm_scan(vm, compared + name.size);
    return b;
}

bool scope_has(struct renderer *r, struct span name)
{
    return find(r->vm, r->scope, name);
}

void scope_set(struct renderer *r, struct span name, struct value value)
{
    struct binding *b = find(r->vm, r->scope, name);
    if (!b) {
        b = r->spare_bindings ? r->spare_bindings : vm_new(r->vm, struct binding);
        r->spare_bindings = b->next;
        *b = (struct binding){.name = name, .next = r->scope->bindings};
        r->scope->bindings = b;
    }
    b->value = value;
}

struct value scope_get(struct renderer *r, struct span name)
{
    for (const struct jinja_scope *scope = r->scope; scope; scope = scope->outer) {
        const struct binding *b = find(r->vm, scope, name);
        if (b)
            return b->value;
    }
    return global_find(r->vm, name);
}

static void unpack(struct renderer *r, const struct jinja_node *target, struct list items)
{
    size_t count = 0;
    for (; target && count < items.count; target = target->next)
        scope_assign(r, target, list_at(items, count++));
    if (target || count < items.count)
        vm_error(r->vm, "too %s values to unpack", target ? "few" : "many");
}

void scope_assign(struct renderer *r, const struct jinja_node *target, struct value value)
{
    vm_enter(r->vm);
    if (target->kind == NODE_NAME) {
        scope_set(r, target->name, value);
    } else if (target->kind == NODE_TUPLE) {
        unpack(r, target->a, value_items(r->vm, value));
    } else {
        struct value owner = scope_get(r, target->a->name);
        if (owner.kind != VALUE_NAMESPACE)
            value_fail_type(r->vm, owner, "a namespace");
        dict_set(r->vm, owner.dict, value_string(text_of_span(target->name)), value);
    }
    vm_leave(r->vm);
}
