#include "text/reply/calls/arguments.h"

#include "text/reply/calls/lenient_json.h"
#include "text/reply/calls/typed.h"

enum { SCALAR_LIMIT = 64 }; /* bytes; a longer value that may be a string is not read as a number */

void arguments_open(struct call_arguments *a, const json_t *schema)
{
    json_decref(a->given);
    a->given = json_object();
    a->schema = schema;
    a->count = 0;
    a->out.failed |= !a->given;
    bytes_puts(&a->out, "{");
}

void arguments_close(struct call_arguments *a)
{
    bytes_puts(&a->out, "}");
}

bool arguments_await(const struct call_arguments *a, struct span name)
{
    return !json_object_getn(a->given, name.data, name.size) &&
           parameter_find(a->schema, name).named;
}

void arguments_key(struct call_arguments *a, struct span name)
{
    struct parameter parameter = parameter_find(a->schema, name);
    if (parameter.named && json_object_setn_new(a->given, name.data, name.size, json_true()))
        a->out.failed = true;
    a->types = parameter.types;
    bool comma = a->count++;
    lenient_json_write(&a->out, &comma, (struct lenient_json_event){LENIENT_JSON_KEY, name});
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
    if (a->streaming)
        bytes_puts(&a->out, "\"");
    else if (!write_typed(&a->out, bytes_span(&a->held), a->types))
        write_quoted(&a->out, bytes_span(&a->held));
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
}

void arguments_free(struct call_arguments *a)
{
    bytes_free(&a->out);
    bytes_free(&a->held);
    json_decref(a->given);
    *a = (struct call_arguments){0};
}
