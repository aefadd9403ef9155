/* The events of a streamed reply in OpenAI's Responses protocol. */
#include "server/protocols/adapter.h"
#include "server/protocols/responses_output.h"

static void open_event(struct exchange *x, const char *type)
{
    struct responses_state *s = x->state;
    bytes_printf(&x->out,
                 "event: response.%s\ndata: {\"type\":\"response.%s\",\"sequence_number\":%zu",
                 type, type, s->sequence++);
}

static void close_event(struct exchange *x)
{
    bytes_puts(&x->out, "}\n\n");
}

static void send_response(struct exchange *x, const char *type, json_t *response)
{
    open_event(x, type);
    member_write(&x->out, "response", response);
    close_event(x);
}

/* Items. Until the last of its events, the open item is not yet in the output. */

static void send_item(struct exchange *x, const char *type, size_t index, json_t *item)
{
    open_event(x, type);
    bytes_printf(&x->out, ",\"output_index\":%zu", index);
    member_write(&x->out, "item", item);
    close_event(x);
}

/* Opens an event about a piece of the open item. `list` is "content", "summary" or NULL. */
static void open_piece(struct exchange *x, const char *type, const char *list)
{
    const struct responses_state *s = x->state;
    open_event(x, type);
    bytes_printf(&x->out, ",\"item_id\":\"%s\",\"output_index\":%zu", s->open.id,
                 json_array_size(s->output));
    if (list)
        bytes_printf(&x->out, ",\"%s_index\":0", list);
}

static void send_piece(struct exchange *x, const char *type, const char *list, const char *key,
                       json_t *value)
{
    open_piece(x, type, list);
    member_write(&x->out, key, value);
    close_event(x);
}

static void send_delta(struct exchange *x, const char *type, const char *list,
                       const struct event *e)
{
    open_piece(x, type, list);
    bytes_puts(&x->out, ",\"delta\":");
    json_print_string(&x->out, e->text);
    if (e->kind == EVENT_TEXT && x->request.chat.logprobs)
        member_write(&x->out, "logprobs", openai_logprobs(e->tokens, e->n_tokens));
    else if (e->kind == EVENT_TEXT)
        bytes_puts(&x->out, ",\"logprobs\":[]");
    close_event(x);
}

/* Text goes into one part of a list, and a thought may go into two. */
struct part_events {
    const char *type, *list, *added, *delta, *text_done, *done;
};

static const struct part_events ANSWER = {
    "output_text",       "content",          "content_part.added",
    "output_text.delta", "output_text.done", "content_part.done",
};

static const struct part_events THOUGHT[] = {
    {"reasoning_text", "content", "content_part.added", "reasoning_text.delta",
     "reasoning_text.done", "content_part.done"},
    {"summary_text", "summary", "reasoning_summary_part.added", "reasoning_summary_text.delta",
     "reasoning_summary_text.done", "reasoning_summary_part.done"},
};

/* Gives the parts of the open item, and their number. */
static size_t open_parts(const struct responses_state *s, const struct part_events **out)
{
    *out = s->open.kind == ITEM_MESSAGE ? &ANSWER : THOUGHT;
    return s->open.kind == ITEM_REASONING ? 1 + (size_t)s->summarises
                                          : s->open.kind == ITEM_MESSAGE;
}

static void send_part_done(struct exchange *x, const struct part_events *p)
{
    const struct responses_state *s = x->state;
    json_t *part = item_part(x, &s->open, p->type, true);
    open_piece(x, p->text_done, p->list);
    member_write(&x->out, "text", json_incref(json_object_get(part, "text")));
    if (s->open.kind == ITEM_MESSAGE)
        member_write(&x->out, "logprobs", json_incref(json_object_get(part, "logprobs")));
    close_event(x);
    send_piece(x, p->done, p->list, "part", part);
}

static void send_call_done(struct exchange *x)
{
    const struct responses_state *s = x->state;
    json_t *item = item_json(x, &s->open, "completed"), *input = json_object_get(item, "input");
    if (s->open.kind == ITEM_FUNCTION_CALL) {
        send_piece(x, "function_call_arguments.done", NULL, "arguments",
                   json_incref(json_object_get(item, "arguments")));
    } else if (s->open.kind == ITEM_CUSTOM_CALL) {
        send_piece(x, "custom_tool_call_input.delta", NULL, "delta", json_incref(input));
        send_piece(x, "custom_tool_call_input.done", NULL, "input", json_incref(input));
    }
    json_decref(item);
}

/* Codex runs every call that is announced as done, so one that was cut off never is. */
static void close_item(struct exchange *x, bool complete)
{
    struct responses_state *s = x->state;
    if (s->open.kind == ITEM_NONE)
        return;
    const struct part_events *parts;
    size_t n_parts = open_parts(s, &parts), index = json_array_size(s->output);
    for (size_t i = 0; i < n_parts; i++)
        send_part_done(x, &parts[i]);
    if (!n_parts)
        complete = x->choices[0].calls[s->open.call].complete;
    if (!n_parts && complete)
        send_call_done(x);
    json_t *item = item_finish(x, &s->open, complete);
    if (n_parts || complete)
        send_item(x, "output_item.done", index, item);
    else
        json_decref(item);
    s->open.kind = ITEM_NONE;
}

