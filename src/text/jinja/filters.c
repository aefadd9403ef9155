/* The filters of strings, numbers and other single values. */
#include <math.h>
#include <utf8proc.h>

#include "text/jinja/builtins.h"
#include "text/jinja/number.h"

static struct value filter_default(struct vm *vm, const struct call *call)
{
    (void)vm;
    struct value v = call->self;
    if (v.kind != VALUE_UNDEFINED && (value_is_true(v) || !value_is_true(call->arg[1])))
        return v;
    return call->arg[0].kind == VALUE_ABSENT ? value_string(text_of("")) : call->arg[0];
}

static struct value filter_string(struct vm *vm, const struct call *call)
{
    return value_string_from(call->self, value_to_text(vm, call->self));
}

static struct value filter_safe(struct vm *vm, const struct call *call)
{
    struct value v = filter_string(vm, call);
    v.markup = true;
    return v;
}

static struct value filter_escape(struct vm *vm, const struct call *call)
{
    return value_escape(vm, call->self);
}

static struct value filter_trim(struct vm *vm, const struct call *call)
{
    bool given = value_is_given(call->arg[0]);
    struct text chars = given ? value_need_string(vm, call->arg[0]) : text_of("");
    struct text text = value_to_text(vm, call->self);
    return value_string_from(call->self, text_strip(vm, text, given ? &chars : NULL, SIDE_BOTH));
}

static struct value filter_case(struct vm *vm, const struct call *call)
{
    struct text text = value_to_text(vm, call->self);
    return value_string_from(call->self, text_change_case(vm, text, call->variant));
}

static bool parts_words(int32_t c)
{
    return char_is_space(c) || c == '-' || c == '(' || c == '{' || c == '[' || c == '<';
}

/* Unlike the method, this takes "it's" for one word. */
static struct value filter_title(struct vm *vm, const struct call *call)
{
    struct text text = value_to_text(vm, call->self), out = text_of("");
    for (size_t end = 0; end < text.size;) {
        size_t start = end;
        bool in_word = !parts_words(text_next(text, &end));
        size_t second = end;
        for (size_t at = end; in_word && at < text.size && !parts_words(text_next(text, &at));)
            end = at;
        text_append(vm, &out, text_change_case(vm, text_part(text, start, second), CASE_UPPER));
        text_append(vm, &out, text_change_case(vm, text_part(text, second, end), CASE_LOWER));
    }
    return value_string(out);
}

static struct value filter_replace(struct vm *vm, const struct call *call)
{
    int64_t count = value_is_given(call->arg[2]) ? value_need_integer(vm, call->arg[2]) : -1;
    return value_string(text_replace(vm, value_to_text(vm, call->self),
                                     value_to_text(vm, call->arg[0]),
                                     value_to_text(vm, call->arg[1]), count));
}

static struct value filter_indent(struct vm *vm, const struct call *call)
{
    struct value width = call->arg[0].kind == VALUE_ABSENT ? value_integer(4) : call->arg[0];
    if (width.markup)
        vm_unsupported(vm, "an indent that is marked safe");
    struct text indent = width.kind == VALUE_STRING
                             ? width.text
                             : text_repeat(vm, text_of(" "), value_need_integer(vm, width));
    struct text text = value_need_string(vm, call->self), out = text_of("");
    text_put(vm, &text, "\n", false);
    struct list lines = text_lines(vm, text);
    for (size_t i = 0; i < lines.count; i++) {
        struct text line = list_at(lines, i).text;
        if (i) /* it stands for the line end just before, and is marked as that was */
            text_put(vm, &out, "\n", text_is_foreign_at(text, (size_t)(line.data - text.data) - 1));
        if (i ? line.size || value_is_true(call->arg[2]) : value_is_true(call->arg[1]))
            text_append(vm, &out, indent);
        text_append(vm, &out, line);
    }
    return value_string_from(call->self, out);
}

