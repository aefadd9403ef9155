/* Requests, their replies, and the replies that a plain loop over a session gives. */
#ifndef TRIT_TESTS_REPLIES_H
#define TRIT_TESTS_REPLIES_H

#include "texts.h"

#include <math.h>

#include "engine/request.h"

enum { MOST_TOKENS = 700, MOST_CHOICES = 4 };

struct tokens {
    int32_t ids[MOST_TOKENS];
    size_t count;
};

/* What a request's events have said so far. It starts zeroed. */
struct heard {
    struct tokens choices[MOST_CHOICES];
    struct generate_result results[MOST_CHOICES];
    size_t progress, finished;
    struct engine_counts counts;
    bool ended;
    int rc;
};

/* Its reply has exactly `length` tokens. */
static inline struct engine_submission submission_for(const int32_t *prompt, size_t count,
                                                      size_t length, uint64_t seed)
{
    struct engine_submission s = engine_submission_defaults();
    s.prompt = (struct trit_prompt){.tokens = prompt, .count = count};
    s.options.max_tokens = length;
    s.options.ignore_eos = true;
    s.options.sampling.seed = seed;
    return s;
}

static inline struct engine_request *post(struct trit_model *model, struct engine_submission s)
{
    struct engine_request *request = NULL;
    struct trit_error err;
    check(engine_submit(&request, model, &s, &err), &err);
    return request;
}

static inline void hear(struct heard *h, const struct engine_event *e)
{
    struct tokens *choice = &h->choices[e->choice];
    if (e->kind == ENGINE_TOKEN && e->step.token >= 0)
        choice->ids[choice->count++] = e->step.token;
    if (e->kind == ENGINE_FINISH)
        h->results[e->choice] = e->result;
    h->progress += e->kind == ENGINE_PROGRESS;
    h->finished += e->kind == ENGINE_FINISH;
    h->counts = e->counts;
    h->ended = e->kind == ENGINE_END;
    h->rc = e->error ? e->error->status : 0;
}

static inline void hear_so_far(struct heard *h, struct engine_request *request)
{
    for (const struct engine_event *e; (e = engine_request_poll(request));)
        hear(h, e);
}

/* It frees the request. */
static inline void hear_out(struct heard *h, struct engine_request *request)
{
    while (!h->ended)
        hear(h, engine_request_wait(request, INFINITY));
    engine_request_free(request);
}

static inline struct heard request_alone(struct trit_model *model, struct engine_submission s)
{
    struct heard h = {0};
    hear_out(&h, post(model, s));
    return h;
}

/* The reply to submission_for's request, from a sampler that is given every whole row of a session
 * which uses neither the cache nor drafts. */
static inline struct tokens plain_reply(struct trit_model *model, const struct engine_submission *s,
                                        size_t choice)
{
    const struct tokenizer *tokenizer = engine_tokenizer(model);
    struct trit_session *session = open_session(model);
    struct sampling settings = s->options.sampling;
    struct sampler *sampler = NULL;
    struct tokens reply = {0};
    struct trit_error err;
    settings.seed += choice;
    check(sampler_new(&sampler, &settings, tokenizer, VOCABULARY, trit_model_info(model)->context,
                      &err),
          &err);
    for (int32_t id = 0; id < VOCABULARY; id++)
        if (!tokenizer_text(tokenizer, id).size || tokenizer_is_stop(tokenizer, id))
            sampler_forbid(sampler, id);
    session_limit_drafts(session, 0);
    const int32_t *next = s->prompt.tokens;
    for (size_t count = s->prompt.count; reply.count < s->options.max_tokens; count = 1) {
        check(trit_session_append(session, next, count, NULL, &err), &err);
        for (size_t i = 0; i < count; i++)
            sampler_accept(sampler, next[i]);
        reply.ids[reply.count] =
            sampler_pick(sampler, trit_session_logits(session), trit_session_length(session));
        next = &reply.ids[reply.count++];
    }
    sampler_free(sampler);
    trit_session_free(session);
    return reply;
}

static inline void expect_plain_replies(struct trit_model *model, const struct engine_submission *s,
                                        const struct heard *h)
{
    assert_int_equal(h->rc, 0);
    assert_int_equal(h->finished, s->n_choices);
    for (size_t i = 0; i < s->n_choices; i++) {
        const struct tokens plain = plain_reply(model, s, i);
        assert_int_equal(h->choices[i].count, plain.count);
        assert_memory_equal(h->choices[i].ids, plain.ids, plain.count * sizeof *plain.ids);
    }
}

#endif
