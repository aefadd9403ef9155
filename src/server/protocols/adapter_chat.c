/* OpenAI's Chat Completions, with llama-server's additions. */
#include "server/protocols/adapter.h"
#include "server/protocols/chat_fields.h"
#include "server/protocols/conversation.h"

struct chat_stream {
    bool usage_apart;   /* stream_options.include_usage */
    json_t *last_chunk; /* held back until it can carry the final usage */
};

/* The request */

static int read_call(void *turn, json_t *call, struct trit_error *err)
{
    const json_t *nested = field_get(call, "function"), *function = nested ? nested : call;
    const char *id = NULL, *name = NULL;
    int rc = field_string(call, "id", &id, err);
    if (!rc)
        rc = error_within(field_name(function, "name", &name, err), "function", err);
    return rc ? rc : turn_add_call(turn, id, name, field_get(function, "arguments"), err);
}

/* Some clients send thinking blocks among the parts, as in Messages. */
static int read_assistant_content(struct turn *turn, const json_t *message, struct trit_error *err)
{
    const json_t *parts = field_get(message, "content");
    if (!json_is_object(json_array_get(parts, 0)))
        return content_append(&turn->content, message, "content", err);
    int rc = 0;
    for (size_t i = 0; !rc && i < json_array_size(parts); i++) {
        json_t *part = json_array_get(parts, i);
        bool thought = field_is(part, "type", "thinking") || field_is(part, "type", "reasoning");
        rc = content_append_part(thought ? &turn->reasoning : &turn->content, part, err);
        rc = error_within_item(rc, "content", i, err);
    }
    return rc;
}

static int read_assistant(struct turn *turn, const json_t *message, struct trit_error *err)
{
    static const char *const keys[] = {"reasoning_content", "reasoning", "reasoning_text"};
    int rc = read_assistant_content(turn, message, err);
    for (size_t i = 0; !rc && !turn->reasoning.text.size && i < COUNT_OF(keys); i++)
        if (json_is_string(json_object_get(message, keys[i])))
            rc = content_append(&turn->reasoning, message, keys[i], err);
    return rc ? rc : field_each(message, "tool_calls", read_call, turn, err);
}

static int read_message(void *conversation, json_t *message, struct trit_error *err)
{
    enum message_role role;
    struct turn *turn;
    int rc = message_role(message, &role, err);
    if (!rc)
        rc = conversation_add(conversation, role, &turn, err);
    if (rc)
        return rc;
    if (role == ROLE_ASSISTANT)
        return read_assistant(turn, message, err);
    if (role == ROLE_TOOL)
        rc = field_string(message, "tool_call_id", &turn->call_id, err);
    return rc ? rc : content_append(&turn->content, message, "content", err);
}

/* Tools of other types run at OpenAI, and are left out. */
static int read_tool(void *request, json_t *tool, struct trit_error *err)
{
    const json_t *function = field_get(tool, "function");
    if (field_is(tool, "type", "custom"))
        return fail(err, TRIT_E_ARGUMENT, "type: custom tools need /v1/responses");
    if (field_get(tool, "type") && !field_is(tool, "type", "function"))
        return 0;
    const char *name;
    int rc = field_name(function, "name", &name, err);
    if (!rc)
        rc = request_add_tool(request, name, function, "parameters", err);
    return error_within(rc, "function", err);
}

static int parse(struct exchange *x, struct trit_error *err)
{
    struct chat_stream *s = x->state;
    s->usage_apart = json_is_true(field_get(field_get(x->body, "stream_options"), "include_usage"));
    if (json_array_size(field_get(x->body, "functions")))
        return fail(err, TRIT_E_ARGUMENT, "functions: is no longer supported; send them as tools");

    int rc =
        field_each_required(x->body, "messages", read_message, &x->request.chat.conversation, err);
    if (!rc)
        rc = field_each(x->body, "tools", read_tool, &x->request, err);
    return rc ? rc : request_parse_chat_fields(&x->request, x->body, err);
}

/* The reply */

static json_t *envelope(const struct exchange *x, const char *object, json_t *choices)
{
    return json_pack("{ss ss sI ss so}", "id", x->id, "object", object, "created",
                     (json_int_t)x->created, "model", x->model, "choices", choices);
}

static json_t *with_totals(const struct exchange *x, json_t *reply)
{
    return json_put(json_put(reply, "usage", exchange_openai_usage(x)), "timings",
                    exchange_timings(x));
}

static json_t *logprobs_json(const struct exchange *x, const struct scored_token *tokens,
                             size_t count)
{
    if (!x->request.chat.logprobs || !count)
        return json_null();
    return json_pack("{so sn}", "content", openai_logprobs(tokens, count), "refusal");
}

static json_t *with_ending(json_t *choice, enum ending ending)
{
    choice = json_put(choice, "finish_reason", json_string(openai_finish_reason(ending)));
    return with_stop_cause(choice, ending);
}

static json_t *call_json(const struct made_call *call)
{
    return json_pack("{ss ss s{so so}}", "id", call->id, "type", "function", "function", "name",
                     json_text(call->name.data, call->name.size), "arguments",
                     json_text(call->arguments.data, call->arguments.size));
}

