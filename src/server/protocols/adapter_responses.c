/* The replies of OpenAI's Responses protocol. responses_input.c reads its requests. */
#include <string.h>

#include "server/protocols/adapter.h"
#include "server/protocols/chat_fields.h"
#include "server/protocols/conversation.h"
#include "server/protocols/responses_input.h"

enum item_kind { ITEM_NONE, ITEM_REASONING, ITEM_MESSAGE, ITEM_CALL };

/* An output item: a call, or the reasoning or text from `start` to the end so far. */
struct item {
    enum item_kind kind;
    char id[ID_SIZE];
    size_t call, start, first_token;
};

struct responses_state {
    json_t *origins; /* see responses_read() */
    json_t *output;  /* the items that have ended */
    struct item open;
    json_int_t sequence;
};

static int parse(struct exchange *x, struct trit_error *err)
{
    struct responses_state *s = x->state;
    s->origins = json_object();
    s->output = json_array();
    return s->origins && s->output ? responses_read(&x->request, x->body, s->origins, err)
                                   : fail_nomem(err);
}

static void release(struct exchange *x)
{
    struct responses_state *s = x->state;
    json_decref(s->origins);
    json_decref(s->output);
}

/* Items */

static struct item new_item(enum item_kind kind, size_t call)
{
    struct item item = {.kind = kind, .call = call};
    make_id(item.id, kind == ITEM_REASONING ? "rs_" : kind == ITEM_MESSAGE ? "msg_" : "fc_");
    return item;
}

static json_t *item_text(const struct exchange *x, const struct item *item)
{
    const struct reply_choice *o = &x->choices[0];
    const struct bytes *text = item->kind == ITEM_REASONING ? &o->reasoning : &o->text;
    return json_text(text->size ? text->data + item->start : NULL, text->size - item->start);
}

static json_t *item_logprobs(const struct exchange *x, const struct item *item)
{
    const struct reply_choice *o = &x->choices[0];
    size_t count = x->request.chat.logprobs ? o->n_tokens - item->first_token : 0;
    return openai_logprobs(count ? o->tokens + item->first_token : NULL, count);
}

/* A part that is not `whole` is as it was before any text. */
static json_t *part_json(const struct exchange *x, const struct item *item, bool whole)
{
    json_t *text = whole ? item_text(x, item) : json_string("");
    if (item->kind == ITEM_REASONING)
        return json_pack("{ss so}", "type", "reasoning_text", "text", text);
    return json_pack("{ss so s[] so}", "type", "output_text", "text", text, "annotations",
                     "logprobs", whole ? item_logprobs(x, item) : json_array());
}

/* NULL for a tool that the model made up. */
static const json_t *origin_of(const struct exchange *x, const struct made_call *call)
{
    const struct responses_state *s = x->state;
    return json_object_getn(s->origins, call->name.data, call->name.size);
}

static bool is_custom(const struct exchange *x, const struct made_call *call)
{
    return json_is_true(json_object_get(origin_of(x, call), "custom"));
}

/* The one string that the model passed, under whatever name; failing that, all that it wrote. */
static json_t *custom_input(const struct made_call *call)
{
    if (!call->complete)
        return json_string("");
    json_t *arguments = arguments_parse(bytes_span(&call->arguments));
    if (!arguments)
        return NULL;
    json_t *input = json_object_size(arguments) == 1
                        ? json_object_iter_value(json_object_iter(arguments))
                        : json_object_get(arguments, CUSTOM_TOOL_INPUT);
    input = json_is_string(input) ? json_incref(input)
                                  : json_text(call->arguments.data, call->arguments.size);
    json_decref(arguments);
    return input;
}

static json_t *call_json(const struct exchange *x, const struct made_call *call)
{
    const json_t *origin = origin_of(x, call);
    bool custom = is_custom(x, call);
    json_t *name = origin ? json_incref(json_object_get(origin, "name"))
                          : json_text(call->name.data, call->name.size);
    return json_pack("{ss ss so sO* so}", "type", custom ? "custom_tool_call" : "function_call",
                     "call_id", call->id, "name", name, "namespace",
                     json_object_get(origin, "namespace"), custom ? "input" : "arguments",
                     custom ? custom_input(call)
                            : json_text(call->arguments.data, call->arguments.size));
}

/* `status` is NULL for an item that is just starting. */
static json_t *item_json(const struct exchange *x, const struct item *item, const char *status)
{
    json_t *json;
    if (item->kind == ITEM_CALL) {
        json = call_json(x, &x->choices[0].calls[item->call]);
    } else {
        json_t *content = status ? json_pack("[o]", part_json(x, item, true)) : json_array();
        json = item->kind == ITEM_REASONING
                   ? json_pack("{ss s[] so}", "type", "reasoning", "summary", "content", content)
                   : json_pack("{ss ss so}", "type", "message", "role", "assistant", "content",
                               content);
    }
    json = json_put(json, "id", json_string(item->id));
    return json_put(json, "status", json_string(status ? status : "in_progress"));
}

