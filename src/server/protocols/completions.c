/* The two protocols that take a raw prompt: OpenAI's Completions and llama-server's /completion. */
#include <string.h>

#include "base/utf8.h"
#include "server/protocols/adapter.h"
#include "server/protocols/chat_fields.h"

struct raw_state {
    bool echo, include_usage, return_tokens;
    size_t offset; /* characters of the choice that log probabilities have covered */
};

static bool is_batch(const json_t *prompt)
{
    for (size_t i = 0; i < json_array_size(prompt); i++)
        if (json_is_integer(json_array_get(prompt, i)))
            return false;
    return json_array_size(prompt) > 0;
}

static int refuse_if_set(const json_t *body, const char *key, const char *advice,
                         struct trit_error *err)
{
    if (!json_string_length(field_get(body, key)))
        return 0;
    return fail(err, TRIT_E_UNSUPPORTED, "%s: is not supported; %s", key, advice);
}

/* llama-server's {"prompt_string", "multimodal_data"}. */
static int parse_media(struct api_request *r, json_t **prompt, struct trit_error *err)
{
    json_t *images = NULL;
    int rc = field_array(*prompt, "multimodal_data", &images, err);
    for (size_t i = 0; !rc && i < json_array_size(images); i++)
        if (!json_is_string(json_array_get(images, i)))
            rc = fail(err, TRIT_E_ARGUMENT, "multimodal_data[%zu]: must be a string of base64", i);
    *prompt = field_get(*prompt, "prompt_string");
    if (!rc && !json_is_string(*prompt))
        rc = fail(err, TRIT_E_ARGUMENT, "prompt_string: must be a string");
    for (size_t i = 0; !rc && i < json_array_size(images); i++)
        rc = content_add_image(&r->chat.attached, json_array_get(images, i), err);
    return error_within(rc, "prompt", err);
}

static int parse_prompt(struct exchange *x, struct trit_error *err)
{
    json_t *prompt = field_get(x->body, "prompt"), *schema = NULL;
    if (is_batch(prompt) && json_array_size(prompt) > 1)
        return fail(err, TRIT_E_UNSUPPORTED, "prompt: send one prompt in each request");
    if (is_batch(prompt))
        prompt = json_array_get(prompt, 0);
    int rc = json_is_object(prompt) ? parse_media(&x->request, &prompt, err) : 0;
    if (rc)
        return rc;
    if (!json_is_string(prompt) && !json_is_array(prompt))
        return fail(err, TRIT_E_ARGUMENT, "prompt: must be a string or an array of token ids");
    x->request.chat.prompt = json_incref(prompt);
    rc = field_object(x->body, "json_schema", &schema, err);
    x->request.chat.schema = json_incref(schema);
    x->request.chat.format = schema ? OUTPUT_JSON_SCHEMA : OUTPUT_TEXT;
    return rc ? rc : refuse_if_set(x->body, "grammar", "use json_schema", err);
}

/* What both protocols stream alike; false for an event that is the protocol's own affair. */
static bool stream_common(struct exchange *x, const struct event *e)
{
    if (e->kind == EVENT_HEARTBEAT || e->kind == EVENT_START)
        exchange_send_raw(x, ": ping\n\n");
    else if (e->kind == EVENT_ERROR)
        exchange_send(x, NULL, openai_error(e->failure));
    else
        return false;
    return true;
}

static json_t *with_extras(json_t *chunk, const struct exchange *x, const struct event *e)
{
    if (e->kind == EVENT_PROGRESS)
        chunk = json_put(chunk, "prompt_progress", exchange_progress(x, e));
    if (e->kind == EVENT_FINISH || x->request.timings_per_token)
        chunk = json_put(chunk, "timings", exchange_timings(x));
    return chunk;
}

/* A whole choice, as if one event had brought it. */
static struct event whole_choice(const struct exchange *x, size_t choice)
{
    const struct reply_choice *o = &x->choices[choice];
    return (struct event){
        .kind = EVENT_FINISH,
        .choice = choice,
        .text = {o->text.data, o->text.size},
        .tokens = o->tokens,
        .n_tokens = o->n_tokens,
    };
}

/* /v1/completions */

