/* The replies of Anthropic's Messages. */
#include <string.h>

#include "base/base64.h"
#include "server/protocols/adapter.h"
#include "server/protocols/messages_input.h"

enum block { BLOCK_NONE, BLOCK_THINKING, BLOCK_TEXT, BLOCK_CALL };

struct messages_stream {
    enum block open;
    int index;      /* of the open block, or else of the next */
    size_t thought; /* where the open thinking block starts in the reasoning */
};

static json_t *error_json(const struct failure *f)
{
    static const struct {
        int status;
        const char *type;
    } types[] = {
        {401, "authentication_error"},
        {403, "permission_error"},
        {404, "not_found_error"},
        {413, "request_too_large"},
        {500, "api_error"},
        {503, "overloaded_error"},
        {507, "api_error"},
        {0, "invalid_request_error"},
    };
    size_t i = 0;
    while (types[i].status && types[i].status != f->status)
        i++;
    json_t *message = f->context ? json_sprintf("prompt is too long: %zu tokens > %zu maximum",
                                                f->prompt_tokens, f->context)
                                 : json_c_string(f->message);
    return json_pack("{ss s{ss so}}", "type", "error", "error", "type", types[i].type, "message",
                     message);
}

static json_t *count(size_t prompt_tokens)
{
    return json_pack("{sI}", "input_tokens", (json_int_t)prompt_tokens);
}

static json_t *usage_json(const struct reply_tally *t)
{
    return json_pack("{sI si sI sI}", "input_tokens",
                     (json_int_t)(t->prompt_tokens - t->cached_tokens),
                     "cache_creation_input_tokens", 0, "cache_read_input_tokens",
                     (json_int_t)t->cached_tokens, "output_tokens", (json_int_t)t->output_tokens);
}

static const char *stop_reason(enum chat_ending ending)
{
    switch (ending) {
    case CHAT_ENDED_NOT_YET:
        return NULL;
    case CHAT_ENDED_BY_MODEL:
        return "end_turn";
    case CHAT_ENDED_WITH_CALLS:
        return "tool_use";
    case CHAT_ENDED_BY_STOP_STRING:
        return "stop_sequence";
    case CHAT_ENDED_BY_CONTEXT:
        return "model_context_window_exceeded";
    default:
        return "max_tokens";
    }
}

static json_t *ending_json(const struct reply_choice *o)
{
    json_t *ending = json_pack("{ss? ss?}", "stop_reason", stop_reason(o->ending), "stop_sequence",
                               o->ending == CHAT_ENDED_BY_STOP_STRING ? o->stop_string : NULL);
    return with_stop_cause(ending, o->ending);
}

static json_t *message_json(const struct exchange *x, json_t *content)
{
    json_t *message =
        json_pack("{ss ss ss so so so}", "id", x->id, "type", "message", "role", "assistant",
                  "model", exchange_model(x), "content", content, "usage", usage_json(&x->tally));
    if (!json_object_update_new(message, ending_json(&x->choices[0])))
        return message;
    json_decref(message);
    return NULL;
}

static bool omits_thought(const struct exchange *x)
{
    return field_is(x->body, "thinking.display", "omitted");
}

/* Signs the reasoning from `start` on. */
static json_t *signature(const struct exchange *x, size_t start)
{
    const struct bytes *reasoning = &x->choices[0].reasoning;
    struct bytes signed_text = {0}, encoded = {0};
    bytes_puts(&signed_text, SIGNATURE_MARK);
    if (omits_thought(x))
        bytes_append(&signed_text, reasoning->data + start, reasoning->size - start);
    base64_encode(&encoded, bytes_span(&signed_text));
    json_t *value = signed_text.failed || encoded.failed ? NULL : json_string(encoded.data);
    bytes_free(&signed_text);
    bytes_free(&encoded);
    return value;
}

static json_t *thinking_block(struct span text, json_t *signed_with)
{
    return json_pack("{ss so so}", "type", "thinking", "thinking", json_text(text.data, text.size),
                     "signature", signed_with);
}

static json_t *text_block(struct span text)
{
    return json_pack("{ss so}", "type", "text", "text", json_text(text.data, text.size));
}

/* The arguments stay as the model wrote them, so that no number changes. */
static json_t *call_block(const struct made_call *call)
{
    return json_pack("{ss ss so so}", "type", "tool_use", "id", call->id, "name",
                     json_text(call->name.data, call->name.size), "input",
                     call->complete ? json_verbatim(bytes_span(&call->arguments)) : json_object());
}

