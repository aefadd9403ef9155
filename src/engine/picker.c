#include "engine/picker.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

static bool is_listed_stop(const struct generate_options *o, int32_t token)
{
    for (size_t i = 0; i < o->n_stop_token_ids; i++)
        if (o->stop_token_ids[i] == token)
            return true;
    return false;
}

bool picker_is_stop(const struct picker *p, int32_t token)
{
    return tokenizer_is_stop(p->tokenizer, token) || is_listed_stop(p->options, token);
}

int picker_init(struct picker *p, const struct reply_setup *setup, struct trit_error *err)
{
    const struct generate_options *o = setup->options;
    struct sampling sampling = o->sampling;
    sampling.seed += setup->choice;
    *p = (struct picker){.options = o,
                         .tokenizer = setup->tokenizer,
                         .vocabulary = setup->vocabulary,
                         .position = setup->position,
                         .constraint = setup->constraint,
                         .calls = setup->calls};
    int rc = sampler_new(&p->sampler, &sampling, p->tokenizer, p->vocabulary, setup->context, err);
    if (rc)
        return rc;
    for (int32_t id = 0; (size_t)id < p->vocabulary; id++)
        if (!tokenizer_text(p->tokenizer, id).size ||
            (o->ignore_eos && tokenizer_is_stop(p->tokenizer, id) && !is_listed_stop(o, id)))
            sampler_forbid(p->sampler, id);
    if (o->no_calls)
        sampler_forbid(p->sampler, tokenizer_find(p->tokenizer, CALL_OPEN));
    for (size_t i = 0; i < setup->n_prompt; i++)
        sampler_accept(p->sampler, setup->prompt[i]);
    return 0;
}

void picker_free(struct picker *p)
{
    sampler_free(p->sampler);
    free(p->masked);
}

static bool constrains_answer(const struct picker *p, const struct reply *reply)
{
    return p->constraint && !reply_is_thinking(reply);
}

static bool constrains_call(const struct picker *p)
{
    return p->calls && matcher_in_call(p->calls);
}

bool picker_is_constrained(const struct picker *p, const struct reply *reply)
{
    return constrains_answer(p, reply) || constrains_call(p);
}

/* While the answer's grammar holds, there is no call to follow. */
int picker_accept(struct picker *p, const struct reply *reply, int32_t token, struct span text,
                  struct trit_error *err)
{
    sampler_accept(p->sampler, token);
    p->accepted++;
    return p->calls && !p->constraint ? matcher_follow(p->calls, text, reply_in_call(reply), err)
                                      : 0;
}

static bool is_too_short(const struct picker *p)
{
    return p->accepted < p->options->min_tokens;
}

struct sampler_needs picker_needs(const struct picker *p, const struct reply *reply)
{
    const bool whole = p->options->logprobs || picker_is_constrained(p, reply) || is_too_short(p);
    return whole ? (struct sampler_needs){0} : sampler_needs(p->sampler);
}

/* Sampling */

static int32_t sample(struct picker *p, const float *logits)
{
    return sampler_pick(p->sampler, logits, p->position + p->accepted);
}

static int32_t sample_selection(struct picker *p, const struct selection *selection)
{
    int32_t tokens[MAX_TOP];
    float logits[MAX_TOP];
    assert(selection->k <= MAX_TOP);
    for (size_t i = 0; i < selection->k; i++) {
        tokens[i] = (int32_t)selection->top[i].column;
        logits[i] = selection->top[i].value;
    }
    const struct sampler_candidates candidates = {tokens, logits, selection->k, selection->values};
    return sampler_pick_among(p->sampler, &candidates, p->position + p->accepted);
}

/* A stop token is picked only if nothing else is possible. */
static int sample_without_stops(struct picker *p, const float *logits, int32_t *token,
                                struct trit_error *err)
{
    const struct generate_options *o = p->options;
    if (!p->masked && !(p->masked = calloc(p->vocabulary + 1, sizeof *p->masked)))
        return fail_nomem(err);
    for (size_t id = 0; id < p->vocabulary; id++)
        p->masked[id] = tokenizer_is_stop(p->tokenizer, (int32_t)id) ? -INFINITY : logits[id];
    for (size_t i = 0; i < o->n_stop_token_ids; i++)
        p->masked[o->stop_token_ids[i]] = -INFINITY;
    *token = sample(p, p->masked);
    if (*token < 0)
        *token = sample(p, logits);
    return 0;
}

