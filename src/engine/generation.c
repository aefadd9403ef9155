#include "engine/generation.h"

#include <assert.h>
#include <stdlib.h>

#include "engine/sample/repetition.h"
#include "engine/thought_limit.h"

struct generation {
    const struct generate_options *options;
    const struct tokenizer *tokenizer;
    struct token_sink sink;
    struct picker picker;
    struct thought_limit thought;
    struct reply *reply;
    struct repetition loop;
    struct token_score *top;

    size_t limit;              /* The reply may have this many tokens. */
    struct token_list pending; /* These are in the reply, but the model has not run them. */
    struct generate_result result;
    bool finished;
    bool model_stopped; /* The model itself chose to end, so an open call may be completed. */
};

int generation_new(struct generation **out, const struct reply_setup *setup, struct token_sink sink,
                   struct trit_error *err)
{
    const struct generate_options *o = setup->options;
    struct generation *g = calloc(1, sizeof *g);
    if (!g)
        return fail_nomem(err);
    assert(setup->position <= setup->context);
    const size_t room = setup->context - setup->position;
    g->options = o;
    g->tokenizer = setup->tokenizer;
    g->sink = sink;
    g->limit = min_size(o->max_tokens, room);
    g->result.finish = o->max_tokens <= room ? FINISH_MAX_TOKENS : FINISH_CONTEXT_FULL;

    /* A call that began inside the block would have escaped the answer's grammar. */
    struct reply_options reply = o->reply;
    reply.strict_thought |= setup->constraint != NULL;
    g->top = calloc(min_size(o->top_logprobs, setup->vocabulary) + 1, sizeof *g->top);
    int rc = g->top ? reply_new(&g->reply, &reply, err) : fail_nomem(err);
    if (!rc)
        rc = picker_init(&g->picker, setup, err);
    if (!rc)
        rc = thought_limit_init(&g->thought, g->tokenizer, o, g->limit, err);
    if (rc) {
        generation_free(g);
        return rc;
    }
    *out = g;
    return 0;
}

void generation_free(struct generation *g)
{
    if (!g)
        return;
    picker_free(&g->picker);
    thought_limit_free(&g->thought);
    reply_free(g->reply);
    free(g->pending.ids);
    free(g->top);
    free(g);
}

const struct generate_result *generation_result(const struct generation *g)
{
    return &g->result;
}

struct sampler_needs generation_needs(const struct generation *g)
{
    return picker_needs(&g->picker, g->reply);
}

void generation_end_thinking(struct generation *g)
{
    thought_limit_reach(&g->thought, g->result.reasoning_tokens, THOUGHT_CUT_ON_REQUEST);
}

/* The text of a token */

static bool has_tools(const struct generation *g)
{
    return json_array_size(g->options->reply.tools.declared);
}

static bool is_tag(const struct generation *g, struct span text)
{
    return span_equals(text, THINK_OPEN) || span_equals(text, THINK_CLOSE) ||
           (has_tools(g) && (span_equals(text, CALL_OPEN) || span_equals(text, CALL_CLOSE)));
}

/* A stop token prints nothing, and nor does a control token unless it is a tag of the reply. */
static struct span visible_text(const struct generation *g, int32_t token)
{
    struct span text = tokenizer_text(g->tokenizer, token);
    if (picker_is_stop(&g->picker, token) ||
        (tokenizer_is_control(g->tokenizer, token) && !is_tag(g, text)))
        text.size = 0;
    return text;
}

static bool is_in_stop_string(const struct generation *g, struct span text)
{
    const struct reply_options *o = &g->options->reply;
    for (size_t i = 0; i < o->n_stop_strings; i++)
        if (memmem(o->stop_strings[i], strlen(o->stop_strings[i]), text.data, text.size))
            return true;
    return false;
}

/* A control token that a stop string spells can end the reply, though it prints nothing. */
static int feed_reply(struct generation *g, int32_t token, struct span visible,
                      struct reply_delta *delta, struct trit_error *err)
{
    const struct span text = tokenizer_text(g->tokenizer, token);
    if (visible.size == text.size || picker_is_stop(&g->picker, token) ||
        !is_in_stop_string(g, text))
        return reply_feed(g->reply, visible, delta, err);
    return reply_feed_hidden(g->reply, text, delta, err);
}

