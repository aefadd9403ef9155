/* The replies of OpenAI's Completions. */
#include "base/utf8.h"
#include "server/protocols/adapter.h"
#include "server/protocols/chunks.h"
#include "server/protocols/completions_input.h"

struct completions_state {
    struct chunks chunks;
    bool echo;
    size_t offsets[MAX_CHOICES]; /* characters of each choice that log probabilities have covered */
};

static int parse(struct exchange *x, struct trit_error *err)
{
    struct completions_state *s = x->state;
    const struct chat_request *r = &x->request.chat;
    int rc = completions_read(x, err);
    if (!rc)
        rc = field_bool(x->body, "echo", &s->echo, err);
    if (!rc && s->echo && (r->logprobs || !json_is_string(r->prompt)))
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

static json_t *logprobs_json(struct exchange *x, size_t choice, const struct scored_token *tokens,
                             size_t count)
{
    if (!x->request.chat.logprobs)
        return json_null();
    size_t *offset = &((struct completions_state *)x->state)->offsets[choice];
    struct bytes texts = {0}, logprobs = {0}, tops = {0}, offsets = {0};
    for (size_t i = 0; i < count; i++) {
        const struct logprob *chosen = &tokens[i].chosen;
        list_write(&texts, json_text(chosen->text.data, chosen->text.size));
        list_write(&logprobs, json_real(chosen->logprob));
        list_write(&tops, alternatives(&tokens[i]));
        list_write(&offsets, json_integer((json_int_t)*offset));
        for (size_t j = 0; j < chosen->text.size; j++)
            *offset += !utf8_continues(chosen->text.data[j]);
    }
    return json_pack("{so so so so}", "tokens", list_finish(&texts), "token_logprobs",
                     list_finish(&logprobs), "top_logprobs", list_finish(&tops), "text_offset",
                     list_finish(&offsets));
}

static struct span echoed(const struct exchange *x)
{
    const struct completions_state *s = x->state;
    return json_span(s->echo ? x->request.chat.prompt : NULL);
}

static json_t *whole(struct exchange *x)
{
    json_t *choices = json_array();
    for (size_t i = 0; i < x->request.chat.n; i++) {
        const struct reply_choice *o = &x->choices[i];
        struct span prompt = echoed(x), text = bytes_span(&o->text);
        json_t *choice =
            json_pack("{si ss%+% so}", "index", (int)i, "text", prompt.data, prompt.size, text.data,
                      text.size, "logprobs", logprobs_json(x, i, o->tokens, o->n_tokens));
        choices = json_push(choices, with_finish_reason(choice, o->ending));
    }
    return openai_reply(x, "text_completion", choices);
}

static void write_choice(struct exchange *x, const struct event *e)
{
    bytes_puts(&x->out, "\"text\":");
    json_print_string(&x->out, e->kind == EVENT_START ? echoed(x) : e->text);
    bytes_puts(&x->out, ",\"logprobs\":");
    json_write(&x->out, logprobs_json(x, e->choice, e->tokens, e->n_tokens));
}

static void stream(struct exchange *x, const struct event *e)
{
    struct completions_state *s = x->state;
    if (e->kind != EVENT_START || s->echo)
        chunks_stream(x, &s->chunks, "text_completion", write_choice, e);
}

static void release(struct exchange *x)
{
    struct completions_state *s = x->state;
    chunks_free(&s->chunks);
}

const struct adapter adapter_completions = {
    .id_prefix = "cmpl-",
    .state_size = sizeof(struct completions_state),
    .parse = parse,
    .stream = stream,
    .whole = whole,
    .error = openai_error,
    .release = release,
};
