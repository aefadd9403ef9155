#include "engine/generate.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/os.h"
#include "engine/engine.h"
#include "engine/sample/repetition.h"

#define CLOSING_TAG "\n" THINK_CLOSE "\n\n"
#define CLOSING_SENTENCE "I have thought enough and will answer now."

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
    struct matcher *constraint; /* dropped if the model calls a tool instead */
    bool answering;             /* the constraint has taken more than white space */
    size_t vocabulary;
    size_t limit;  /* of tokens, by max_tokens or the context */
    size_t budget; /* of reasoning tokens; lowered to end the thinking early */
    bool finished;

    struct token_list closing;  /* ends reasoning that the model would go on with */
    struct token_list bare_tag; /* ends reasoning that the model has finished */
    struct token_list pending;  /* in the reply, but not yet in the session */
    struct token_score *top;
    struct repetition loop;
};

struct generate_options generate_defaults(void)
{
    return (struct generate_options){
        .sampling = sampling_defaults(),
        .max_tokens = GENERATE_UNLIMITED,
        .thinking_budget = GENERATE_UNLIMITED,
    };
}

struct generate_options generate_after(const struct chat_prompt *prompt)
{
    struct generate_options options = generate_defaults();
    options.prompt = prompt->tokens.ids;
    options.n_prompt = prompt->tokens.count;
    options.reply.mode = prompt->in_think ? REPLY_THINKING : REPLY_CHAT;
    return options;
}

/* Setting up */

static int start_sampler(struct generation *g, const struct trit_model_info *info,
                         struct trit_error *err)
{
    const struct generate_options *o = g->options;
    int rc =
        sampler_new(&g->sampler, &o->sampling, g->tokenizer, info->vocabulary, info->context, err);
    if (rc)
        return rc;
    for (int32_t id = 0; (size_t)id < info->vocabulary; id++)
        if (!tokenizer_text(g->tokenizer, id).size ||
            (o->ignore_eos && tokenizer_is_stop(g->tokenizer, id)))
            sampler_forbid(g->sampler, id);
    if (o->no_calls)
        sampler_forbid(g->sampler, tokenizer_find(g->tokenizer, CALL_OPEN));
    for (size_t i = 0; i < o->n_prompt; i++)
        sampler_accept(g->sampler, o->prompt[i]);
    return 0;
}

static int encode(const struct generation *g, const char *text, struct token_list *out,
                  struct trit_error *err)
{
    out->count = 0;
    return tokenizer_encode(g->tokenizer, (struct span){text, strlen(text)}, NULL, out, err);
}

/* The sentence is left out if there is no thought to end, or it would crowd a short reply. */
static int choose_closing(struct generation *g, struct trit_error *err)
{
    const char *sentence = g->options->closing_sentence;
    struct bytes text = {0};
    bytes_printf(&text, "\n\n%s" CLOSING_TAG, sentence ? sentence : CLOSING_SENTENCE);
    int rc = text.failed ? fail_nomem(err) : encode(g, text.data, &g->closing, err);
    bytes_free(&text);
    if (!rc && (!g->budget || g->closing.count > g->limit / 4))
        rc = encode(g, CLOSING_TAG, &g->closing, err);
    return rc ? rc : encode(g, CLOSING_TAG, &g->bare_tag, err);
}

static int start(struct generation *g, struct trit_error *err)
{
    if (!trit_session_logits(g->session))
        return fail(err, TRIT_E_ARGUMENT, "cannot generate: the session has no prompt");
    const struct trit_model *model = session_model(g->session);
    const struct trit_model_info *info = trit_model_info(model);
    size_t room = info->context - trit_session_length(g->session);
    g->tokenizer = engine_tokenizer(model);
    g->vocabulary = info->vocabulary;
    g->budget = g->options->thinking_budget;
    g->limit = min_size(g->options->max_tokens, room);
    g->result->finish = g->options->max_tokens <= room ? FINISH_MAX_TOKENS : FINISH_CONTEXT_FULL;

    /* A call that began inside the block would have escaped the constraint. */
    struct reply_options reply = g->options->reply;
    reply.strict_thought |= g->constraint != NULL;
    g->top = calloc(min_size(g->options->top_logprobs, g->vocabulary) + 1, sizeof *g->top);
    int rc = g->top ? reply_new(&g->reply, &reply, err) : fail_nomem(err);
    if (!rc)
        rc = start_sampler(g, info, err);
    if (!rc && g->options->reply.mode != REPLY_RAW)
        rc = choose_closing(g, err);
    return rc;
}

