/* The plain cases of Python's two ways to format a string: %s, %d and %r, and {}, {0} and {name}.
 */
#include "text/jinja/builtins.h"
#include "text/jinja/number.h"

static struct text format_text(struct vm *vm, struct value format)
{
    if (format.markup)
        vm_unsupported(vm, "a format string that is marked safe");
    vm_spend(vm, format.text.size);
    return format.text;
}

static void put_conversion(struct vm *vm, struct text *out, char letter, struct value v)
{
    if (letter == 's')
        text_append(vm, out, value_to_text(vm, v));
    else if (letter == 'r' || (letter == 'd' && v.kind == VALUE_INTEGER))
        value_put_repr(vm, out, v);
    else
        vm_unsupported(vm, "formatting %s with anything but %%s or %%r", value_kind_name(v));
}

struct text format_percent(struct vm *vm, struct value format, struct value arguments)
{
    struct text text = format_text(vm, format), out = text_of("");
    struct list values = arguments.kind == VALUE_TUPLE ? arguments.list : list_of(&arguments, 1);
    size_t used = 0, done = 0;
    for (size_t at; (at = text_find(vm, text, done, text_of("%"))) != TEXT_NOT_FOUND;) {
        if (at + 1 == text.size)
            vm_error(vm, "a format string ends in %%");
        char letter = text.data[at + 1];
        text_append(vm, &out, text_part(text, done, at + (letter == '%')));
        done = at + 2;
        if (letter == '%')
            continue;
        if (used == values.count)
            vm_error(vm, "too few arguments for a format string");
        put_conversion(vm, &out, letter, list_at(values, used++));
    }
    if (used < values.count)
        vm_unsupported(vm, "more arguments than a format string uses");
    text_append(vm, &out, text_part(text, done, text.size));
    return out;
}

static struct value find_field(struct vm *vm, struct jinja_arguments all, struct span field,
                               size_t *next)
{
    int64_t index = field.size ? 0 : (int64_t)(*next)++;
    const struct argument *found = NULL;
    if (field.size && !integer_parse(vm, field, 10, &index))
        found = arguments_find(vm, all, field);
    else if ((uint64_t)index < all.count && !all.at[index].name.size)
        found = &all.at[index];
    if (found)
        return found->value;
    vm_unsupported(vm, "the format field {%.*s}, which is not an argument", SPAN_ARGS(field));
}

struct value method_format(struct vm *vm, const struct call *call)
{
    struct text text = format_text(vm, call->self), out = text_of("");
    size_t next = 0, done = 0;
    for (size_t at = 0; at < text.size; at++) {
        char brace = text.data[at];
        if (brace != '{' && brace != '}')
            continue;
        bool doubled = at + 1 < text.size && text.data[at + 1] == brace;
        text_append(vm, &out, text_part(text, done, at + doubled));
        size_t end = doubled ? at + 1 : text_find(vm, text, at, text_of("}"));
        if (end == at || end == TEXT_NOT_FOUND)
            vm_error(vm, "a single '%c' in a format string", brace);
        if (!doubled) {
            struct span field = text_span(text_part(text, at + 1, end));
            text_append(vm, &out, value_to_text(vm, find_field(vm, call->all, field, &next)));
        }
        at = end;
        done = end + 1;
    }
    text_append(vm, &out, text_part(text, done, text.size));
    return value_string(out);
}