static struct value filter_format(struct vm *vm, const struct call *call)
{
    struct list values = {0};
    for (size_t i = 0; i < call->all.count; i++) {
        if (call->all.at[i].name.size)
            vm_unsupported(vm, "the format filter with named arguments");
        list_append(vm, &values, call->all.at[i].value);
    }
    return value_operate(vm, OP_MODULO, filter_string(vm, call), value_list(VALUE_TUPLE, values));
}

static struct value filter_abs(struct vm *vm, const struct call *call)
{
    struct value v = value_sign(vm, OP_ADD, call->self);
    bool negative = v.kind == VALUE_REAL ? signbit(v.real) : v.integer < 0;
    return negative ? value_sign(vm, OP_SUBTRACT, v) : v;
}

/* The number that a string spells, preferring the `wanted` kind; none if there is none. */
static struct value parse_number(struct vm *vm, struct text text, enum value_kind wanted)
{
    text = text_strip(vm, text, NULL, SIDE_BOTH);
    vm_spend(vm, text.size);
    for (size_t at = 0; at < text.size;) {
        int32_t c = text_next(text, &at);
        if (c >= 0x80 && utf8proc_category(c) == UTF8PROC_CATEGORY_ND)
            vm_unsupported(vm, "reading a number whose digits are not ASCII");
    }
    struct value v = {.kind = VALUE_NONE, .foreign = text_has_foreign(vm, text)};
    if (wanted == VALUE_INTEGER && integer_parse(vm, text_span(text), 10, &v.integer))
        v.kind = VALUE_INTEGER;
    else if (real_parse(vm, text_span(text), &v.real))
        v.kind = VALUE_REAL;
    return v;
}

static int64_t truncate_real(struct vm *vm, double x)
{
    if (x < -0x1p63 || x >= 0x1p63)
        fail_integer_overflow(vm);
    return (int64_t)x;
}

static struct value filter_number(struct vm *vm, const struct call *call)
{
    enum value_kind wanted = call->variant;
    struct value v = call->self;
    if (v.kind == VALUE_UNDEFINED)
        value_fail_type(vm, v, "a value");
    if (v.kind == VALUE_STRING)
        v = parse_number(vm, v.text, wanted);
    if (!value_is_number(v) || (wanted == VALUE_INTEGER && v.kind == VALUE_REAL && isnan(v.real))) {
        if (call->arg[0].kind != VALUE_ABSENT)
            return call->arg[0];
        v = value_integer(0);
    }
    if (wanted == VALUE_REAL && v.kind != VALUE_REAL)
        v.real = (double)v.integer;
    if (wanted == VALUE_INTEGER && v.kind == VALUE_REAL)
        v.integer = truncate_real(vm, v.real);
    v.kind = wanted;
    v.big = false;
    return v;
}

const struct builtin jinja_value_filters[] = {
    {"abs", filter_abs, .required = 0},
    {"capitalize", filter_case, .variant = CASE_CAPITALIZE},
    {"d", filter_default, .parameters = {"default_value", "boolean"}},
    {"default", filter_default, .parameters = {"default_value", "boolean"}},
    {"e", filter_escape, .required = 0},
    {"escape", filter_escape, .required = 0},
    {"float", filter_number, {"default"}, .variant = VALUE_REAL},
    {"format", filter_format, .variadic = true},
    {"indent", filter_indent, .parameters = {"width", "first", "blank"}},
    {"int", filter_number, {"default"}, .variant = VALUE_INTEGER},
    {"lower", filter_case, .variant = CASE_LOWER},
    {"replace", filter_replace, {"old", "new", "count"}, .required = 2},
    {"safe", filter_safe, .required = 0},
    {"string", filter_string, .required = 0},
    {"title", filter_title, .required = 0},
    {"tojson", filter_tojson, .parameters = {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"trim", filter_trim, .parameters = {"chars"}},
    {"upper", filter_case, .variant = CASE_UPPER},
    {0},
};
