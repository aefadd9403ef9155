#include "text/reply/calls/arguments.h"

#include "base/json.h"
#include "text/reply/calls/lenient_json.h"
#include "text/reply/calls/typed.h"

/* A value of more bytes that may be a string is not read as a number. */
enum { SCALAR_LIMIT = 64 };

void arguments_open(struct call_arguments *a, const json_t *schema)
{
    json_decref(a->given);
    a->given = json_object();
    a->schema = schema;
    a->count = a->taken = 0;
    a->current = (struct argument){0};
    a->spoilt = false;
    a->out.failed |= !a->given;
    bytes_truncate(&a->out, 0);
    bytes_puts(&a->out, "{");
}

/* Notes where the current argument's value lies, or compares it with the one that it repeats. */
static void end_argument(struct call_arguments *a)
{
    struct argument *c = &a->current;
    if (!c->place || a->out.failed || a->spoilt)
        return;
    json_t *start = json_array_get(c->place, 0), *size = json_array_get(c->place, 1);
    size_t new_size = a->out.size - c->value;
    if (c->repeated) {
        const char *first = a->out.data + json_integer_value(start);
        a->spoilt = new_size != (size_t)json_integer_value(size) ||
                    memcmp(first, a->out.data + c->value, new_size) != 0;
        if (a->spoilt)
            return;
        bytes_truncate(&a->out, c->start);
    } else {
        json_integer_set(start, (json_int_t)c->value);
        json_integer_set(size, (json_int_t)new_size);
    }
    *c = (struct argument){0};
}

void arguments_close(struct call_arguments *a)
{
    end_argument(a);
    if (!a->spoilt)
        bytes_puts(&a->out, "}");
}

struct span arguments_take(struct call_arguments *a)
{
    size_t from = a->taken;
    if (!a->out.failed)
        a->taken = a->current.repeated ? a->current.start : a->out.size;
    return (struct span){bytes_span(&a->out).data + from, a->taken - from};
}

static bool is_given(const struct call_arguments *a, struct span name)
{
    return json_object_getn(a->given, name.data, name.size);
}

bool arguments_await(const struct call_arguments *a, struct span name)
{
    return !is_given(a, name) && parameter_find(a->schema, name).named;
}

bool arguments_require(const struct call_arguments *a, struct span name)
{
    const json_t *required = parameters_required(a->schema);
    for (size_t i = 0; i < json_array_size(required); i++)
        if (span_equals(name, json_span(json_array_get(required, i)).data))
            return true;
    return false;
}

bool arguments_suffice(const struct call_arguments *a)
{
    const json_t *required = parameters_required(a->schema);
    for (size_t i = 0; i < json_array_size(required); i++)
        if (!is_given(a, json_span(json_array_get(required, i))))
            return false;
    return a->count || !json_object_size(json_object_get(a->schema, "properties"));
}

void arguments_key(struct call_arguments *a, struct span name)
{
    end_argument(a);
    struct parameter parameter = parameter_find(a->schema, name);
    a->types = parameter.types;
    a->item_types = parameter.item_types;
    size_t start = a->out.size;
    bool comma = a->count++, repeated = is_given(a, name);
    lenient_json_write(&a->out, &comma, (struct lenient_json_event){LENIENT_JSON_KEY, name});
    if (a->spoilt)
        return;
    if (!repeated &&
        json_object_setn_new_nocheck(a->given, name.data, name.size, json_pack("[ii]", 0, 0)))
        a->out.failed = true;
    json_t *place = json_object_getn(a->given, name.data, name.size);
    a->current = (struct argument){place, start, a->out.size, repeated};
}

/* Once true for some text, this stays true as the text grows. */
static bool must_be_string(const struct call_arguments *a)
{
    if (a->types == TYPE_STRING)
        return true;
    if ((a->types && !(a->types & TYPE_STRING)) || a->held.size - a->blanks <= SCALAR_LIMIT)
        return false;
    char first = a->held.data[a->blanks];
    if (first == '[' || first == '{')
        return a->types && !(a->types & (first == '[' ? TYPE_ARRAY : TYPE_OBJECT));
    return a->types || first != '"';
}

static void drop_held(struct call_arguments *a)
{
    bytes_truncate(&a->held, 0);
    a->blanks = 0;
}

static void start_streaming(struct call_arguments *a)
{
    bytes_puts(&a->out, "\"");
    write_escaped(&a->out, bytes_span(&a->held));
    drop_held(a);
    a->streaming = true;
}

void arguments_text(struct call_arguments *a, struct span text)
{
    if (a->streaming) {
        write_escaped(&a->out, text);
        return;
    }
    bytes_append(&a->held, text.data, text.size);
    a->out.failed |= a->held.failed;
    while (a->blanks < a->held.size && is_blank(a->held.data[a->blanks]))
        a->blanks++;
    if (must_be_string(a))
        start_streaming(a);
}

void arguments_end_text(struct call_arguments *a)
{
    struct span text = bytes_span(&a->held);
    if (a->streaming)
        bytes_puts(&a->out, "\"");
    else if (!write_unquoted_list(&a->out, text, a->types, a->item_types) &&
             !write_typed(&a->out, text, a->types))
        write_quoted(&a->out, text);
    drop_held(a);
    a->streaming = false;
}

/* A null stays one: it is how models say that they leave a parameter out. */
void arguments_literal(struct call_arguments *a, struct span literal)
{
    if (write_typed(&a->out, literal, a->types))
        return;
    if (a->types & TYPE_STRING && !span_equals(literal, "null"))
        write_quoted(&a->out, literal);
    else
        bytes_append(&a->out, literal.data, literal.size);
}

void arguments_cut_off(struct call_arguments *a)
{
    if (a->held.size)
        start_streaming(a);
    a->streaming = false;
}

void arguments_free(struct call_arguments *a)
{
    bytes_free(&a->out);
    bytes_free(&a->held);
    json_decref(a->given);
    *a = (struct call_arguments){0};
}
