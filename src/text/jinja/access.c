/* Looks up attributes and items. */
#include "text/jinja/builtins.h"
#include "text/jinja/eval.h"

static struct value member(struct vm *vm, struct value v, struct value key, struct span name)
{
    const struct value *found = dict_find(vm, v.dict, key);
    return found ? *found : value_undefined(name);
}

struct value value_attribute(struct vm *vm, struct value v, struct span name)
{
    if (v.kind == VALUE_UNDEFINED)
        value_fail_type(vm, v, "a value");
    if (v.kind == VALUE_LOOP)
        return loop_attribute(v.loop, name);
    struct value method;
    if (method_find(vm, v, name, &method))
        return method;
    /* The sandbox hides attributes that start with an underscore, but not keys. */
    if (v.kind == VALUE_DICT || (v.kind == VALUE_NAMESPACE && name.size && name.data[0] != '_'))
        return member(vm, v, value_string(text_of_span(name)), name);
    return value_undefined(name);
}

struct value value_item(struct vm *vm, struct value v, struct value key)
{
    struct span name = text_span(key.kind == VALUE_STRING ? key.text : text_of("the item"));
    if (v.kind == VALUE_UNDEFINED)
        value_fail_type(vm, v, "a value");
    const struct value *found = v.kind == VALUE_DICT ? dict_find(vm, v.dict, key) : NULL;
    if (found)
        return *found;
    if (key.kind == VALUE_STRING)
        return value_attribute(vm, v, name);
    if (!value_is_indexed(v) || !value_is_integer(key))
        return value_undefined(name);

    int64_t length = (int64_t)value_length(vm, v);
    int64_t index = key.integer < 0 ? key.integer + length : key.integer;
    if (index < 0 || index >= length)
        return value_undefined(name);
    if (v.kind == VALUE_STRING)
        return value_string_from(v, text_characters_between(vm, v.text, (size_t)index, 1));
    return list_at(v.list, (size_t)index);
}
