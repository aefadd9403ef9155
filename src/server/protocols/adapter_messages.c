/* Anthropic's Messages. */
#include <string.h>

#include "server/protocols/adapter.h"
#include "server/protocols/chat_fields.h"
#include "server/protocols/conversation.h"

/* Clients keep a thinking block only if it is signed. Nothing checks what comes back. */
#define SIGNATURE "dHJpdA=="

enum block { BLOCK_NONE, BLOCK_THINKING, BLOCK_TEXT, BLOCK_CALL };

struct messages_stream {
    enum block open;
    int index; /* of the open block, or else of the next */
};

/* The request */

static int read_assistant_block(void *user, json_t *block, struct trit_error *err)
{
    struct turn *turn = user;
    if (field_is(block, "type", "redacted_thinking"))
        return 0;
    if (field_is(block, "type", "thinking"))
        return content_append(&turn->reasoning, block, "thinking", err);
    if (!field_is(block, "type", "tool_use"))
        return content_append_part(&turn->content, block, err);
    const char *id = NULL, *name = NULL;
    int rc = field_string(block, "id", &id, err);
    if (!rc)
        rc = field_name(block, "name", &name, err);
    return rc ? rc : turn_add_call(turn, id, name, field_get(block, "input"), err);
}

static int read_result(struct conversation *c, const json_t *block, struct trit_error *err)
{
    struct turn *turn;
    int rc = conversation_add(c, ROLE_TOOL, &turn, err);
    if (!rc)
        rc = field_string(block, "tool_use_id", &turn->call_id, err);
    if (!rc && json_is_true(field_get(block, "is_error")))
        bytes_puts(&turn->content.text, "Error:");
    return rc ? rc : content_append(&turn->content, block, "content", err);
}

/* Claude Code puts notes of its own after tool results, and they are no new query. */
static bool is_reminder(const struct conversation *c, const json_t *block)
{
    const json_t *text = field_get(block, "text");
    return c->turns[c->count - 1].role != ROLE_USER && json_is_string(text) &&
           text_is_wrapped(json_span(text), REMINDER_OPEN, REMINDER_CLOSE);
}

struct user_message {
    struct conversation *conversation;
    size_t first_turn;
};

static int read_user_block(void *user, json_t *block, struct trit_error *err)
{
    const struct user_message *m = user;
    struct conversation *c = m->conversation;
    if (field_is(block, "type", "tool_result"))
        return read_result(c, block, err);
    struct turn *turn;
    int rc =
        c->count == m->first_turn
            ? conversation_add(c, ROLE_USER, &turn, err)
            : conversation_extend(c, is_reminder(c, block) ? ROLE_SYSTEM : ROLE_USER, &turn, err);
    return rc ? rc : content_append_part(&turn->content, block, err);
}

static int read_message(void *conversation, json_t *message, struct trit_error *err)
{
    struct conversation *c = conversation;
    bool blocks = json_array_size(field_get(message, "content")) > 0;
    enum message_role role;
    int rc = message_role(message, &role, err);
    if (rc)
        return rc;
    if (blocks && role == ROLE_USER)
        return field_each(message, "content", read_user_block, &(struct user_message){c, c->count},
                          err);
    struct turn *turn;
    rc = role == ROLE_ASSISTANT ? conversation_extend(c, role, &turn, err)
                                : conversation_add(c, role, &turn, err);
    if (!rc && blocks && role == ROLE_ASSISTANT)
        return field_each(message, "content", read_assistant_block, turn, err);
    return rc ? rc : content_append(&turn->content, message, "content", err);
}

static int read_conversation(struct conversation *c, struct exchange *x, struct trit_error *err)
{
    struct turn *system;
    int rc = conversation_add(c, ROLE_SYSTEM, &system, err);
    if (!rc)
        rc = content_append(&system->content, x->body, "system", err);
    if (!rc)
        rc = field_each_required(x->body, "messages", read_message, c, err);
    return rc;
}

/* Anthropic's own tools, such as web search, come with a type and no schema, and are left out. */
static int read_tool(void *request, json_t *tool, struct trit_error *err)
{
    if (field_get(tool, "type") && !field_is(tool, "type", "custom") &&
        !field_get(tool, "input_schema"))
        return 0;
    const char *name;
    int rc = field_name(tool, "name", &name, err);
    return rc ? rc : request_add_tool(request, name, tool, "input_schema", err);
}

static int parse(struct exchange *x, struct trit_error *err)
{
    int rc = read_conversation(&x->request.chat.conversation, x, err);
    if (!rc)
        rc = request_expect_one_choice(&x->request, err);
    if (!rc)
        rc = field_each(x->body, "tools", read_tool, &x->request, err);
    return rc ? rc : request_parse_chat_fields(&x->request, x->body, err);
}