/* A call that was cut off is left out: any `input` would make it look whole. */
static json_t *whole(struct exchange *x)
{
    const struct reply_choice *o = &x->choices[0];
    struct span thought = omits_thought(x) ? span_of("") : bytes_span(&o->reasoning);
    json_t *content = json_array();
    if (o->reasoning.size)
        content = json_push(content, thinking_block(thought, signature(x, 0)));
    if (o->text.size)
        content = json_push(content, text_block(bytes_span(&o->text)));
    for (size_t i = 0; i < o->n_calls; i++)
        if (o->calls[i].complete)
            content = json_push(content, call_block(&o->calls[i]));
    return with_timings_and_notices(x, message_json(x, content));
}

/* The stream */

static void send_event(struct exchange *x, const char *type, json_t *fields)
{
    exchange_send(x, type, json_put(fields, "type", json_string(type)));
}

static void send_delta(struct exchange *x, const char *type, const char *key, struct span text)
{
    const struct messages_stream *s = x->state;
    bytes_printf(&x->out,
                 "event: content_block_delta\ndata: {\"type\":\"content_block_delta\",\"index\":%d,"
                 "\"delta\":{\"type\":\"%s\",\"%s\":",
                 s->index, type, key);
    json_print_string(&x->out, text);
    bytes_puts(&x->out, "}}\n\n");
}

static void stop_block(struct exchange *x)
{
    struct messages_stream *s = x->state;
    send_event(x, "content_block_stop", json_pack("{si}", "index", s->index++));
    s->open = BLOCK_NONE;
}

/* Clients run a call when its block stops, so the block of one that has not ended never does. */
static void leave_block(struct exchange *x)
{
    struct messages_stream *s = x->state;
    if (s->open == BLOCK_THINKING) {
        json_t *value = signature(x, s->thought);
        x->out.failed |= !value;
        send_delta(x, "signature_delta", "signature", json_span(value));
        json_decref(value);
    }
    if (s->open == BLOCK_CALL)
        s->index++;
    else if (s->open != BLOCK_NONE)
        stop_block(x);
    s->open = BLOCK_NONE;
}

static void enter_block(struct exchange *x, enum block kind, const struct event *e)
{
    struct messages_stream *s = x->state;
    const struct reply_choice *o = &x->choices[0];
    if (s->open == kind && kind != BLOCK_CALL)
        return;
    leave_block(x);
    json_t *block = kind == BLOCK_THINKING ? thinking_block(span_of(""), json_string(""))
                    : kind == BLOCK_TEXT   ? text_block(span_of(""))
                                           : call_block(&o->calls[e->call]);
    send_event(x, "content_block_start",
               json_pack("{si so}", "index", s->index, "content_block", block));
    s->open = kind;
    if (kind == BLOCK_THINKING)
        s->thought = o->reasoning.size - e->text.size;
}

static void send_end(struct exchange *x)
{
    leave_block(x);
    json_t *fields =
        json_pack("{so so}", "delta", ending_json(&x->choices[0]), "usage", usage_json(&x->tally));
    send_event(x, "message_delta", with_timings_and_notices(x, fields));
    send_event(x, "message_stop", json_object());
}

static void stream(struct exchange *x, const struct event *e)
{
    switch (e->kind) {
    case EVENT_START:
        send_event(x, "message_start", json_pack("{so}", "message", message_json(x, json_array())));
        break;
    case EVENT_HEARTBEAT:
        send_event(x, "ping", json_object());
        break;
    case EVENT_PROGRESS:
        send_event(x, "ping", json_pack("{so}", "prompt_progress", exchange_progress(x, e)));
        break;
    case EVENT_REASONING:
        enter_block(x, BLOCK_THINKING, e);
        if (!omits_thought(x))
            send_delta(x, "thinking_delta", "thinking", e->text);
        break;
    case EVENT_TEXT:
        enter_block(x, BLOCK_TEXT, e);
        send_delta(x, "text_delta", "text", e->text);
        break;
    case EVENT_CALL_START:
        enter_block(x, BLOCK_CALL, e);
        break;
    case EVENT_CALL_ARGUMENTS:
        send_delta(x, "input_json_delta", "partial_json", e->text);
        break;
    case EVENT_CALL_END:
        stop_block(x);
        break;
    case EVENT_FINISH:
        break;
    case EVENT_END:
        send_end(x);
        break;
    case EVENT_ERROR:
        exchange_send(x, "error", error_json(e->failure));
        break;
    }
}

const struct adapter adapter_messages = {
    .id_prefix = "msg_",
    .call_prefix = "toolu_",
    .state_size = sizeof(struct messages_stream),
    .parse = messages_read,
    .stream = stream,
    .whole = whole,
    .error = error_json,
    .count = count,
};
