#include "engine/generate.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "engine/engine.h"

#define CLOSING_TAG "\n" THINK_CLOSE "\n\n"
#define CLOSING_SENTENCE "\n\nI have thought enough and will answer now."

enum {
    ANSWER_ROOM = 4096,  /* kept for the answer, or a quarter of the limit if that is less */
    CHARACTER_GRACE = 3, /* tokens by which reasoning may overrun, to complete a character */
};

struct generation {
    struct trit_session *session;
    const struct tokenizer *tokenizer;
    const struct generate_options *options;
    struct generate_result *result;
    struct sampler *sampler;
    struct reply *reply;
    size_t limit; /* of tokens, by max_tokens or the context */
    bool finished;

    struct token_list closing; /* ends the reasoning; emptied once it has been used */
    struct token_list pending; /* in the reply, but not yet in the session */
};

struct generate_options generate_defaults(void)
{
    return (struct generate_options){
        .sampling = sampling_defaults(),
        .max_tokens = GENERATE_UNLIMITED,
        .thinking_budget = GENERATE_UNLIMITED,
    };
}

/* Setting up */

static int start_sampler(struct generation *g, const struct trit_model_info *info,
                         struct trit_error *err)
{
    const struct generate_options *o = g->options;
    int rc = sampler_new(&g->sampler, &o->sampling, info->vocabulary, info->context, err);
    if (rc)
        return rc;
    for (int32_t id = 0; (size_t)id < info->vocabulary; id++)
        if (!tokenizer_text(g->tokenizer, id).size ||
            (o->ignore_eos && tokenizer_is_stop(g->tokenizer, id)))
            sampler_forbid(g->sampler, id);
    for (size_t i = 0; i < o->n_prompt; i++)
        sampler_accept(g->sampler, o->prompt[i]);
    return 0;
}

static int encode_closing(struct generation *g, const char *text, struct trit_error *err)
{
    g->closing.count = 0;
    return tokenizer_encode(g->tokenizer, (struct span){text, strlen(text)}, NULL, &g->closing,
                            err);
}

/* The sentence is left out if there is no thought to end, or it would crowd a short reply. */
static int choose_closing(struct generation *g, struct trit_error *err)
{
    int rc = encode_closing(g, CLOSING_SENTENCE CLOSING_TAG, err);
    if (!rc && (!g->options->thinking_budget || g->closing.count > g->limit / 4))
        rc = encode_closing(g, CLOSING_TAG, err);
    return rc;
}

static int start(struct generation *g, struct trit_error *err)
{
    if (!trit_session_logits(g->session))
        return fail(err, TRIT_E_ARGUMENT, "cannot generate: the session has no prompt");
    const struct trit_model *model = session_model(g->session);
    const struct trit_model_info *info = trit_model_info(model);
    size_t room = info->context - trit_session_length(g->session);
    g->tokenizer = engine_tokenizer(model);
    g->limit = min_size(g->options->max_tokens, room);
    g->result->finish = g->options->max_tokens <= room ? FINISH_MAX_TOKENS : FINISH_CONTEXT_FULL;

    int rc = reply_new(&g->reply, &g->options->reply, err);
    if (!rc)
        rc = start_sampler(g, info, err);
    if (!rc && g->options->reply.mode != REPLY_RAW)
        rc = choose_closing(g, err);
    return rc;
}

/* The loop */

static void finish(struct generation *g, enum finish_reason reason)
{
    g->result->finish = reason;
    g->finished = true;
}

/* Control tokens print nothing, unless a vocabulary counts the think tags among them. */
static struct span visible_text(const struct tokenizer *t, int32_t token)
{
    struct span text = tokenizer_text(t, token);
    if (tokenizer_is_stop(t, token) ||
        (tokenizer_is_control(t, token) && !span_equals(text, THINK_OPEN) &&
         !span_equals(text, THINK_CLOSE)))
        text.size = 0;
    return text;
}

static int emit(struct generation *g, int32_t token, struct trit_error *err)
{
    const struct generate_options *o = g->options;
    bool was_thinking = reply_is_thinking(g->reply);
    struct reply_delta delta;
    int rc = token_list_push(&g->pending, token, err);
    if (!rc)
        rc = reply_feed(g->reply, visible_text(g->tokenizer, token), &delta, err);
    if (rc)
        return rc;
    sampler_accept(g->sampler, token);
    g->result->tokens++;
    g->result->reasoning_tokens += was_thinking || reply_is_thinking(g->reply);

    bool wanted = !o->on_token || o->on_token(o->user, token, &delta);
    if (tokenizer_is_stop(g->tokenizer, token))
        finish(g, FINISH_STOP_TOKEN);
    else if (reply_stopped_by(g->reply))
        finish(g, FINISH_STOP_STRING);
    else if (!wanted)
        finish(g, FINISH_CANCELLED);
    return 0;
}

static bool must_close(const struct generation *g)
{
    size_t left = g->limit - g->result->tokens;
    if (!reply_is_thinking(g->reply) || !g->closing.count || left <= g->closing.count)
        return false;
    if (left - g->closing.count <= min_size(ceil_div(g->limit, 4), ANSWER_ROOM))
        return true;
    size_t spent = g->result->reasoning_tokens, budget = g->options->thinking_budget;
    return spent >= budget && (!reply_in_character(g->reply) || spent - budget >= CHARACTER_GRACE);
}

static int emit_closing(struct generation *g, struct trit_error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && !g->finished && i < g->closing.count; i++)
        rc = emit(g, g->closing.ids[i], err);
    g->closing.count = 0;
    return rc;
}

/* The model runs only when another token is wanted, and on forced tokens in one batch. */
static int emit_sampled(struct generation *g, struct trit_error *err)
{
    if (g->pending.count) {
        int rc = trit_session_append(g->session, g->pending.ids, g->pending.count, NULL, err);
        if (rc)
            return rc;
        g->result->evaluated += g->pending.count;
        g->pending.count = 0;
    }
    int32_t token =
        sampler_pick(g->sampler, trit_session_logits(g->session), trit_session_length(g->session));
    if (token < 0)
        return fail(err, TRIT_E_FORMAT,
                    "no token can be picked: every logit is NaN or ruled out; the model may be "
                    "damaged");
    return emit(g, token, err);
}

static int flush(struct generation *g, struct trit_error *err)
{
    struct reply_delta delta;
    int rc = reply_finish(g->reply, &delta, err);
    if (rc)
        return rc;
    if (g->options->on_token && (delta.reasoning.size || delta.answer.size))
        g->options->on_token(g->options->user, -1, &delta);
    g->result->stop_string = reply_stopped_by(g->reply);
    if (g->result->stop_string)
        finish(g, FINISH_STOP_STRING);
    return 0;
}

static int run(struct generation *g, struct trit_error *err)
{
    double started = clock_seconds();
    int rc = 0;
    while (!rc && !g->finished && g->result->tokens < g->limit)
        rc = must_close(g) ? emit_closing(g, err) : emit_sampled(g, err);
    g->result->seconds = clock_seconds() - started;
    return rc ? rc : flush(g, err);
}

int generate(struct trit_session *session, const struct generate_options *options,
             struct generate_result *result, struct trit_error *err)
{
    struct generation g = {.session = session, .options = options, .result = result};
    *result = (struct generate_result){0};
    int rc = start(&g, err);
    if (!rc)
        rc = run(&g, err);
    sampler_free(g.sampler);
    reply_free(g.reply);
    free(g.closing.ids);
    free(g.pending.ids);
    return rc;
}