/* Adding a token to the reply */

static void finish(struct generation *g, enum finish_reason reason)
{
    g->result->finish = reason;
    g->finished = true;
}

static bool has_tools(const struct generation *g)
{
    return json_array_size(g->options->reply.tools.declared);
}

/* Control tokens print nothing, unless a vocabulary counts among them a tag that we read. */
static struct span visible_text(const struct generation *g, int32_t token)
{
    struct span text = tokenizer_text(g->tokenizer, token);
    bool is_tag = span_equals(text, THINK_OPEN) || span_equals(text, THINK_CLOSE) ||
                  (has_tools(g) && (span_equals(text, CALL_OPEN) || span_equals(text, CALL_CLOSE)));
    if (tokenizer_is_stop(g->tokenizer, token) ||
        (tokenizer_is_control(g->tokenizer, token) && !is_tag))
        text.size = 0;
    return text;
}

/* `logits` is NULL for a forced token. */
static void score(struct generation *g, struct generate_step *step, const float *logits)
{
    step->top = g->top;
    step->n_top = min_size(g->options->top_logprobs, logits ? g->vocabulary : 1);
    if (logits)
        step->logprob = logprobs_score(logits, g->vocabulary, step->token, g->top, &step->n_top);
    else
        *g->top = (struct token_score){step->token, 0};
}

static void end_thinking(struct generation *g)
{
    g->budget = min_size(g->budget, g->result->reasoning_tokens);
}

/* Whether the answer has become a loop. One in the reasoning only ends that. */
static bool watch_for_loop(struct generation *g, int32_t token)
{
    if (g->options->ignore_eos || !loop_add(&g->loop, token, tokenizer_text(g->tokenizer, token)))
        return false;
    if (!reply_is_thinking(g->reply))
        return true;
    memset(&g->loop, 0, sizeof g->loop);
    g->result->thought_cut = THOUGHT_CUT_BY_LOOP;
    end_thinking(g);
    return false;
}

static void check_for_end(struct generation *g, int32_t token, enum generate_verdict verdict)
{
    struct matcher *constraint = g->constraint;
    if (reply_stopped_by(g->reply))
        finish(g, FINISH_STOP_STRING);
    else if (tokenizer_is_stop(g->tokenizer, token) || reply_made_its_call(g->reply) ||
             (constraint && !reply_is_thinking(g->reply) && matcher_must_end(constraint)))
        finish(g, FINISH_STOP_TOKEN);
    else if (verdict == GENERATE_CANCEL)
        finish(g, FINISH_CANCELLED);
    else if (watch_for_loop(g, token))
        finish(g, FINISH_LOOP);
    else if (verdict == GENERATE_END_THINKING)
        end_thinking(g);
}

static int emit(struct generation *g, int32_t token, const float *logits, struct trit_error *err)
{
    const struct generate_options *o = g->options;
    struct generate_step step = {.token = token, .reasoning = reply_is_thinking(g->reply)};
    int rc = token_list_push(&g->pending, token, err);
    if (!rc)
        rc = reply_feed(g->reply, visible_text(g, token), &step.delta, err);
    if (rc)
        return rc;
    sampler_accept(g->sampler, token);
    step.reasoning |= reply_is_thinking(g->reply);
    g->result->tokens++;
    g->result->reasoning_tokens += step.reasoning;
    if (o->logprobs)
        score(g, &step, logits);
    check_for_end(g, token, o->on_token ? o->on_token(o->user, &step) : GENERATE_GO_ON);
    return 0;
}