static int fail_to_pick(const struct picker *p, struct trit_error *err)
{
    if ((p->constraint || constrains_call(p)) && p->options->sampling.n_biases)
        return fail(err, TRIT_E_ARGUMENT,
                    "no token can be picked: the logit bias forbids all that the format allows");
    return fail(
        err, TRIT_E_FORMAT,
        "no token can be picked: every logit is NaN or ruled out; the model may be damaged");
}

static int pick_from(struct picker *p, const float *logits, int32_t *token, struct trit_error *err)
{
    int rc = 0;
    if (is_too_short(p))
        rc = sample_without_stops(p, logits, token, err);
    else
        *token = sample(p, logits);
    return rc || *token >= 0 ? rc : fail_to_pick(p, err);
}

/* Without a grammar */

/* The model's stop token may not leave a thought without an answer. */
static bool stops_too_soon(const struct picker *p, const struct reply *reply, int32_t token)
{
    return reply_owes_answer(reply) && tokenizer_is_stop(p->tokenizer, token);
}

static int pick_freely(struct picker *p, const struct reply *reply, const float *logits,
                       int32_t *token, struct trit_error *err)
{
    int rc = pick_from(p, logits, token, err);
    return !rc && stops_too_soon(p, reply, *token) ? sample_without_stops(p, logits, token, err)
                                                   : rc;
}

static int32_t pick_among(struct picker *p, const struct reply *reply,
                          const struct selection *selection)
{
    if (!picker_needs(p, reply).n_top)
        return SAMPLER_NEEDS_ROW;
    const int32_t token = sample_selection(p, selection);
    return token < 0 || stops_too_soon(p, reply, token) ? SAMPLER_NEEDS_ROW : token;
}

/* With a grammar */

/* Lets a tag through the mask, and returns its token, or -1 if it is not one token. */
static int32_t unmask(const struct picker *p, const char *tag, const float *logits, float *allowed)
{
    const int32_t token = tokenizer_find(p->tokenizer, tag);
    if (token < 0 || (size_t)token >= p->vocabulary)
        return -1;
    allowed[token] = logits[token];
    return token;
}

/* The mask comes before every sampling filter, so that these see only what is allowed. */
static int pick_constrained(struct picker *p, const float *logits, int32_t *token,
                            struct trit_error *err)
{
    float *allowed;
    int rc = matcher_filter(p->constraint, logits, &allowed, err);
    if (rc)
        return rc;
    const bool may_think = p->options->reply.mode == REPLY_CHAT && !p->accepted;
    const bool may_call = p->options->may_call_instead && !p->answering;
    const int32_t think = may_think ? unmask(p, THINK_OPEN, logits, allowed) : -1;
    const int32_t call = may_call ? unmask(p, CALL_OPEN, logits, allowed) : -1;
    rc = pick_from(p, allowed, token, err);
    if (rc || *token == think)
        return rc;
    if (*token == call) {
        p->constraint = NULL;
        return 0;
    }
    p->answering |= span_trim(tokenizer_text(p->tokenizer, *token)).size > 0;
    return matcher_accept(p->constraint, *token, err);
}

static int pick_in_call(struct picker *p, const float *logits, int32_t *token,
                        struct trit_error *err)
{
    float *allowed;
    const int rc = matcher_filter(p->calls, logits, &allowed, err);
    return rc ? rc : pick_from(p, allowed, token, err);
}

int picker_take_text(struct picker *p, struct span text, bool *taken, struct trit_error *err)
{
    *taken = matcher_allows_text(p->constraint, text);
    if (!*taken)
        return 0;
    p->answering |= span_trim(text).size > 0;
    return matcher_accept_text(p->constraint, text, err);
}

/* A call that opens in mid-line would be known for one only by its name, when it may have strayed
 * from the strict tools' grammar. A newline in the place of its first token makes it known now. */
static int32_t break_line_before_call(const struct picker *p, const struct reply *reply,
                                      int32_t token)
{
    if (!p->calls || !reply_would_open_call(reply, tokenizer_text(p->tokenizer, token)))
        return token;
    const int32_t newline = tokenizer_find(p->tokenizer, "\n");
    return newline < 0 ? token : newline;
}

int picker_pick(struct picker *p, const struct reply *reply, struct host_logits row, int32_t *token,
                struct trit_error *err)
{
    if (row.all && constrains_call(p))
        return pick_in_call(p, row.all, token, err);
    if (row.all && constrains_answer(p, reply))
        return pick_constrained(p, row.all, token, err);
    int rc = 0;
    if (row.all)
        rc = pick_freely(p, reply, row.all, token, err);
    else
        *token = pick_among(p, reply, row.selection);
    if (!rc)
        *token = break_line_before_call(p, reply, *token);
    return rc;
}