static json_t *message_json(const struct reply_choice *o)
{
    json_t *content =
        o->n_calls && !o->text.size ? json_null() : json_text(o->text.data, o->text.size);
    json_t *message = json_pack("{ss so}", "role", "assistant", "content", content);
    if (o->reasoning.size)
        message =
            json_put(message, "reasoning_content", json_text(o->reasoning.data, o->reasoning.size));
    if (!o->n_calls)
        return message;
    json_t *calls = json_array();
    for (size_t i = 0; i < o->n_calls; i++)
        calls = json_push(calls, call_json(&o->calls[i]));
    return json_put(message, "tool_calls", calls);
}

static json_t *whole(struct exchange *x)
{
    json_t *choices = json_array();
    for (size_t i = 0; i < x->request.chat.n; i++) {
        const struct reply_choice *o = &x->choices[i];
        json_t *choice = json_pack("{si so so}", "index", (int)i, "message", message_json(o),
                                   "logprobs", logprobs_json(x, o->tokens, o->n_tokens));
        choices = json_push(choices, with_ending(choice, o->ending));
    }
    return with_totals(x, envelope(x, "chat.completion", choices));
}

/* The stream */

static json_t *chunk(const struct exchange *x, const struct event *e, json_t *delta)
{
    json_t *choice = json_pack("{si so so sn}", "index", (int)e->choice, "delta", delta, "logprobs",
                               logprobs_json(x, e->tokens, e->n_tokens), "finish_reason");
    if (e->kind == EVENT_FINISH)
        choice = with_ending(choice, x->choices[e->choice].ending);
    json_t *all = envelope(x, "chat.completion.chunk", json_pack("[o]", choice));
    if (e->kind == EVENT_PROGRESS)
        all = json_put(all, "prompt_progress", exchange_progress(x, e));
    return x->request.timings_per_token ? json_put(all, "timings", exchange_timings(x)) : all;
}

static void send_delta(struct exchange *x, const struct event *e, json_t *delta)
{
    exchange_send(x, NULL, chunk(x, e, delta));
}

static void send_call(struct exchange *x, const struct event *e, json_t *call)
{
    call = json_put(call, "index", json_integer((json_int_t)e->call));
    send_delta(x, e, json_pack("{s[o]}", "tool_calls", call));
}

static void send_start(struct exchange *x)
{
    for (size_t i = 0; i < x->request.chat.n; i++)
        send_delta(x, &(struct event){.kind = EVENT_START, .choice = i},
                   json_pack("{ss sn}", "role", "assistant", "content"));
}

/* Only a client that asked for it can be trusted with a chunk that has no choice. */
static void send_finish(struct exchange *x, const struct event *e)
{
    struct chat_stream *s = x->state;
    if (s->usage_apart || e->choice + 1 < x->request.chat.n)
        send_delta(x, e, json_object());
    else
        s->last_chunk = chunk(x, e, json_object());
}

static void send_end(struct exchange *x)
{
    struct chat_stream *s = x->state;
    json_t *last = s->usage_apart ? envelope(x, "chat.completion.chunk", json_array())
                                  : json_incref(s->last_chunk);
    exchange_send(x, NULL, with_totals(x, last));
    exchange_send_raw(x, "data: [DONE]\n\n");
}

static void stream(struct exchange *x, const struct event *e)
{
    const struct span text = e->text;
    switch (e->kind) {
    case EVENT_START:
        send_start(x);
        break;
    case EVENT_HEARTBEAT:
        exchange_send_raw(x, ": ping\n\n");
        break;
    case EVENT_PROGRESS:
        send_delta(x, e, json_object());
        break;
    case EVENT_REASONING:
        send_delta(x, e, json_pack("{so}", "reasoning_content", json_text(text.data, text.size)));
        break;
    case EVENT_TEXT:
        send_delta(x, e, json_pack("{so}", "content", json_text(text.data, text.size)));
        break;
    case EVENT_CALL_START:
        send_call(x, e, call_json(&x->choices[e->choice].calls[e->call]));
        break;
    case EVENT_CALL_ARGUMENTS:
        send_call(x, e,
                  json_pack("{s{so}}", "function", "arguments", json_text(text.data, text.size)));
        break;
    case EVENT_CALL_END:
        break;
    case EVENT_FINISH:
        send_finish(x, e);
        break;
    case EVENT_END:
        send_end(x);
        break;
    case EVENT_ERROR:
        exchange_send(x, NULL, openai_error(e->failure));
        break;
    }
}

static void release(struct exchange *x)
{
    struct chat_stream *s = x->state;
    json_decref(s->last_chunk);
}

const struct adapter adapter_chat = {
    .id_prefix = "chatcmpl-",
    .call_prefix = "call_",
    .state_size = sizeof(struct chat_stream),
    .parse = parse,
    .stream = stream,
    .whole = whole,
    .error = openai_error,
    .count = openai_input_tokens,
    .release = release,
};