static int openai_parse(struct exchange *x, struct trit_error *err)
{
    struct raw_state *state = x->state;
    int rc = parse_prompt(x, err);
    if (!rc)
        rc = refuse_if_set(x->body, "suffix", "leave it out", err);
    if (!rc)
        rc = field_bool(field_get(x->body, "stream_options"), "include_usage",
                        &state->include_usage, err);
    if (!rc)
        rc = field_bool(x->body, "echo", &state->echo, err);
    if (!rc && state->echo && (x->request.chat.logprobs || !json_is_string(x->request.chat.prompt)))
        rc = fail(err, TRIT_E_UNSUPPORTED,
                  "echo: needs a prompt of text and no logprobs; `trit logits` scores a prompt");
    return rc;
}

static json_t *alternatives(const struct scored_token *token)
{
    json_t *top = json_object();
    for (size_t i = 0; top && i < token->n_top; i++) {
        json_t *text = json_text(token->top[i].text.data, token->top[i].text.size);
        const char *key = json_string_value(text);
        if (!json_object_get(top, key)) /* parts of characters all read as U+FFFD */
            top = json_put(top, key, json_real(token->top[i].logprob));
        json_decref(text);
    }
    return top;
}

static json_t *legacy_logprobs(struct raw_state *state, const struct event *e)
{
    json_t *texts = json_array(), *logprobs = json_array(), *tops = json_array();
    json_t *offsets = json_array();
    for (size_t i = 0; i < e->n_tokens; i++) {
        const struct logprob *chosen = &e->tokens[i].chosen;
        texts = json_push(texts, json_text(chosen->text.data, chosen->text.size));
        logprobs = json_push(logprobs, json_real(chosen->logprob));
        tops = json_push(tops, alternatives(&e->tokens[i]));
        offsets = json_push(offsets, json_integer((json_int_t)state->offset));
        for (size_t j = 0; j < chosen->text.size; j++)
            state->offset += !utf8_continues(chosen->text.data[j]);
    }
    return json_pack("{so so so so}", "tokens", texts, "token_logprobs", logprobs, "top_logprobs",
                     tops, "text_offset", offsets);
}

static json_t *openai_text(const struct exchange *x, const struct event *e)
{
    const struct raw_state *state = x->state;
    const json_t *prompt = x->request.chat.prompt;
    bool first = e->kind != EVENT_PROGRESS && e->text.size == x->choices[e->choice].text.size;
    if (!state->echo || !first)
        return json_text(e->text.data, e->text.size);
    return json_pack("s%+%", json_string_value(prompt), json_string_length(prompt),
                     e->text.size ? e->text.data : "", e->text.size);
}

static json_t *openai_choice(struct exchange *x, const struct event *e)
{
    struct raw_state *state = x->state;
    bool last = e->kind == EVENT_FINISH;
    json_t *choice = json_pack(
        "{sI so so ss?}", "index", (json_int_t)e->choice, "text", openai_text(x, e), "logprobs",
        x->request.chat.logprobs ? legacy_logprobs(state, e) : json_null(), "finish_reason",
        last ? openai_finish_reason(x->choices[e->choice].ending) : NULL);
    if (last)
        state->offset = 0;
    return last ? with_stop_cause(choice, x->choices[e->choice].ending) : choice;
}

static json_t *openai_envelope(const struct exchange *x, json_t *choices)
{
    return json_pack("{ss ss sI so so}", "id", x->id, "object", "text_completion", "created",
                     (json_int_t)x->created, "model", json_text(x->model, strlen(x->model)),
                     "choices", choices);
}

static json_t *with_usage(json_t *body, const struct exchange *x)
{
    return json_put(json_put(body, "usage", exchange_openai_usage(x)), "timings",
                    exchange_timings(x));
}

/* A client that did not ask for a chunk without choices gets the usage with the last choice. */
static void openai_stream(struct exchange *x, const struct event *e)
{
    const struct raw_state *state = x->state;
    if (stream_common(x, e))
        return;
    if (e->kind == EVENT_END) {
        if (state->include_usage)
            exchange_send(x, NULL, with_usage(openai_envelope(x, json_array()), x));
        exchange_send_raw(x, "data: [DONE]\n\n");
        return;
    }
    json_t *chunk = openai_envelope(x, json_push(json_array(), openai_choice(x, e)));
    if (e->kind == EVENT_FINISH && e->choice + 1 == x->request.chat.n && !state->include_usage)
        chunk = with_usage(chunk, x);
    exchange_send(x, NULL, with_extras(chunk, x, e));
}

