/* transformers' tojson, which is Python's json.dumps with ensure_ascii off by default. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "text/jinja/builtins.h"

struct writer {
    struct vm *vm;
    struct text out, indent, comma, colon;
    bool ascii, indented, sorted;
    size_t level;
};

static void write_value(struct writer *w, struct value v);

static const char *escape_json(int32_t c, char buffer[ESCAPE_SIZE])
{
    static const char specials[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    if (c >= ' ' && c != '"' && c != '\\')
        return NULL;
    const char *special = c ? strchr(specials, c) : NULL;
    if (special)
        snprintf(buffer, ESCAPE_SIZE, "\\%c", letters[special - specials]);
    else
        snprintf(buffer, ESCAPE_SIZE, "\\u%04x", (unsigned)c);
    return buffer;
}

static const char *escape_json_to_ascii(int32_t c, char buffer[ESCAPE_SIZE])
{
    if (c < 0x7f)
        return escape_json(c, buffer);
    unsigned code = (unsigned)c;
    if (code < 0x10000)
        snprintf(buffer, ESCAPE_SIZE, "\\u%04x", code);
    else
        snprintf(buffer, ESCAPE_SIZE, "\\u%04x\\u%04x", 0xd7c0 + (code >> 10),
                 0xdc00 + code % 1024);
    return buffer;
}

static void write_string(struct writer *w, struct value v)
{
    text_put(w->vm, &w->out, "\"", v.foreign);
    text_put_escaped(w->vm, &w->out, v.text, w->ascii ? escape_json_to_ascii : escape_json);
    text_put(w->vm, &w->out, "\"", v.foreign);
}

static void write_scalar(struct writer *w, struct value v)
{
    if (v.kind == VALUE_NONE)
        text_put(w->vm, &w->out, "null", v.foreign);
    else if (v.kind == VALUE_BOOLEAN)
        text_put(w->vm, &w->out, v.integer ? "true" : "false", v.foreign);
    else if (v.kind == VALUE_REAL && !isfinite(v.real))
        text_put(w->vm, &w->out,
                 isnan(v.real) ? "NaN"
                 : v.real < 0  ? "-Infinity"
                               : "Infinity",
                 v.foreign);
    else if (value_is_number(v))
        value_put_repr(w->vm, &w->out, v);
    else
        value_fail_type(w->vm, v, "a value that JSON can hold");
}

static void write_key(struct writer *w, struct value key)
{
    if (key.kind == VALUE_STRING) {
        write_string(w, key);
    } else {
        text_put(w->vm, &w->out, "\"", key.foreign);
        write_scalar(w, key);
        text_put(w->vm, &w->out, "\"", key.foreign);
    }
    text_append(w->vm, &w->out, w->colon);
}

static void break_line(struct writer *w)
{
    if (!w->indented)
        return;
    vm_spend(w->vm, w->level);
    text_put(w->vm, &w->out, "\n", false);
    for (size_t i = 0; i < w->level; i++)
        text_append(w->vm, &w->out, w->indent);
}

/* An array has no `keys`. */
static void write_members(struct writer *w, const struct list *keys, struct list values,
                          bool foreign)
{
    text_put(w->vm, &w->out, keys ? "{" : "[", foreign);
    w->level++;
    for (size_t i = 0; i < values.count; i++) {
        if (i)
            text_append(w->vm, &w->out, w->comma);
        break_line(w);
        if (keys)
            write_key(w, list_at(*keys, i));
        write_value(w, list_at(values, i));
    }
    w->level--;
    if (values.count)
        break_line(w);
    text_put(w->vm, &w->out, keys ? "}" : "]", foreign);
}

static void write_dict(struct writer *w, struct value v)
{
    struct list keys = list_of(v.dict->keys, v.dict->count);
    struct list values = list_of(v.dict->values, v.dict->count);
    if (w->sorted) {
        values = list_sort(w->vm, values, keys, false);
        keys = list_sort(w->vm, keys, keys, false);
    }
    write_members(w, &keys, values, v.foreign);
}

static void write_value(struct writer *w, struct value v)
{
    vm_enter(w->vm);
    if (v.kind == VALUE_STRING)
        write_string(w, v);
    else if (value_is_array(v))
        write_members(w, NULL, v.list, v.foreign);
    else if (v.kind == VALUE_DICT)
        write_dict(w, v);
    else
        write_scalar(w, v);
    vm_leave(w->vm);
}

struct value filter_tojson(struct vm *vm, const struct call *call)
{
    struct value indent = call->arg[1], separators = call->arg[2];
    struct writer w = {
        .vm = vm,
        .out = text_of(""),
        .comma = text_of(value_is_given(indent) ? "," : ", "),
        .colon = text_of(": "),
        .ascii = value_is_true(call->arg[0]),
        .indented = value_is_given(indent),
        .sorted = value_is_true(call->arg[3]),
    };
    if (indent.kind == VALUE_STRING)
        w.indent = indent.text;
    else if (w.indented)
        w.indent = text_repeat(vm, text_of(" "), value_need_integer(vm, indent));
    if (value_is_given(separators)) {
        struct list pair = value_items(vm, separators);
        if (pair.count != 2)
            vm_error(vm, "tojson needs two separators, not %zu", pair.count);
        w.comma = value_need_string(vm, list_at(pair, 0));
        w.colon = value_need_string(vm, list_at(pair, 1));
    }
    write_value(&w, call->self);
    return value_string(w.out);
}
