#include "server/protocols/responses_output.h"

#include <string.h>

#include "server/protocols/responses_input.h"
#include "server/protocols/responses_tools.h"

int responses_parse(struct exchange *x, struct trit_error *err)
{
    struct responses_state *s = x->state;
    s->origins = json_object();
    s->recalled = json_array();
    s->output = json_array();
    s->summarises = field_is_among(x->body, "reasoning.summary", "auto concise detailed") ||
                    field_get(x->body, "reasoning.generate_summary");
    s->stores = true;
    int rc = field_bool(x->body, "store", &s->stores, err);
    s->stores &= !x->request.chat.no_cache;
    if (!rc && !(s->origins && s->recalled && s->output))
        return fail_nomem(err);
    return rc ? rc : responses_read(x, s->origins, s->recalled, err);
}

void responses_release(struct exchange *x)
{
    struct responses_state *s = x->state;
    json_decref(s->origins);
    json_decref(s->recalled);
    json_decref(s->output);
}

/* Items */

struct output_item item_new(enum item_kind kind)
{
    struct output_item item = {.kind = kind};
    make_id(item.id, kind == ITEM_REASONING ? REASONING_ID
                     : kind == ITEM_MESSAGE ? MESSAGE_ID
                                            : CALL_ID);
    return item;
}

/* This gives NULL for a tool that the model made up. */
static const json_t *origin_of(const struct exchange *x, const struct made_call *call)
{
    const struct responses_state *s = x->state;
    return json_object_getn(s->origins, call->name.data, call->name.size);
}

struct output_item item_for_call(const struct exchange *x, size_t call)
{
    const json_t *origin = origin_of(x, &x->choices[0].calls[call]);
    struct output_item item =
        item_new(field_is(origin, "type", "custom")      ? ITEM_CUSTOM_CALL
                 : field_is(origin, "type", TOOL_SEARCH) ? ITEM_SEARCH_CALL
                                                         : ITEM_FUNCTION_CALL);
    item.call = call;
    return item;
}

json_t *item_part(const struct exchange *x, const struct output_item *item, const char *type,
                  bool whole)
{
    const struct reply_choice *o = &x->choices[0];
    struct span all = bytes_span(item->kind == ITEM_REASONING ? &o->reasoning : &o->text);
    json_t *part = json_pack("{ss so}", "type", type, "text",
                             json_text(all.data + item->start, whole ? all.size - item->start : 0));
    if (item->kind == ITEM_REASONING)
        return part;
    size_t count = whole && x->request.chat.logprobs ? o->n_tokens - item->first_token : 0;
    return json_put(json_put(part, "annotations", json_array()), "logprobs",
                    openai_logprobs(count ? o->tokens + item->first_token : NULL, count));
}

static json_t *parts_json(const struct exchange *x, const struct output_item *item,
                          const char *type, bool present)
{
    return present ? json_pack("[o]", item_part(x, item, type, true)) : json_array();
}

/* A custom tool's input is the one string that the model passed, under whatever name. Failing that,
 * it is all that the model wrote. */
static json_t *custom_input(const struct made_call *call)
{
    json_t *arguments;
    if (json_parse(bytes_span(&call->arguments), JSON_ALLOW_NUL, &arguments, NULL) == TRIT_E_NOMEM)
        return NULL;
    json_t *input = json_object_size(arguments) == 1
                        ? json_object_iter_value(json_object_iter(arguments))
                        : json_object_get(arguments, CUSTOM_TOOL_INPUT);
    input = json_is_string(input) ? json_incref(input)
                                  : json_text(call->arguments.data, call->arguments.size);
    json_decref(arguments);
    return input;
}

static json_t *call_json(const struct exchange *x, const struct output_item *item, bool starting)
{
    const struct made_call *call = &x->choices[0].calls[item->call];
    if (item->kind == ITEM_SEARCH_CALL)
        return json_pack("{ss ss ss so}", "type", "tool_search_call", "call_id", call->id,
                         "execution", "client", "arguments",
                         json_verbatim(bytes_span(&call->arguments)));
    const json_t *origin = origin_of(x, call);
    bool custom = item->kind == ITEM_CUSTOM_CALL;
    json_t *name = origin ? json_incref(json_object_get(origin, "name"))
                          : json_text(call->name.data, call->name.size);
    json_t *input = starting ? json_string("")
                    : custom ? custom_input(call)
                             : json_text(call->arguments.data, call->arguments.size);
    return json_pack("{ss ss so sO* so}", "type", custom ? "custom_tool_call" : "function_call",
                     "call_id", call->id, "name", name, "namespace",
                     json_object_get(origin, "namespace"), custom ? "input" : "arguments", input);
}