/* Adding a token to the reply */

static void finish(struct generation *g, enum finish_reason reason)
{
    g->result.finish = reason;
    g->finished = true;
}

/* `logits` is NULL for a forced token. */
static void score(struct generation *g, struct generate_step *step, const float *logits)
{
    const size_t vocabulary = g->picker.vocabulary;
    step->top = g->top;
    step->n_top = min_size(g->options->top_logprobs, logits ? vocabulary : 1);
    if (logits)
        step->logprob = logprobs_score(logits, vocabulary, step->token, g->top, &step->n_top);
    else
        *g->top = (struct token_score){step->token, 0};
}

/* Returns whether the answer has become a loop. A loop in the reasoning only ends that. Text under
 * a grammar is left alone, since it may have to repeat, and is of no use unless it is whole. */
static bool watch_for_loop(struct generation *g, int32_t token)
{
    if (g->options->ignore_eos || picker_is_constrained(&g->picker, g->reply) ||
        !repetition_add(&g->loop, token, tokenizer_text(g->tokenizer, token)))
        return false;
    if (!reply_is_thinking(g->reply))
        return g->result.tokens >= g->options->min_tokens;
    memset(&g->loop, 0, sizeof g->loop);
    thought_limit_reach(&g->thought, g->result.reasoning_tokens, THOUGHT_CUT_BY_LOOP);
    return false;
}

static void check_for_end(struct generation *g, int32_t token)
{
    struct matcher *constraint = g->picker.constraint;
    if (reply_stopped_by(g->reply)) {
        finish(g, FINISH_STOP_STRING);
        return;
    }
    g->model_stopped = tokenizer_is_stop(g->tokenizer, token) || reply_made_its_call(g->reply) ||
                       (constraint && !reply_is_thinking(g->reply) && matcher_must_end(constraint));
    if (g->model_stopped || picker_is_stop(&g->picker, token))
        finish(g, FINISH_STOP_TOKEN);
    else if (watch_for_loop(g, token))
        finish(g, FINISH_LOOP);
}

static int emit(struct generation *g, int32_t token, const float *logits, struct trit_error *err)
{
    struct generate_step step = {.token = token, .reasoning = reply_is_thinking(g->reply)};
    const struct span text = visible_text(g, token);
    int rc = token_list_push(&g->pending, token, err);
    if (!rc)
        rc = feed_reply(g, token, text, &step.delta, err);
    if (!rc)
        rc = picker_accept(&g->picker, g->reply, token, text, err);
    if (rc)
        return rc;
    step.reasoning |= reply_is_thinking(g->reply);
    g->result.tokens++;
    g->result.reasoning_tokens += step.reasoning;
    if (g->options->logprobs)
        score(g, &step, logits);
    check_for_end(g, token);
    return g->sink.take(g->sink.user, &step, err);
}

/* Ending the thinking */

static size_t tokens_left(const struct generation *g)
{
    return g->finished ? 0 : g->limit - g->result.tokens;
}

/* Emits the tokens and empties their list. If one of them completes the opening of a call, the rest
 * are skipped. */
static int force(struct generation *g, struct token_list *tokens, struct trit_error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < tokens->count && tokens_left(g); i++)
        if (reply_is_thinking(g->reply) || reply_owes_answer(g->reply))
            rc = emit(g, tokens->ids[i], NULL, err);
    tokens->count = 0;
    return rc;
}

/* With a budget of nothing there is no thought, and so none is cut. */
static int close_thought_if_due(struct generation *g, struct trit_error *err)
{
    const enum thought_cut cut = thought_limit_check(&g->thought, g->reply, &g->result);
    if (g->finished || cut == THOUGHT_NOT_CUT)
        return 0;
    if (g->options->thinking_budget)
        g->result.thought_cut = cut;
    return force(g, &g->thought.closing, err);
}

/* Whether the model takes its thinking for finished, though it has not closed the block. */
static bool skips_closing_tag(const struct generation *g, int32_t token)
{
    return tokenizer_is_stop(g->tokenizer, token) ||
           (g->picker.constraint && has_tools(g) &&
            span_equals(tokenizer_text(g->tokenizer, token), CALL_OPEN));
}