static void open_item(struct exchange *x, struct output_item item)
{
    struct responses_state *s = x->state;
    s->open = item;
    send_item(x, "output_item.added", json_array_size(s->output), item_json(x, &item, NULL));
    const struct part_events *parts;
    for (size_t i = 0; i < open_parts(s, &parts); i++)
        send_piece(x, parts[i].added, parts[i].list, "part",
                   item_part(x, &item, parts[i].type, false));
}

static void stream_text(struct exchange *x, enum item_kind kind, const struct event *e)
{
    const struct responses_state *s = x->state;
    const struct reply_choice *o = &x->choices[0];
    if (s->open.kind != kind) {
        close_item(x, true);
        struct output_item item = item_new(kind);
        item.start = (kind == ITEM_REASONING ? o->reasoning.size : o->text.size) - e->text.size;
        item.first_token = o->n_reported - e->n_tokens;
        open_item(x, item);
    }
    const struct part_events *parts;
    for (size_t i = 0; i < open_parts(s, &parts); i++)
        send_delta(x, parts[i].delta, parts[i].list, e);
}

/* Only a function's arguments are streamed. Any other call is announced once it is whole, for its
 * item could not show that it was cut off. */
static void stream_call(struct exchange *x, const struct event *e)
{
    const struct responses_state *s = x->state;
    if (e->kind == EVENT_CALL_ARGUMENTS) {
        if (s->open.kind == ITEM_FUNCTION_CALL)
            send_delta(x, "function_call_arguments.delta", NULL, e);
        return;
    }
    close_item(x, true);
    struct output_item item = item_for_call(x, e->call);
    if (e->kind == (item.kind == ITEM_FUNCTION_CALL ? EVENT_CALL_START : EVENT_CALL_END))
        open_item(x, item);
    if (e->kind == EVENT_CALL_END)
        close_item(x, true);
}

/* The response */

static void send_progress(struct exchange *x, const struct event *e)
{
    open_event(x, "in_progress");
    member_write(&x->out, "response", response_json(x, "in_progress"));
    if (e->kind == EVENT_PROGRESS)
        member_write(&x->out, "prompt_progress", exchange_progress(x, e));
    close_event(x);
}

/* The official client raises an exception for this event, by its `error`, and not for the next. */
static void send_error(struct exchange *x, json_t *error)
{
    static const char *const members[] = {"code", "message", "param"};
    struct responses_state *s = x->state;
    bytes_printf(&x->out, "event: error\ndata: {\"type\":\"error\",\"sequence_number\":%zu",
                 s->sequence++);
    for (size_t i = 0; i < COUNT_OF(members); i++)
        member_write(&x->out, members[i], json_incref(json_object_get(error, members[i])));
    member_write(&x->out, "error", json_incref(error));
    close_event(x);
}

/* Codex compacts on the first of these codes, gives up on the second, and retries on any other. */
static void send_failure(struct exchange *x, const struct failure *failure)
{
    const char *code = failure->context        ? "context_length_exceeded"
                       : failure->status < 500 ? "invalid_prompt"
                                               : "server_error";
    json_t *body = openai_error(failure);
    json_t *error =
        json_put(json_incref(json_object_get(body, "error")), "code", json_string(code));
    json_decref(body);
    send_error(x, error);
    send_response(x, "failed", json_put(response_json(x, "failed"), "error", error));
}

static void stream(struct exchange *x, const struct event *e)
{
    switch (e->kind) {
    case EVENT_START:
        send_response(x, "created", response_json(x, "in_progress"));
        send_progress(x, e);
        break;
    case EVENT_HEARTBEAT: /* Codex times events, and does not see comments */
    case EVENT_PROGRESS:
        send_progress(x, e);
        break;
    case EVENT_REASONING:
        stream_text(x, ITEM_REASONING, e);
        break;
    case EVENT_TEXT:
        stream_text(x, ITEM_MESSAGE, e);
        break;
    case EVENT_CALL_START:
    case EVENT_CALL_ARGUMENTS:
    case EVENT_CALL_END:
        stream_call(x, e);
        break;
    case EVENT_FINISH:
        close_item(x, response_is_complete(x));
        break;
    case EVENT_END:
        send_response(x, response_is_complete(x) ? "completed" : "incomplete", response_final(x));
        break;
    case EVENT_ERROR:
        send_failure(x, e->failure);
        break;
    }
}

const struct adapter adapter_responses = {
    .id_prefix = "resp_",
    .call_prefix = "call_",
    .state_size = sizeof(struct responses_state),
    .streams_overflow = true,
    .repeats_logprobs = true,
    .parse = responses_parse,
    .stream = stream,
    .whole = responses_whole,
    .error = openai_error,
    .count = openai_input_tokens,
    .release = responses_release,
};
