#include "text/jinja/builtins.h"

#include <string.h>

const struct builtin *builtin_find(const struct builtin *table, struct span name)
{
    for (; table->name && name.size; table++)
        if (table->name[0] == name.data[0] && span_equals(name, table->name))
            return table;
    return NULL;
}

const struct builtin *filter_find(struct span name)
{
    const struct builtin *filter = builtin_find(jinja_value_filters, name);
    return filter ? filter : builtin_find(jinja_sequence_filters, name);
}

const struct builtin *test_find(struct span name)
{
    return builtin_find(jinja_tests, name);
}

bool words_include(const char *words, struct span word)
{
    for (const char *start = words, *end; (end = strchr(start + 1, ' ')); start = end)
        if ((size_t)(end - start - 1) == word.size && !memcmp(start + 1, word.data, word.size))
            return true;
    return false;
}

const struct argument *arguments_find(struct vm *vm, struct jinja_arguments all, struct span name)
{
    for (size_t i = 0; i < all.count; i++) {
        vm_scan(vm, name.size);
        if (spans_equal(all.at[i].name, name))
            return &all.at[i];
    }
    return NULL;
}

static size_t parameter_index(struct vm *vm, const struct builtin *builtin, struct span name)
{
    for (size_t i = 0; i < MAX_PARAMETERS && builtin->parameters[i]; i++)
        if (span_equals(name, builtin->parameters[i]))
            return i;
    vm_unsupported(vm, "the argument '%.*s' of %s", SPAN_ARGS(name), builtin->name);
}

static void bind_arguments(struct vm *vm, const struct builtin *builtin, struct call *call)
{
    for (size_t i = 0; i < call->all.count; i++) {
        const struct argument *argument = &call->all.at[i];
        size_t index = argument->name.size ? parameter_index(vm, builtin, argument->name) : i;
        if (index >= MAX_PARAMETERS || !builtin->parameters[index])
            vm_unsupported(vm, "%s with %zu arguments", builtin->name, call->all.count);
        if (call->arg[index].kind != VALUE_ABSENT)
            vm_error(vm, "%s got '%s' twice", builtin->name, builtin->parameters[index]);
        call->arg[index] = argument->value;
    }
    for (size_t i = 0; i < builtin->required; i++)
        if (call->arg[i].kind == VALUE_ABSENT)
            vm_error(vm, "%s needs the argument '%s'", builtin->name, builtin->parameters[i]);
}

struct value builtin_call(struct vm *vm, const struct builtin *builtin, struct value self,
                          struct jinja_arguments arguments)
{
    struct call call = {.self = self, .all = arguments, .variant = builtin->variant};
    if (!builtin->variadic)
        bind_arguments(vm, builtin, &call);
    vm_spend(vm, 1 + arguments.count);
    vm_enter(vm);
    struct value result = builtin->run(vm, &call);
    vm_leave(vm);
    return result;
}