static json_t *openai_whole(struct exchange *x)
{
    json_t *choices = json_array();
    for (size_t i = 0; i < x->request.chat.n; i++) {
        struct event e = whole_choice(x, i);
        choices = json_push(choices, openai_choice(x, &e));
    }
    return with_usage(openai_envelope(x, choices), x);
}

const struct adapter adapter_completions = {
    .id_prefix = "cmpl-",
    .state_size = sizeof(struct raw_state),
    .parse = openai_parse,
    .stream = openai_stream,
    .whole = openai_whole,
    .error = openai_error,
};

/* /completion */

static int llama_parse(struct exchange *x, struct trit_error *err)
{
    struct raw_state *state = x->state;
    int rc = parse_prompt(x, err);
    return rc ? rc : field_bool(x->body, "return_tokens", &state->return_tokens, err);
}

static json_t *with_ending(json_t *piece, const struct exchange *x, const struct reply_choice *o)
{
    static const char *const stop_types[] = {
        [ENDED_NOT_YET] = "none",        [ENDED_BY_MODEL] = "eos",    [ENDED_WITH_CALLS] = "eos",
        [ENDED_BY_STOP_STRING] = "word", [ENDED_BY_LENGTH] = "limit", [ENDED_BY_CONTEXT] = "limit",
        [ENDED_BY_LOOP] = "limit",
    };
    piece = json_put(piece, "model", json_text(x->model, strlen(x->model)));
    piece = json_put(piece, "stop_type", json_string(stop_types[o->ending]));
    piece = json_put(piece, "stopping_word", json_string(o->stop_string ? o->stop_string : ""));
    piece = json_put(piece, "truncated", json_boolean(o->ending == ENDED_BY_CONTEXT));
    piece = json_put(piece, "tokens_cached", json_integer((json_int_t)x->tally.cached_tokens));
    return with_stop_cause(json_put(piece, "usage", exchange_openai_usage(x)), o->ending);
}

static json_t *llama_piece(const struct exchange *x, const struct event *e)
{
    const struct raw_state *state = x->state;
    const struct reply_choice *o = &x->choices[e->choice];
    json_t *ids = json_array();
    for (size_t i = 0; (state->return_tokens || x->request.stream) && i < e->n_tokens; i++)
        ids = json_push(ids, json_integer(e->tokens[i].chosen.token));
    json_t *piece = json_pack("{sI so so sb sI sI}", "index", (json_int_t)e->choice, "content",
                              json_text(e->text.data, e->text.size), "tokens", ids, "stop",
                              e->kind == EVENT_FINISH, "tokens_predicted", (json_int_t)o->n_tokens,
                              "tokens_evaluated", (json_int_t)x->tally.prompt_tokens);
    if (x->request.chat.logprobs)
        piece =
            json_put(piece, "completion_probabilities", openai_logprobs(e->tokens, e->n_tokens));
    return with_extras(e->kind == EVENT_FINISH ? with_ending(piece, x, o) : piece, x, e);
}

static void llama_stream(struct exchange *x, const struct event *e)
{
    if (!stream_common(x, e) && e->kind != EVENT_END)
        exchange_send(x, NULL, llama_piece(x, e));
}

/* Several choices come as an array. */
static json_t *llama_whole(struct exchange *x)
{
    struct event e = whole_choice(x, 0);
    if (x->request.chat.n == 1)
        return llama_piece(x, &e);
    json_t *all = json_array();
    for (size_t i = 0; i < x->request.chat.n; i++) {
        e = whole_choice(x, i);
        all = json_push(all, llama_piece(x, &e));
    }
    return all;
}

const struct adapter adapter_llama = {
    .id_prefix = "cmpl-",
    .state_size = sizeof(struct raw_state),
    .parse = llama_parse,
    .stream = llama_stream,
    .whole = llama_whole,
    .error = openai_error,
};