/* Ending the thinking */

static size_t tokens_left(const struct generation *g)
{
    return g->limit - g->result->tokens;
}

static bool must_close(const struct generation *g)
{
    size_t left = tokens_left(g), spent = g->result->reasoning_tokens;
    if (!reply_is_thinking(g->reply) || !g->closing.count || left <= g->closing.count)
        return false;
    if (left - g->closing.count <= min_size(ceil_div(g->limit, 4), ANSWER_ROOM))
        return true;
    return spent >= g->budget &&
           (!reply_in_character(g->reply) || spent - g->budget >= CHARACTER_GRACE);
}

/* Uses the tokens up. The first may complete the opening of a call, and then the rest are spared.
 */
static int force(struct generation *g, struct token_list *tokens, struct trit_error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < tokens->count && !g->finished && tokens_left(g); i++)
        if (reply_is_thinking(g->reply) || reply_owes_answer(g->reply))
            rc = emit(g, tokens->ids[i], NULL, err);
    tokens->count = 0;
    return rc;
}

/* Whether the model takes its thinking for finished, though it has not closed the block. */
static bool skips_closing_tag(const struct generation *g, int32_t token)
{
    return tokenizer_is_stop(g->tokenizer, token) ||
           (g->constraint && has_tools(g) &&
            span_equals(tokenizer_text(g->tokenizer, token), CALL_OPEN));
}