/* The reply */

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
                                 : json_text(f->message, strlen(f->message));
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

static const char *stop_reason(enum ending ending)
{
    switch (ending) {
    case ENDED_NOT_YET:
        return NULL;
    case ENDED_BY_MODEL:
        return "end_turn";
    case ENDED_WITH_CALLS:
        return "tool_use";
    case ENDED_BY_STOP_STRING:
        return "stop_sequence";
    default:
        return "max_tokens";
    }
}

static json_t *ending_json(const struct reply_choice *o)
{
    json_t *ending = json_pack("{ss? ss?}", "stop_reason", stop_reason(o->ending), "stop_sequence",
                               o->ending == ENDED_BY_STOP_STRING ? o->stop_string : NULL);
    return with_stop_cause(ending, o->ending);
}

static json_t *message_json(const struct exchange *x, json_t *content)
{
    json_t *message =
        json_pack("{ss ss ss ss so so}", "id", x->id, "type", "message", "role", "assistant",
                  "model", x->model, "content", content, "usage", usage_json(&x->tally));
    if (!json_object_update_new(message, ending_json(&x->choices[0])))
        return message;
    json_decref(message);
    return NULL;
}

static json_t *thinking_block(const struct bytes *text, const char *signature)
{
    return json_pack("{ss so ss}", "type", "thinking", "thinking",
                     json_text(text->data, text->size), "signature", signature);
}

static json_t *text_block(const struct bytes *text)
{
    return json_pack("{ss so}", "type", "text", "text", json_text(text->data, text->size));
}

static json_t *call_block(const struct made_call *call)
{
    return json_pack("{ss ss so so}", "type", "tool_use", "id", call->id, "name",
                     json_text(call->name.data, call->name.size), "input",
                     arguments_parse(bytes_span(&call->arguments)));
}

/* A call that was cut off is left out: any `input` would make it look whole. */
static json_t *whole(struct exchange *x)
{
    const struct reply_choice *o = &x->choices[0];
    json_t *content = json_array();
    if (o->reasoning.size)
        content = json_push(content, thinking_block(&o->reasoning, SIGNATURE));
    if (o->text.size)
        content = json_push(content, text_block(&o->text));
    for (size_t i = 0; i < o->n_calls; i++)
        if (o->calls[i].complete)
            content = json_push(content, call_block(&o->calls[i]));
    return json_put(message_json(x, content), "timings", exchange_timings(x));
}

/* The stream */

static void send_event(struct exchange *x, const char *type, json_t *fields)
{
    exchange_send(x, type, json_put(fields, "type", json_string(type)));
}

static void send_delta(struct exchange *x, const char *type, const char *key, struct span text)
{
    const struct messages_stream *s = x->state;
    send_event(x, "content_block_delta",
               json_pack("{si s{ss so}}", "index", s->index, "delta", "type", type, key,
                         json_text(text.data, text.size)));
}

static void close_block(struct exchange *x)
{
    struct messages_stream *s = x->state;
    if (s->open == BLOCK_THINKING)
        send_delta(x, "signature_delta", "signature", span_of(SIGNATURE));
    if (s->open != BLOCK_NONE)
        send_event(x, "content_block_stop", json_pack("{si}", "index", s->index++));
    s->open = BLOCK_NONE;
}

static void enter_block(struct exchange *x, enum block kind, const struct event *e)
{
    struct messages_stream *s = x->state;
    if (s->open == kind && kind != BLOCK_CALL)
        return;
    close_block(x);
    const struct bytes empty = {0};
    json_t *block = kind == BLOCK_THINKING ? thinking_block(&empty, "")
                    : kind == BLOCK_TEXT   ? text_block(&empty)
                                           : call_block(&x->choices[0].calls[e->call]);
    send_event(x, "content_block_start",
               json_pack("{si so}", "index", s->index, "content_block", block));
    s->open = kind;
}

/* Clients run a call when its block stops, so that of a call that was cut off never does. */
static void send_end(struct exchange *x)
{
    const struct messages_stream *s = x->state;
    if (s->open != BLOCK_CALL)
        close_block(x);
    send_event(x, "message_delta",
               json_pack("{so so so}", "delta", ending_json(&x->choices[0]), "usage",
                         usage_json(&x->tally), "timings", exchange_timings(x)));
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
        close_block(x);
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
    .parse = parse,
    .stream = stream,
    .whole = whole,
    .error = error_json,
    .count = count,
};
