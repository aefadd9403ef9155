#include "tools/eval/stream.h"

#include "base/os/os.h"
#include "tools/eval/lines.h"

/* Returns how many bytes that was. */
static size_t append_field(struct bytes *out, const json_t *object, const char *key)
{
    struct span text = span_at(object, key);
    bytes_append(out, text.data, text.size);
    return text.size;
}

static void complain(struct eval_stream *s, const char *why)
{
    if (!s->complaint.size)
        bytes_puts(&s->complaint, why);
}

/* Servers differ: some number no calls, repeat the name, or send the arguments as an object. */
static void take_call(struct eval_stream *s, const json_t *piece)
{
    const json_t *function = json_object_get(piece, "function");
    const json_t *arguments = json_object_get(function, "arguments");
    size_t index = s->n_calls && !span_at(function, "name").size ? s->n_calls - 1 : s->n_calls;
    if (json_is_integer(json_object_get(piece, "index")))
        index = count_at(piece, "index");
    if (index >= STREAM_MAX_CALLS) {
        complain(s, "the reply has too many tool calls");
        return;
    }
    struct streamed_call *call = &s->calls[index];
    s->n_calls = max_size(s->n_calls, index + 1);
    if (!call->id.size)
        append_field(&call->id, piece, "id");
    if (!span_equals(bytes_span(&call->name), text_at(function, "name")))
        append_field(&call->name, function, "name");
    if (json_is_object(arguments))
        dump_json(&call->arguments, arguments);
    else
        append_field(&call->arguments, function, "arguments");
}

static void take_message(struct eval_stream *s, const json_t *message)
{
    const json_t *calls = json_object_get(message, "tool_calls");
    size_t news = append_field(&s->reasoning, message, "reasoning_content");
    if (!news)
        news = append_field(&s->reasoning, message, "reasoning");
    news += append_field(&s->content, message, "content") + json_array_size(calls);
    for (size_t i = 0; i < json_array_size(calls); i++)
        take_call(s, json_array_get(calls, i));
    if (news && s->has_events) {
        s->last = clock_seconds();
        s->first = s->first ? s->first : s->last;
    }
}

static int keep_fact(struct eval_stream *s, const json_t *object, const char *key,
                     struct trit_error *err)
{
    json_t *value = json_object_get(object, key);
    if (!s->facts)
        s->facts = json_object();
    return value && !json_is_null(value) ? set_field(s->facts, key, json_incref(value), err) : 0;
}

static void take_error(struct eval_stream *s, const json_t *chunk, struct span text)
{
    const json_t *error = json_object_get(chunk, "error");
    struct span words = json_is_string(error) ? json_span(error) : span_at(error, "message");
    words = words.size ? words : text;
    if (!s->complaint.size)
        bytes_append(&s->complaint, words.data, words.size);
}

static int take_chunk(struct eval_stream *s, struct span text, struct trit_error *err)
{
    static const char *const facts[] = {"model", "usage", "timings"};
    json_t *chunk;
    int rc = parse_if_json(text, JSON_ALLOW_NUL, &chunk, err);
    if (rc)
        return rc;
    const json_t *choice = json_array_get(json_object_get(chunk, "choices"), 0);
    const json_t *message = json_object_get(choice, s->has_events ? "delta" : "message");
    const json_t *error = json_object_get(chunk, "error");
    if (!json_is_object(chunk) || (error && !json_is_null(error)) || (!s->has_events && !message))
        take_error(s, chunk, text);
    take_message(s, message);
    s->finished |= span_at(choice, "finish_reason").size || (!s->has_events && message);
    rc = keep_fact(s, choice, "finish_reason", err);
    for (size_t i = 0; !rc && i < COUNT_OF(facts); i++)
        rc = keep_fact(s, chunk, facts[i], err);
    json_decref(chunk);
    return rc;
}

static int take_line(struct eval_stream *s, struct trit_error *err)
{
    struct span line = bytes_span(&s->line);
    int rc = 0;
    if (span_starts_with(line, "data:")) {
        struct span data = span_trim((struct span){line.data + 5, line.size - 5});
        s->has_events = true;
        if (span_equals(data, "[DONE]"))
            s->finished = true;
        else if (data.size)
            rc = take_chunk(s, data, err);
    } else {
        bytes_append(&s->other, line.data, line.size);
    }
    bytes_truncate(&s->line, 0);
    return !rc && (s->line.failed || s->other.failed) ? fail_nomem(err) : rc;
}

int stream_add(struct eval_stream *s, struct span data, struct trit_error *err)
{
    s->received += data.size;
    if (s->received > STREAM_MAX_BYTES)
        return fail(err, TRIT_E_NETWORK, "the reply is longer than the limit of %d MiB",
                    STREAM_MAX_BYTES >> 20);
    int rc = 0;
    while (!rc && data.size) {
        struct span piece = span_take_line(&data);
        bytes_append(&s->line, piece.data, piece.size);
        if (piece.data[piece.size - 1] == '\n')
            rc = take_line(s, err);
    }
    return rc;
}

static json_t *calls_json(struct eval_stream *s)
{
    json_t *calls = json_array();
    for (struct streamed_call *c = s->calls; c < s->calls + s->n_calls; c++) {
        if (!c->name.data) /* a number that the server passed over */
            continue;
        if (!c->id.size)
            bytes_printf(&c->id, "call_%td", c - s->calls);
        json_t *call = json_pack("{so so so}", "id", string_take(&c->id), "name",
                                 string_take(&c->name), "arguments", string_take(&c->arguments));
        calls = json_push(calls, call);
    }
    return calls;
}

int stream_end(struct eval_stream *s, json_t **reply, struct trit_error *err)
{
    *reply = NULL;
    int rc = take_line(s, err);
    if (!rc && !s->has_events)
        rc = take_chunk(s, span_trim(bytes_span(&s->other)), err);
    if (!s->finished)
        complain(s, s->received ? "the reply broke off" : "the reply is empty");
    if (rc || s->complaint.size || s->complaint.failed)
        return !rc && s->complaint.failed ? fail_nomem(err) : rc;
    *reply = json_pack("{so so so}", "content", string_take(&s->content), "reasoning",
                       string_take(&s->reasoning), "tool_calls", calls_json(s));
    if (*reply && (!s->facts || !json_object_update(*reply, s->facts)))
        return 0;
    json_decref(*reply);
    *reply = NULL;
    return fail_nomem(err);
}

void stream_free(struct eval_stream *s)
{
    struct bytes *const texts[] = {&s->line, &s->other, &s->content, &s->reasoning, &s->complaint};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        bytes_free(texts[i]);
    for (size_t i = 0; i < s->n_calls; i++) {
        bytes_free(&s->calls[i].id);
        bytes_free(&s->calls[i].name);
        bytes_free(&s->calls[i].arguments);
    }
    json_decref(s->facts);
}
