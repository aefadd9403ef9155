/* A member that is neither the name nor the arguments counts as one more argument. That covers the
 * model that leaves out "arguments", and the one that closes it too early. */
#include "text/reply/calls/json_call.h"

#include <string.h>

void json_call_start(struct json_call *j, bool bare)
{
    lenient_json_restart(&j->reader, true);
    j->value = VALUE_AWAITED;
    j->wants_name = j->wants_arguments = !bare;
    j->level = 1;
}

static bool key_is(const struct json_call *j, const char *const *names)
{
    while (*names && !span_equals(bytes_span(&j->key), *names))
        names++;
    return *names;
}

static bool starts_name(const struct json_call *j, struct lenient_json_event e)
{
    return j->wants_name && e.kind == LENIENT_JSON_STRING && j->reader.depth == 1 &&
           key_is(j, PATTERNS("name", "function"));
}

enum scan_match json_call_seek_name(struct json_call *j, struct scan *s, struct span *name)
{
    for (;;) {
        struct lenient_json_event e = lenient_json_next(&j->reader, s);
        if (e.kind == LENIENT_JSON_WAIT || e.kind == LENIENT_JSON_DONE)
            return e.kind == LENIENT_JSON_WAIT && s->state == STREAM_OPEN ? MATCH_LATER : MATCH_NO;
        if (e.kind == LENIENT_JSON_KEY) {
            bytes_set(&j->key, e.text);
        } else if (starts_name(j, e)) {
            j->value = VALUE_NAME;
            bytes_truncate(&j->text, 0);
        } else if (j->value == VALUE_NAME && e.kind == LENIENT_JSON_TEXT) {
            bytes_append(&j->text, e.text.data, e.text.size);
        } else if (j->value == VALUE_NAME) {
            *name = span_trim(bytes_span(&j->text));
            return name->size && !memchr(name->data, 0, name->size) ? MATCH_YES : MATCH_NO;
        }
    }
}

/* Arguments that came packed in a string. What is not an object there is passed on as it is. */
static void unpack(struct span text, struct call_arguments *a)
{
    struct scan s = scan_of(span_trim(text));
    if (s.at < s.end && *s.at == '{') {
        struct json_call inner = {0};
        json_call_start(&inner, true);
        a->spoilt |= json_call_read(&inner, &s, a) == CALL_CUT;
        a->out.failed |= json_call_failed(&inner);
        json_call_free(&inner);
    }
    if (s.at < s.end) {
        arguments_key(a, (struct span){"arguments", strlen("arguments")});
        write_quoted(&a->out, (struct span){s.at, (size_t)(s.end - s.at)});
    }
}

/* Whether the event starts the object's "arguments", which it then takes care of. Other APIs'
 * names for them count too, unless the tool has a parameter of that name. */
static bool enter_arguments(struct json_call *j, struct lenient_json_event e,
                            const struct call_arguments *a)
{
    bool renamed =
        key_is(j, PATTERNS("args", "input", "params")) && !arguments_await(a, bytes_span(&j->key));
    if (!j->wants_arguments || !(renamed || key_is(j, PATTERNS("arguments", "parameters"))))
        return false;
    if (e.kind == LENIENT_JSON_STRING) {
        j->value = VALUE_PACKED;
        bytes_truncate(&j->text, 0);
    } else if (e.kind == LENIENT_JSON_OPEN && *e.text.data == '{') {
        j->level = 2;
    } else if (e.kind != LENIENT_JSON_LITERAL || !span_equals(e.text, "null")) {
        return false;
    }
    j->wants_arguments = false;
    return true;
}

/* An array or an object goes on as it is, or as the inside of a string if the schema wants one. */
static void copy_structure(struct json_call *j, struct lenient_json_event e,
                           struct call_arguments *a)
{
    bool quoted = j->value == VALUE_QUOTED;
    bytes_truncate(&j->text, 0);
    lenient_json_write(quoted ? &j->text : &a->out, &j->comma, e);
    if (quoted)
        arguments_text(a, bytes_span(&j->text));
    if (j->reader.depth > j->level)
        return;
    if (quoted)
        arguments_end_text(a);
    j->value = VALUE_AWAITED;
}

