/* Values as Python prints them. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

#include "text/jinja/number.h"
#include "text/jinja/value.h"

void text_put_escaped(struct vm *vm, struct text *out, struct text text,
                      const char *(*escape)(int32_t c, char buffer[ESCAPE_SIZE]))
{
    vm_spend(vm, text.size / 2);
    size_t done = 0;
    for (size_t at = 0; at < text.size;) {
        size_t start = at;
        char buffer[ESCAPE_SIZE];
        const char *escaped = escape(text_next(text, &at), buffer);
        if (escaped) {
            text_append(vm, out, text_part(text, done, start));
            text_put(vm, out, escaped, text_is_foreign_at(text, start));
            done = at;
        }
    }
    text_append(vm, out, text_part(text, done, text.size));
}

static const char *escape_html(int32_t c, char buffer[ESCAPE_SIZE])
{
    (void)buffer;
    switch (c) {
    case '&':
        return "&amp;";
    case '<':
        return "&lt;";
    case '>':
        return "&gt;";
    case '"':
        return "&#34;";
    default:
        return c == '\'' ? "&#39;" : NULL;
    }
}

struct value value_escape(struct vm *vm, struct value v)
{
    if (v.markup)
        return v;
    struct value escaped = {.kind = VALUE_STRING, .markup = true, .text = text_of("")};
    text_put_escaped(vm, &escaped.text, value_to_text(vm, v), escape_html);
    return escaped;
}

/* The categories from Zs on are separators and controls. */
static bool is_printable(int32_t c)
{
    utf8proc_category_t category = utf8proc_category(c);
    return c == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

static const char *escape_python(int32_t c, char buffer[ESCAPE_SIZE])
{
    if (c == '\n' || c == '\r' || c == '\t')
        return c == '\n' ? "\\n" : c == '\r' ? "\\r" : "\\t";
    if (is_printable(c))
        return c == '\\' ? "\\\\" : NULL;
    snprintf(buffer, ESCAPE_SIZE,
             c < 0x100     ? "\\x%02x"
             : c < 0x10000 ? "\\u%04x"
                           : "\\U%08x",
             (unsigned)c);
    return buffer;
}

static const char *escape_python_and_quote(int32_t c, char buffer[ESCAPE_SIZE])
{
    return c == '\'' ? "\\'" : escape_python(c, buffer);
}

static void put_string(struct vm *vm, struct text *out, struct value v)
{
    bool doubled = memchr(v.text.data, '\'', v.text.size) && !memchr(v.text.data, '"', v.text.size);
    text_put(vm, out, v.markup ? "Markup(" : "", v.foreign);
    text_put(vm, out, doubled ? "\"" : "'", v.foreign);
    text_put_escaped(vm, out, v.text, doubled ? escape_python : escape_python_and_quote);
    text_put(vm, out, doubled ? "\"" : "'", v.foreign);
    text_put(vm, out, v.markup ? ")" : "", v.foreign);
}

static void put_array(struct vm *vm, struct text *out, struct value v)
{
    bool tuple = v.kind == VALUE_TUPLE;
    text_put(vm, out, tuple ? "(" : "[", v.foreign);
    for (size_t i = 0; i < v.list.count; i++) {
        text_put(vm, out, i ? ", " : "", v.foreign);
        value_put_repr(vm, out, list_at(v.list, i));
    }
    text_put(vm, out, !tuple ? "]" : v.list.count == 1 ? ",)" : ")", v.foreign);
}

static void put_dict(struct vm *vm, struct text *out, struct value v)
{
    text_put(vm, out, "{", v.foreign);
    for (size_t i = 0; i < v.dict->count; i++) {
        text_put(vm, out, i ? ", " : "", v.foreign);
        value_put_repr(vm, out, v.dict->keys[i]);
        text_put(vm, out, ": ", v.foreign);
        value_put_repr(vm, out, v.dict->values[i]);
    }
    text_put(vm, out, "}", v.foreign);
}

static const char *spell_scalar(struct vm *vm, struct value v, char buffer[REAL_TEXT_SIZE])
{
    switch (v.kind) {
    case VALUE_UNDEFINED:
        return "Undefined";
    case VALUE_NONE:
        return "None";
    case VALUE_BOOLEAN:
        return v.integer ? "True" : "False";
    case VALUE_INTEGER:
        vm_spend(vm, 4);
        snprintf(buffer, REAL_TEXT_SIZE, "%" PRId64, v.integer);
        return buffer;
    case VALUE_REAL:
        if (v.big)
            return v.digits;
        real_format(vm, v.real, buffer);
        return buffer;
    default:
        vm_unsupported(vm, "printing %s", value_kind_name(v));
    }
}

void value_put_repr(struct vm *vm, struct text *out, struct value v)
{
    char buffer[REAL_TEXT_SIZE];
    vm_enter(vm);
    if (v.kind == VALUE_STRING)
        put_string(vm, out, v);
    else if (value_is_array(v))
        put_array(vm, out, v);
    else if (v.kind == VALUE_DICT)
        put_dict(vm, out, v);
    else
        text_put(vm, out, spell_scalar(vm, v, buffer), v.foreign);
    vm_leave(vm);
}

struct text value_to_text(struct vm *vm, struct value v)
{
    if (v.kind == VALUE_STRING)
        return v.text;
    struct text text = text_of("");
    if (v.kind != VALUE_UNDEFINED)
        value_put_repr(vm, &text, v);
    return text;
}