static const char *status_word(bool complete)
{
    return complete ? "completed" : "incomplete";
}

static bool is_complete(const struct reply_choice *o)
{
    return strcmp(openai_finish_reason(o->ending), "length") != 0;
}

/* The response */

static json_t *usage_json(const struct reply_tally *t)
{
    size_t total = t->prompt_tokens + t->output_tokens;
    return json_pack("{sI s{sI si} sI s{sI} sI}", "input_tokens", (json_int_t)t->prompt_tokens,
                     "input_tokens_details", "cached_tokens", (json_int_t)t->cached_tokens,
                     "cache_write_tokens", 0, "output_tokens", (json_int_t)t->output_tokens,
                     "output_tokens_details", "reasoning_tokens", (json_int_t)t->reasoning_tokens,
                     "total_tokens", (json_int_t)total);
}

static json_t *echo(const struct exchange *x, const char *key, json_t *fallback)
{
    json_t *given = field_get(x->body, key);
    if (given)
        json_decref(fallback);
    return given ? json_incref(given) : fallback;
}

static json_t *response_json(const struct exchange *x, const char *status, json_t *output)
{
    return json_pack(
        "{ss ss sI ss ss so sn sn sn sb sb so so so}", "id", x->id, "object", "response",
        "created_at", (json_int_t)x->created, "status", status, "model", x->model, "output", output,
        "error", "incomplete_details", "usage", "store", false, "parallel_tool_calls",
        !x->request.chat.single_call, "tool_choice", echo(x, "tool_choice", json_string("auto")),
        "tools", echo(x, "tools", json_array()), "metadata", echo(x, "metadata", json_object()));
}

static json_t *final_response(const struct exchange *x, json_t *output)
{
    const struct reply_choice *o = &x->choices[0];
    json_t *response = response_json(x, status_word(is_complete(o)), output);
    if (!is_complete(o))
        response = json_put(response, "incomplete_details",
                            json_pack("{ss}", "reason", "max_output_tokens"));
    response = json_put(with_stop_cause(response, o->ending), "usage", usage_json(&x->tally));
    return json_put(response, "timings", exchange_timings(x));
}

static json_t *add_item(const struct exchange *x, json_t *output, struct item item, bool complete)
{
    return json_push(output, item_json(x, &item, status_word(complete)));
}

static json_t *whole(struct exchange *x)
{
    const struct reply_choice *o = &x->choices[0];
    bool text_ended = is_complete(o) || o->n_calls;
    json_t *output = json_array();
    if (o->reasoning.size)
        output = add_item(x, output, new_item(ITEM_REASONING, 0), text_ended || o->text.size);
    if (o->text.size)
        output = add_item(x, output, new_item(ITEM_MESSAGE, 0), text_ended);
    for (size_t i = 0; i < o->n_calls; i++)
        output = add_item(x, output, new_item(ITEM_CALL, i), o->calls[i].complete);
    return final_response(x, output);
}

/* The stream */

static void send_event(struct exchange *x, const char *type, json_t *fields)
{
    struct responses_state *s = x->state;
    fields = json_put(fields, "type", json_string(type));
    exchange_send(x, type, json_put(fields, "sequence_number", json_integer(s->sequence++)));
}

static void send_response(struct exchange *x, const char *type, json_t *response)
{
    send_event(x, type, json_pack("{so}", "response", response));
}

static void send_item(struct exchange *x, const char *type, json_t *item)
{
    const struct responses_state *s = x->state;
    send_event(
        x, type,
        json_pack("{sI so}", "output_index", (json_int_t)json_array_size(s->output), "item", item));
}

/* The fields of an event about a piece of the open item. */
static json_t *piece(const struct exchange *x, const char *key, json_t *value)
{
    const struct responses_state *s = x->state;
    json_t *fields = json_pack("{ss sI so}", "item_id", s->open.id, "output_index",
                               (json_int_t)json_array_size(s->output), key, value);
    return s->open.kind == ITEM_CALL ? fields : json_put(fields, "content_index", json_integer(0));
}

static void send_call_done(struct exchange *x, const struct made_call *call)
{
    if (is_custom(x, call)) {
        send_event(x, "response.custom_tool_call_input.delta",
                   piece(x, "delta", custom_input(call)));
        send_event(x, "response.custom_tool_call_input.done",
                   piece(x, "input", custom_input(call)));
    } else {
        send_event(x, "response.function_call_arguments.done",
                   piece(x, "arguments", json_text(call->arguments.data, call->arguments.size)));
    }
}