static bool is_blank(struct span text)
{
    while (text.size && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    return !text.size;
}

/* One token may close the block and start the answer. It loses a start that breaks the constraint.
 */
static int emit_closing_token(struct generation *g, int32_t token, size_t end,
                              struct trit_error *err)
{
    struct span text = visible_text(g, token), rest = {text.data + end, text.size - end};
    if (matcher_allows_text(g->constraint, rest)) {
        g->answering |= !is_blank(rest);
        int rc = matcher_accept_text(g->constraint, rest, err);
        return rc ? rc : emit(g, token, trit_session_logits(g->session), err);
    }
    size_t size = min_size(end, strlen(THINK_CLOSE));
    int rc = encode(g, &THINK_CLOSE[strlen(THINK_CLOSE) - size], &g->bare_tag, err);
    return rc ? rc : force(g, &g->bare_tag, err);
}

static int emit_reasoning(struct generation *g, int32_t token, struct trit_error *err)
{
    if (skips_closing_tag(g, token) && g->bare_tag.count && tokens_left(g) > g->bare_tag.count)
        return force(g, &g->bare_tag, err);
    size_t end = g->constraint ? reply_thought_ends_at(g->reply, visible_text(g, token)) : 0;
    return end ? emit_closing_token(g, token, end, err)
               : emit(g, token, trit_session_logits(g->session), err);
}

/* Picking a token */

static int pick(struct generation *g, const float *logits, int32_t *token, struct trit_error *err)
{
    *token = sampler_pick(g->sampler, logits, trit_session_length(g->session));
    if (*token >= 0)
        return 0;
    if (g->constraint && g->options->sampling.n_biases)
        return fail(err, TRIT_E_ARGUMENT,
                    "no token can be picked: the logit bias forbids all that the format allows");
    return fail(
        err, TRIT_E_FORMAT,
        "no token can be picked: every logit is NaN or ruled out; the model may be damaged");
}

/* Replaces a stop token that would leave a thought without an answer, if anything else is possible.
 */
static int pick_again(struct generation *g, int32_t *token, struct trit_error *err)
{
    const float *logits = trit_session_logits(g->session);
    float *rest = calloc(g->vocabulary + 1, sizeof *rest);
    if (!rest)
        return fail_nomem(err);
    for (size_t id = 0; id < g->vocabulary; id++)
        rest[id] = tokenizer_is_stop(g->tokenizer, (int32_t)id) ? -INFINITY : logits[id];
    int32_t other = sampler_pick(g->sampler, rest, trit_session_length(g->session));
    *token = other < 0 ? *token : other;
    free(rest);
    return 0;
}

/* Lets a tag through the mask if it is `welcome`, and returns its token; otherwise -1. */
static int32_t unmask(const struct generation *g, const char *tag, bool welcome, float *allowed)
{
    int32_t token = welcome ? tokenizer_find(g->tokenizer, tag) : -1;
    if (token < 0 || (size_t)token >= g->vocabulary)
        return -1;
    allowed[token] = trit_session_logits(g->session)[token];
    return token;
}

/* The mask comes before every sampling filter, so that these see only what is allowed. */
static int pick_constrained(struct generation *g, int32_t *token, struct trit_error *err)
{
    float *allowed;
    int rc = matcher_filter(g->constraint, trit_session_logits(g->session), &allowed, err);
    if (rc)
        return rc;
    bool may_think = g->options->reply.mode == REPLY_CHAT && !g->result->tokens;
    int32_t think = unmask(g, THINK_OPEN, may_think, allowed);
    int32_t call = unmask(g, CALL_OPEN, g->options->may_call_instead && !g->answering, allowed);
    rc = pick(g, allowed, token, err);
    if (rc || *token == think)
        return rc;
    if (*token == call) {
        g->constraint = NULL;
        return 0;
    }
    g->answering |= !is_blank(visible_text(g, *token));
    return matcher_accept(g->constraint, *token, err);
}

/* The model runs only when another token is wanted, and on forced tokens in one batch. */
static int catch_up(struct generation *g, struct trit_error *err)
{
    if (!g->pending.count)
        return 0;
    int rc = trit_session_append(g->session, g->pending.ids, g->pending.count, NULL, err);
    if (!rc) {
        g->result->evaluated += g->pending.count;
        g->pending.count = 0;
    }
    return rc;
}

static int emit_sampled(struct generation *g, struct trit_error *err)
{
    int rc = catch_up(g, err);
    if (rc)
        return rc;
    const float *logits = trit_session_logits(g->session);
    bool thinking = reply_is_thinking(g->reply);
    bool constrained = g->constraint && !thinking;
    int32_t token;
    rc = constrained ? pick_constrained(g, &token, err) : pick(g, logits, &token, err);
    if (!rc && !constrained && reply_owes_answer(g->reply) &&
        tokenizer_is_stop(g->tokenizer, token))
        rc = pick_again(g, &token, err);
    if (rc)
        return rc;
    return thinking ? emit_reasoning(g, token, err) : emit(g, token, logits, err);
}

/* The loop */

static int flush(struct generation *g, struct trit_error *err)
{
    struct generate_step step = {.token = -1, .reasoning = reply_is_thinking(g->reply)};
    int rc = reply_finish(g->reply, g->result->finish != FINISH_STOP_TOKEN, &step.delta, err);
    if (rc)
        return rc;
    if (g->options->on_token && step.delta.count)
        g->options->on_token(g->options->user, &step);
    g->result->stop_string = reply_stopped_by(g->reply);
    if (g->result->stop_string)
        finish(g, FINISH_STOP_STRING);
    return 0;
}

static int run(struct generation *g, struct trit_error *err)
{
    double started = clock_seconds();
    int rc = 0;
    while (!rc && !g->finished && tokens_left(g))
        rc = must_close(g) ? force(g, &g->closing, err) : emit_sampled(g, err);
    g->result->seconds = clock_seconds() - started;
    return rc ? rc : flush(g, err);
}

int generate(struct trit_session *session, const struct generate_options *options,
             struct generate_result *result, struct trit_error *err)
{
    struct generation g = {.session = session,
                           .options = options,
                           .constraint = options->constraint,
                           .result = result};
    *result = (struct generate_result){0};
    int rc = start(&g, err);
    session_stream(session, true);
    if (!rc)
        rc = run(&g, err);
    session_stream(session, false);
    sampler_free(g.sampler);
    reply_free(g.reply);
    free(g.closing.ids);
    free(g.bare_tag.ids);
    free(g.pending.ids);
    free(g.top);
    return rc;
}