/* One token may close the block, with its first `end` bytes, and start the answer. It loses a start
 * that breaks the constraint. */
static int emit_closing_token(struct generation *g, int32_t token, size_t end, const float *logits,
                              struct trit_error *err)
{
    const struct span text = visible_text(g, token), rest = {text.data + end, text.size - end};
    bool taken;
    int rc = picker_take_text(&g->picker, rest, &taken, err);
    if (rc || taken)
        return rc ? rc : emit(g, token, logits, err);
    rc = thought_limit_cut_tag(&g->thought, g->tokenizer, end, err);
    return rc ? rc : force(g, &g->thought.bare_tag, err);
}

static int emit_reasoning(struct generation *g, int32_t token, const float *logits,
                          struct trit_error *err)
{
    struct token_list *tag = &g->thought.bare_tag;
    if (skips_closing_tag(g, token) && tag->count && tokens_left(g) > tag->count)
        return force(g, tag, err);
    const size_t end =
        g->picker.constraint ? reply_thought_ends_at(g->reply, visible_text(g, token)) : 0;
    return end ? emit_closing_token(g, token, end, logits, err) : emit(g, token, logits, err);
}

/* Calls within a thought are written freely, since the model may only be weighing them. So if it
 * stops after some that the strict tools do not allow, the thought is closed and it goes on. */
static int emit_stop_after_calls(struct generation *g, int32_t token, const float *logits,
                                 struct trit_error *err)
{
    bool valid;
    int rc = matcher_check_calls(g->picker.calls, reply_calls_in_thought(g->reply), &valid, err);
    if (rc || valid)
        return rc ? rc : emit(g, token, logits, err);
    struct token_list *tag = &g->thought.bare_tag;
    g->finished = !tag->count;
    for (size_t i = 0; !rc && i < tag->count && tokens_left(g); i++)
        rc = emit(g, tag->ids[i], NULL, err);
    tag->count = 0;
    return rc;
}

/* Steps */

/* It leaves `pending` empty if it needs the whole row. */
static int emit_picked(struct generation *g, struct host_logits row, struct trit_error *err)
{
    int32_t token;
    int rc = picker_pick(&g->picker, g->reply, row, &token, err);
    if (rc || token == SAMPLER_NEEDS_ROW)
        return rc;
    if (reply_is_thinking(g->reply))
        rc = emit_reasoning(g, token, row.all, err);
    else if (g->picker.calls && tokenizer_is_stop(g->tokenizer, token) &&
             reply_calls_in_thought(g->reply).size)
        rc = emit_stop_after_calls(g, token, row.all, err);
    else
        rc = emit(g, token, row.all, err);
    return rc ? rc : close_thought_if_due(g, err);
}

static int release_held_text(struct generation *g, struct trit_error *err)
{
    struct generate_step step = {.token = -1, .reasoning = reply_is_thinking(g->reply)};
    g->finished = true;
    int rc = reply_finish(g->reply, !g->model_stopped, &step.delta, err);
    if (rc)
        return rc;
    g->result.stop_string = reply_stopped_by(g->reply);
    if (g->result.stop_string)
        g->result.finish = FINISH_STOP_STRING;
    return step.delta.count ? g->sink.take(g->sink.user, &step, err) : 0;
}

int generation_step(struct generation *g, struct host_logits row, struct step_outcome *out,
                    struct trit_error *err)
{
    assert(!g->finished);
    g->pending.count = 0;
    int rc = close_thought_if_due(g, err);
    if (!rc && !g->pending.count && tokens_left(g))
        rc = emit_picked(g, row, err);
    if (rc)
        return rc;
    if (!tokens_left(g)) {
        *out = (struct step_outcome){.kind = STEP_ENDED_REPLY};
        return release_held_text(g, err);
    }
    assert(g->pending.count || !row.all);
    *out = (struct step_outcome){g->pending.count ? STEP_WANTS_PASS : STEP_WANTS_ROW,
                                 g->pending.ids, g->pending.count};
    return 0;
}

int generation_stop(struct generation *g, enum finish_reason reason, struct trit_error *err)
{
    assert(!g->finished);
    g->result.finish = reason;
    return release_held_text(g, err);
}