static void start_argument(struct json_call *j, struct lenient_json_event e,
                           struct call_arguments *a)
{
    arguments_key(a, bytes_span(&j->key));
    if (e.kind == LENIENT_JSON_LITERAL) {
        arguments_literal(a, e.text);
    } else if (e.kind == LENIENT_JSON_WORD) {
        arguments_text(a, e.text);
        arguments_end_text(a);
    } else if (e.kind == LENIENT_JSON_STRING) {
        j->value = VALUE_TEXT;
        if (!a->types || a->types & TYPE_STRING)
            a->types = TYPE_STRING;
    } else {
        unsigned type = *e.text.data == '[' ? TYPE_ARRAY : TYPE_OBJECT;
        j->value = a->types & TYPE_STRING && !(a->types & type) ? VALUE_QUOTED : VALUE_JSON;
        if (j->value == VALUE_QUOTED)
            a->types = TYPE_STRING;
        j->comma = false;
        copy_structure(j, e, a);
    }
}

static void read_member(struct json_call *j, struct lenient_json_event e, struct call_arguments *a)
{
    if (e.kind == LENIENT_JSON_KEY) {
        bytes_set(&j->key, e.text);
    } else if (e.kind == LENIENT_JSON_CLOSE) {
        j->level = 1;
    } else if (e.kind == LENIENT_JSON_OPEN && j->reader.depth == 1) {
        return; /* This is the object's own brace. */
    } else if (starts_name(j, e)) {
        j->value = VALUE_NAME;
        j->wants_name = false;
    } else if (!enter_arguments(j, e, a)) {
        start_argument(j, e, a);
    }
}

static void read_string(struct json_call *j, struct lenient_json_event e, struct call_arguments *a)
{
    bool ends = e.kind == LENIENT_JSON_STRING_END;
    if (j->value == VALUE_TEXT && ends)
        arguments_end_text(a);
    else if (j->value == VALUE_TEXT)
        arguments_text(a, e.text);
    else if (j->value == VALUE_PACKED && ends)
        unpack(bytes_span(&j->text), a);
    else if (j->value == VALUE_PACKED)
        bytes_append(&j->text, e.text.data, e.text.size);
    if (ends)
        j->value = VALUE_AWAITED;
}

/* A model that ends its reply after a whole argument has left out only the closing braces. */
static bool lacks_only_braces(const struct json_call *j, const struct call_arguments *a)
{
    return j->value == VALUE_AWAITED && j->reader.place == AT_COMMA && arguments_suffice(a);
}

enum call_progress json_call_read(struct json_call *j, struct scan *s, struct call_arguments *a)
{
    if (s->state == STREAM_CUT)
        return CALL_CUT;
    for (;;) {
        struct lenient_json_event e = lenient_json_next(&j->reader, s);
        if (e.kind == LENIENT_JSON_DONE)
            return CALL_ENDED;
        if (e.kind == LENIENT_JSON_WAIT && s->state == STREAM_OPEN)
            return CALL_WAITS;
        if (e.kind == LENIENT_JSON_WAIT)
            return lacks_only_braces(j, a) ? CALL_ENDED : CALL_CUT;
        if (j->value == VALUE_AWAITED)
            read_member(j, e, a);
        else if (j->value == VALUE_JSON || j->value == VALUE_QUOTED)
            copy_structure(j, e, a);
        else
            read_string(j, e, a);
    }
}

bool json_call_failed(const struct json_call *j)
{
    return j->reader.word.failed || j->key.failed || j->text.failed;
}

void json_call_free(struct json_call *j)
{
    bytes_free(&j->reader.word);
    bytes_free(&j->key);
    bytes_free(&j->text);
}
