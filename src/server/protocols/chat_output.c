/* The replies of OpenAI's Chat Completions, with llama-server's additions. */
#include "server/protocols/adapter.h"
#include "server/protocols/chat_input.h"
#include "server/protocols/chunks.h"

static json_t *logprobs_json(const struct exchange *x, const struct scored_token *tokens,
                             size_t count)
{
    if (!x->request.chat.logprobs || !count)
        return json_null();
    return json_pack("{so sn}", "content", openai_logprobs(tokens, count), "refusal");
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
        choices = json_push(choices, with_finish_reason(choice, o->ending));
    }
    return openai_reply(x, "chat.completion", choices);
}

/* The stream */

static void write_call(struct exchange *x, const struct event *e)
{
    struct bytes *out = &x->out;
    bytes_puts(out, "\"tool_calls\":[");
    if (e->kind == EVENT_CALL_START) {
        json_t *call = call_json(&x->choices[e->choice].calls[e->call]);
        json_write(out, json_put(call, "index", json_integer((json_int_t)e->call)));
    } else {
        bytes_printf(out, "{\"index\":%zu,\"function\":{\"arguments\":", e->call);
        json_print_string(out, e->text);
        bytes_puts(out, "}}");
    }
    bytes_puts(out, "]");
}

static void write_choice(struct exchange *x, const struct event *e)
{
    struct bytes *out = &x->out;
    bytes_puts(out, "\"delta\":{");
    if (e->kind == EVENT_START) {
        bytes_puts(out, "\"role\":\"assistant\",\"content\":null");
    } else if (e->kind == EVENT_TEXT || e->kind == EVENT_REASONING) {
        bytes_puts(out, e->kind == EVENT_TEXT ? "\"content\":" : "\"reasoning_content\":");
        json_print_string(out, e->text);
    } else if (e->kind == EVENT_CALL_START || e->kind == EVENT_CALL_ARGUMENTS) {
        write_call(x, e);
    }
    bytes_puts(out, "},\"logprobs\":");
    json_write(out, logprobs_json(x, e->tokens, e->n_tokens));
}

static void stream(struct exchange *x, const struct event *e)
{
    chunks_stream(x, x->state, "chat.completion.chunk", write_choice, e);
}

static void release(struct exchange *x)
{
    chunks_free(x->state);
}

const struct adapter adapter_chat = {
    .id_prefix = "chatcmpl-",
    .call_prefix = "call_",
    .state_size = sizeof(struct chunks),
    .parse = chat_read,
    .stream = stream,
    .whole = whole,
    .error = openai_error,
    .count = openai_input_tokens,
    .release = release,
};