json_t *item_json(const struct exchange *x, const struct output_item *item, const char *status)
{
    const struct responses_state *s = x->state;
    json_t *json;
    if (item->kind == ITEM_REASONING)
        json = json_pack("{ss so so}", "type", "reasoning", "summary",
                         parts_json(x, item, "summary_text", status && s->summarises), "content",
                         parts_json(x, item, "reasoning_text", status));
    else if (item->kind == ITEM_MESSAGE)
        json = json_pack("{ss ss so}", "type", "message", "role", "assistant", "content",
                         parts_json(x, item, "output_text", status));
    else
        json = call_json(x, item, !status);
    json = json_put(json, "id", json_string(item->id));
    return json_put(json, "status", json_string(status ? status : "in_progress"));
}

/* A message is kept without its log probabilities, which can be a thousand times its size. */
static bool store_item(struct exchange *x, const struct output_item *item, json_t *json)
{
    json_t *text = json_object_get(json_array_get(json_object_get(json, "content"), 0), "text");
    json_t *kept = item->kind == ITEM_MESSAGE ? json_pack("{ss ss sO}", "id", item->id, "role",
                                                          "assistant", "content", text)
                                              : json_incref(json);
    bool stored = kept && !item_store_put(x->items, x->caller, &x->request.chat.tenant, kept, NULL);
    json_decref(kept);
    return stored;
}

json_t *item_finish(struct exchange *x, const struct output_item *item, bool complete)
{
    struct responses_state *s = x->state;
    json_t *json = item_json(x, item, complete ? "completed" : "incomplete");
    if (s->stores && !store_item(x, item, json)) {
        json_decref(json);
        json = NULL;
    }
    s->output = json_push(s->output, json_incref(json));
    return json;
}

/* The response */

bool response_is_complete(const struct exchange *x)
{
    return strcmp(openai_finish_reason(x->choices[0].ending), "length") != 0;
}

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

json_t *response_json(const struct exchange *x, const char *status)
{
    const struct responses_state *s = x->state;
    return json_pack("{ss ss sI ss so sO sn sn sn sb sb so so so}", "id", x->id, "object",
                     "response", "created_at", (json_int_t)x->created, "status", status, "model",
                     exchange_model(x), "output", s->output, "error", "incomplete_details", "usage",
                     "store", false, "parallel_tool_calls", !x->request.chat.single_call,
                     "tool_choice", echo(x, "tool_choice", json_string("auto")), "tools",
                     echo(x, "tools", json_array()), "metadata",
                     echo(x, "metadata", json_object()));
}

json_t *response_final(const struct exchange *x)
{
    bool complete = response_is_complete(x);
    json_t *response = response_json(x, complete ? "completed" : "incomplete");
    if (!complete)
        response = json_put(response, "incomplete_details",
                            json_pack("{ss}", "reason", "max_output_tokens"));
    response = with_stop_cause(response, x->choices[0].ending);
    return with_timings_and_notices(x, json_put(response, "usage", usage_json(&x->tally)));
}

static void add_item(struct exchange *x, struct output_item item, bool complete)
{
    json_decref(item_finish(x, &item, complete));
}

/* The arguments of a function show that it was cut off. Other calls cannot, and are left out. */
json_t *responses_whole(struct exchange *x)
{
    const struct reply_choice *o = &x->choices[0];
    bool text_ended = response_is_complete(x) || o->n_calls;
    if (o->reasoning.size)
        add_item(x, item_new(ITEM_REASONING), text_ended || o->text.size);
    if (o->text.size)
        add_item(x, item_new(ITEM_MESSAGE), text_ended);
    for (size_t i = 0; i < o->n_calls; i++) {
        struct output_item item = item_for_call(x, i);
        if (o->calls[i].complete || item.kind == ITEM_FUNCTION_CALL)
            add_item(x, item, o->calls[i].complete);
    }
    return response_final(x);
}
