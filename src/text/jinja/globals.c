/* The functions that every template can call. */
#include <time.h>

#include "base/os/os.h"
#include "base/utf8.h"
#include "text/jinja/builtins.h"

static struct value make_mapping(struct vm *vm, const struct call *call)
{
    struct value v = value_new_dict(vm, call->variant);
    for (size_t i = 0; i < call->all.count; i++) {
        const struct argument *a = &call->all.at[i];
        if (a->name.size)
            dict_set(vm, v.dict, value_string(text_of_span(a->name)), a->value);
        else if (i || a->value.kind != VALUE_DICT)
            vm_unsupported(vm, "making %s from %s", value_kind_name(v), value_kind_name(a->value));
        else
            for (size_t k = 0; k < a->value.dict->count; k++)
                dict_set(vm, v.dict, a->value.dict->keys[k], a->value.dict->values[k]);
    }
    return v;
}

static struct value make_range(struct vm *vm, const struct call *call)
{
    bool from_zero = call->arg[1].kind == VALUE_ABSENT;
    int64_t first = from_zero ? 0 : value_need_integer(vm, call->arg[0]);
    int64_t stop = value_need_integer(vm, call->arg[from_zero ? 0 : 1]);
    int64_t step = call->arg[2].kind == VALUE_ABSENT ? 1 : value_need_integer(vm, call->arg[2]);
    if (!step)
        vm_error(vm, "the step of a range cannot be zero");
    uint64_t count = 0;
    if (step > 0 && first < stop)
        count = ((uint64_t)stop - (uint64_t)first - 1) / (uint64_t)step + 1;
    if (step < 0 && first > stop)
        count = ((uint64_t)first - (uint64_t)stop - 1) / -(uint64_t)step + 1;
    if (count > JINJA_MAX_RANGE)
        vm_error(vm, "a range longer than the limit of %d items", JINJA_MAX_RANGE);
    return value_list(VALUE_RANGE, (struct list){.first = first, .count = count, .step = step});
}

static struct value raise_exception(struct vm *vm, const struct call *call)
{
    struct text message = value_to_text(vm, call->arg[0]);
    vm_error(vm, "%.*s", (int)text_offset(vm, message, 200), message.data);
}

/* Reads the conversion at *at, of those that mean the same to Python and to every C library. */
static void put_time(struct vm *vm, struct text *out, struct text format, size_t *at,
                     const struct tm *now)
{
    bool foreign = text_is_foreign_at(format, *at);
    bool unpadded = text_has_at(format, *at, text_of("%-"));
    *at += 1 + unpadded;
    int32_t letter = *at < format.size ? text_next(format, at) : 0;
    if (letter <= 0 || letter > 'z' || !strchr(unpadded ? "dHIjmMS" : "aAbBdeFHIjmMpSTyY%", letter))
        vm_unsupported(vm, "the time format '%.*s'", SPAN_ARGS(format));
    char text[128], conversion[] = {'%', (char)letter, '\0'};
    size_t size = strftime(text, sizeof text, conversion, now), start = 0;
    while (unpadded && start + 1 < size && text[start] == '0')
        start++;
    struct span span = {text + start, size - start};
    if (utf8_valid_prefix(span) != span.size)
        vm_unsupported(vm, "dates in a locale that is not UTF-8");
    text_put_span(vm, out, span, foreign);
}

static struct value strftime_now(struct vm *vm, const struct call *call)
{
    struct text format = value_need_string(vm, call->arg[0]), out = text_of("");
    vm_spend(vm, 100 + 8 * format.size);
    struct tm now;
    if (!clock_calendar(&now, time(NULL), false))
        vm_error(vm, "cannot read the local time");
    size_t done = 0;
    for (size_t at; (at = text_find(vm, format, done, text_of("%"))) != TEXT_NOT_FOUND; done = at) {
        text_append(vm, &out, text_part(format, done, at));
        put_time(vm, &out, format, &at, &now);
    }
    text_append(vm, &out, text_part(format, done, format.size));
    return value_string(out);
}

static const struct builtin globals[] = {
    {"dict", make_mapping, .variant = VALUE_DICT, .variadic = true},
    {"namespace", make_mapping, .variant = VALUE_NAMESPACE, .variadic = true},
    {"raise_exception", raise_exception, {"message"}, .required = 1},
    {"range", make_range, {"start", "stop", "step"}, .required = 1},
    {"strftime_now", strftime_now, {"format"}, .required = 1},
    {0},
};

struct value global_find(struct vm *vm, struct span name)
{
    const struct builtin *function = builtin_find(globals, name);
    if (function)
        return (struct value){.kind = VALUE_FUNCTION, .function = {.builtin = function}};
    if (words_include(" caller cycler joiner kwargs lipsum self varargs ", name))
        vm_unsupported(vm, "'%.*s'", SPAN_ARGS(name));
    return value_undefined(name);
}
