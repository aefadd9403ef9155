/* The pieces of JSON that several protocols share. */
#include <math.h>
#include <string.h>

#include "server/protocols/exchange.h"

json_t *json_byte_values(struct span text)
{
    json_t *values = json_array();
    for (size_t i = 0; i < text.size; i++)
        values = json_push(values, json_integer((unsigned char)text.data[i]));
    return values;
}

json_t *exchange_model(const struct exchange *x)
{
    return json_c_string(x->model);
}

json_t *exchange_timings(const struct exchange *x)
{
    const struct reply_tally *t = &x->tally;
    size_t computed = t->prompt_tokens - t->cached_tokens;
    return json_pack(
        "{sI sI sf sf sf sI sf sf sf sI sI}", "cache_n", (json_int_t)t->cached_tokens, "prompt_n",
        (json_int_t)computed, "prompt_ms", 1e3 * t->prefill_seconds, "prompt_per_token_ms",
        ratio(1e3 * t->prefill_seconds, (double)computed), "prompt_per_second",
        ratio((double)computed, t->prefill_seconds), "predicted_n", (json_int_t)t->output_tokens,
        "predicted_ms", 1e3 * t->decode_seconds, "predicted_per_token_ms",
        ratio(1e3 * t->decode_seconds, (double)t->decoded_tokens), "predicted_per_second",
        ratio((double)t->decoded_tokens, t->decode_seconds), "draft_n", (json_int_t)t->drafted,
        "draft_n_accepted", (json_int_t)t->accepted);
}

json_t *exchange_progress(const struct exchange *x, const struct event *e)
{
    const struct reply_tally *t = &x->tally;
    return json_pack("{sI sI sI sI}", "total", (json_int_t)t->prompt_tokens, "cache",
                     (json_int_t)t->cached_tokens, "processed", (json_int_t)e->processed, "time_ms",
                     (json_int_t)llround(1e3 * t->prefill_seconds));
}

json_t *exchange_openai_usage(const struct exchange *x)
{
    const struct reply_tally *t = &x->tally;
    size_t total = t->prompt_tokens + t->output_tokens;
    return json_pack("{sI sI sI s{sI} s{sI}}", "prompt_tokens", (json_int_t)t->prompt_tokens,
                     "completion_tokens", (json_int_t)t->output_tokens, "total_tokens",
                     (json_int_t)total, "prompt_tokens_details", "cached_tokens",
                     (json_int_t)t->cached_tokens, "completion_tokens_details", "reasoning_tokens",
                     (json_int_t)t->reasoning_tokens);
}

static json_t *logprob_json(const struct logprob *p)
{
    return json_pack("{si so sf so}", "id", p->token, "token",
                     json_text(p->text.data, p->text.size), "logprob", (double)p->logprob, "bytes",
                     json_byte_values(p->text));
}

json_t *openai_logprobs(const struct scored_token *tokens, size_t count)
{
    struct bytes all = {0};
    for (size_t i = 0; i < count; i++) {
        json_t *top = json_array();
        for (size_t j = 0; j < tokens[i].n_top; j++)
            top = json_push(top, logprob_json(&tokens[i].top[j]));
        list_write(&all, json_put(logprob_json(&tokens[i].chosen), "top_logprobs", top));
    }
    return list_finish(&all);
}

/* Clients shorten a conversation only if they find their own phrase in the message. */
static json_t *overflow_error(const struct failure *f)
{
    json_t *message = json_sprintf(
        "prompt is too long: the request (%zu tokens) exceeds the available "
        "context size (%zu tokens) [context_length_exceeded: it exceeds the context window, "
        "the model's maximum context limit]%s",
        f->prompt_tokens, f->context,
        f->asked_to_truncate ? "; truncation: this server never shortens a conversation" : "");
    return json_pack("{s{so ss sn ss sI sI}}", "error", "message", message, "type",
                     "invalid_request_error", "param", "code", "context_length_exceeded",
                     "n_prompt_tokens", (json_int_t)f->prompt_tokens, "n_ctx",
                     (json_int_t)f->context);
}

json_t *openai_error(const struct failure *failure)
{
    static const struct {
        int status;
        const char *type, *code;
    } kinds[] = {
        {401, "authentication_error", "invalid_api_key"},
        {403, "permission_error", "forbidden"},
        {404, "not_found_error", "not_found"},
        {500, "server_error", "server_error"},
        {503, "unavailable_error", "unavailable"},
        {507, "server_error", "insufficient_memory"},
        {0, "invalid_request_error", "invalid_request"},
    };
    if (failure->context)
        return overflow_error(failure);
    size_t i = 0;
    while (kinds[i].status && kinds[i].status != failure->status)
        i++;
    return json_pack("{s{so ss sn ss}}", "error", "message", json_c_string(failure->message),
                     "type", kinds[i].type, "param", "code", kinds[i].code);
}

const char *openai_finish_reason(enum chat_ending ending)
{
    switch (ending) {
    case CHAT_ENDED_WITH_CALLS:
        return "tool_calls";
    case CHAT_ENDED_BY_LENGTH:
    case CHAT_ENDED_BY_CONTEXT:
    case CHAT_ENDED_BY_LOOP:
        return "length";
    default:
        return "stop";
    }
}

json_t *with_stop_cause(json_t *object, enum chat_ending ending)
{
    return ending == CHAT_ENDED_BY_LOOP ? json_put(object, "stop_cause", json_string("loop"))
                                        : object;
}

json_t *openai_input_tokens(size_t prompt_tokens)
{
    return json_pack("{ss sI}", "object", "response.input_tokens", "input_tokens",
                     (json_int_t)prompt_tokens);
}

json_t *with_finish_reason(json_t *choice, enum chat_ending ending)
{
    choice = json_put(choice, "finish_reason", json_string(openai_finish_reason(ending)));
    return with_stop_cause(choice, ending);
}

json_t *with_timings_and_notices(const struct exchange *x, json_t *reply)
{
    reply = json_put(reply, "timings", exchange_timings(x));
    return x->notices ? json_put(reply, "notices", json_incref(x->notices)) : reply;
}

json_t *openai_reply(const struct exchange *x, const char *object, json_t *choices)
{
    json_t *reply = json_pack("{ss ss sI so so so}", "id", x->id, "object", object, "created",
                              (json_int_t)x->created, "model", exchange_model(x), "choices",
                              choices, "usage", exchange_openai_usage(x));
    return with_timings_and_notices(x, reply);
}