static void send_text_done(struct exchange *x, const struct item *item)
{
    json_t *fields = piece(x, "text", item_text(x, item));
    if (item->kind == ITEM_REASONING)
        send_event(x, "response.reasoning_text.done", fields);
    else
        send_event(x, "response.output_text.done",
                   json_put(fields, "logprobs", item_logprobs(x, item)));
    send_event(x, "response.content_part.done", piece(x, "part", part_json(x, item, true)));
}

/* Codex runs every call that is announced as done, so one that was cut off never is. */
static void close_item(struct exchange *x, bool complete)
{
    struct responses_state *s = x->state;
    if (s->open.kind == ITEM_NONE)
        return;
    const struct made_call *calls = x->choices[0].calls;
    bool is_call = s->open.kind == ITEM_CALL;
    if (is_call)
        complete = calls[s->open.call].complete;
    json_t *item = item_json(x, &s->open, status_word(complete));
    if (!is_call)
        send_text_done(x, &s->open);
    else if (complete)
        send_call_done(x, &calls[s->open.call]);
    if (!is_call || complete)
        send_item(x, "response.output_item.done", json_incref(item));
    s->output = json_push(s->output, item);
    s->open.kind = ITEM_NONE;
}

static void enter_item(struct exchange *x, enum item_kind kind, const struct event *e)
{
    struct responses_state *s = x->state;
    const struct reply_choice *o = &x->choices[0];
    if (s->open.kind == kind && kind != ITEM_CALL)
        return;
    close_item(x, true);
    s->open = new_item(kind, e->call);
    send_item(x, "response.output_item.added", item_json(x, &s->open, NULL));
    if (kind == ITEM_CALL)
        return;
    s->open.start = (kind == ITEM_REASONING ? o->reasoning.size : o->text.size) - e->text.size;
    s->open.first_token = o->n_reported - e->n_tokens;
    send_event(x, "response.content_part.added", piece(x, "part", part_json(x, &s->open, false)));
}

static void send_delta(struct exchange *x, const char *type, const struct event *e)
{
    json_t *fields = piece(x, "delta", json_text(e->text.data, e->text.size));
    if (e->kind == EVENT_TEXT)
        fields = json_put(fields, "logprobs",
                          openai_logprobs(e->tokens, x->request.chat.logprobs ? e->n_tokens : 0));
    send_event(x, type, fields);
}

static void send_progress(struct exchange *x, const char *type, const struct event *e)
{
    const struct responses_state *s = x->state;
    json_t *fields =
        json_pack("{so}", "response", response_json(x, "in_progress", json_incref(s->output)));
    if (e->kind == EVENT_PROGRESS)
        fields = json_put(fields, "prompt_progress", exchange_progress(x, e));
    send_event(x, type, fields);
}

/* Codex compacts on the first of these codes, gives up on the second, and retries on any other. */
static void send_failure(struct exchange *x, const struct failure *failure)
{
    const struct responses_state *s = x->state;
    const char *code = failure->context        ? "context_length_exceeded"
                       : failure->status < 500 ? "invalid_prompt"
                                               : "server_error";
    json_t *body = openai_error(failure);
    json_t *error =
        json_put(json_incref(json_object_get(body, "error")), "code", json_string(code));
    json_decref(body);
    send_response(x, "response.failed",
                  json_put(response_json(x, "failed", json_incref(s->output)), "error", error));
}

static void stream(struct exchange *x, const struct event *e)
{
    const struct responses_state *s = x->state;
    const struct reply_choice *o = &x->choices[0];
    switch (e->kind) {
    case EVENT_START:
        send_progress(x, "response.created", e);
        send_progress(x, "response.in_progress", e);
        break;
    case EVENT_HEARTBEAT: /* Codex times events, and does not see comments */
    case EVENT_PROGRESS:
        send_progress(x, "response.in_progress", e);
        break;
    case EVENT_REASONING:
        enter_item(x, ITEM_REASONING, e);
        send_delta(x, "response.reasoning_text.delta", e);
        break;
    case EVENT_TEXT:
        enter_item(x, ITEM_MESSAGE, e);
        send_delta(x, "response.output_text.delta", e);
        break;
    case EVENT_CALL_START:
        enter_item(x, ITEM_CALL, e);
        break;
    case EVENT_CALL_ARGUMENTS:
        if (!is_custom(x, &o->calls[e->call]))
            send_delta(x, "response.function_call_arguments.delta", e);
        break;
    case EVENT_CALL_END:
    case EVENT_FINISH:
        close_item(x, is_complete(o));
        break;
    case EVENT_END:
        send_response(x, is_complete(o) ? "response.completed" : "response.incomplete",
                      final_response(x, json_incref(s->output)));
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
    .parse = parse,
    .stream = stream,
    .whole = whole,
    .error = openai_error,
    .count = openai_input_tokens,
    .release = release,
};
