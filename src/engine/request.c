/* The owner's side of a request. All that it asks of the engine is posted to the loop. */
#include "engine/request.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "engine/choice.h"
#include "engine/model.h"
#include "engine/sample/repetition.h"
#include "engine/session.h"

enum {
    MAX_CHOICES = 1 << 16,
    TOKEN_TEXT_BYTES = 64, /* An event is expected to carry no more text than this. */
};

struct engine_request {
    struct trit_model *model;
    struct loop *loop;
    struct tenant tenant;
    struct event_queue queue;
    struct active_request *active;
    const struct task *after;
    struct idle_job *next_turn;
    struct loop_command start, update, compute_ahead, release;
    atomic_bool cancelled, ends_thinking;
};

struct engine_submission engine_submission_defaults(void)
{
    return (struct engine_submission){
        .options = generate_defaults(), .n_choices = 1, .max_drafts = SIZE_MAX};
}

/* On the engine's thread */

static void start(void *user)
{
    struct engine_request *r = user;
    active_request_start(r->active, r->after);
}

static void update(void *user)
{
    struct engine_request *r = user;
    if (r->ends_thinking)
        active_request_end_thinking(r->active);
    if (r->cancelled)
        active_request_cancel(r->active);
    active_request_resume(r->active);
}

static void compute_ahead(void *user)
{
    struct engine_request *r = user;
    struct cache_request origin;
    active_request_cancel(r->active);
    if (active_request_origin(r->active, &origin))
        idle_work_compute(&r->loop->idle_work, r->next_turn, &origin);
    else
        idle_job_free(r->next_turn);
    engine_show_stats(&r->loop->engine);
}

static void release(void *user)
{
    struct engine_request *r = user;
    active_request_free(r->active);
    event_queue_free(&r->queue);
    free(r);
}

/* Submitting */

static int check(const struct trit_model *model, const struct engine_submission *s,
                 struct trit_error *err)
{
    const struct generate_options *o = &s->options;
    const size_t vocabulary = trit_model_info(model)->vocabulary;
    if (s->n_choices > MAX_CHOICES)
        return fail(err, TRIT_E_ARGUMENT, "n: %zu is more than %d", s->n_choices, MAX_CHOICES);
    for (size_t i = 0; i < o->n_stop_token_ids; i++)
        if (o->stop_token_ids[i] < 0 || (size_t)o->stop_token_ids[i] >= vocabulary)
            return fail(err, TRIT_E_ARGUMENT,
                        "stop_token_ids: token %d is outside the vocabulary of %zu",
                        o->stop_token_ids[i], vocabulary);
    const int rc = sampling_check(&o->sampling, err);
    return rc ? rc : engine_check_prompt(model, &s->prompt, err);
}

int engine_submit(struct engine_request **out, struct trit_model *model,
                  const struct engine_submission *submission, struct trit_error *err)
{
    const struct token_index *index = NULL;
    int rc = check(model, submission, err);
    if (!rc && (submission->grammar || submission->call_grammar))
        rc = engine_token_index(model, &index, err);
    if (rc)
        return rc;
    struct engine_request *r = calloc(1, sizeof *r);
    if (!r)
        return fail_nomem(err);
    r->model = model;
    r->loop = engine_loop(model);
    r->tenant = submission->tenant;
    r->after = submission->after ? session_task(submission->after) : NULL;
    r->start = (struct loop_command){.run = start, .user = r};
    r->update = (struct loop_command){.run = update, .user = r};
    r->compute_ahead = (struct loop_command){.run = compute_ahead, .user = r};
    r->release = (struct loop_command){.run = release, .user = r};
    event_queue_init(&r->queue, submission->wake, submission->user);
    rc = active_request_new(&r->active, &r->loop->sampling, &r->queue, submission,
                            engine_tokenizer(model), index, err);
    if (rc) {
        event_queue_free(&r->queue);
        free(r);
        return rc;
    }
    *out = r; /* The owner's `wake` may look for it before this call returns. */
    loop_post(r->loop, &r->start);
    return 0;
}

/* Following */

const struct engine_event *engine_request_wait(struct engine_request *request, double seconds)
{
    bool resume;
    const struct engine_event *event = event_queue_take(&request->queue, seconds, &resume);
    if (resume)
        loop_post(request->loop, &request->update);
    return event;
}

const struct engine_event *engine_request_poll(struct engine_request *request)
{
    return engine_request_wait(request, 0);
}

void engine_request_cancel(struct engine_request *request)
{
    request->cancelled = true;
    loop_post(request->loop, &request->update);
}

void engine_request_end_thinking(struct engine_request *request)
{
    request->ends_thinking = true;
    loop_post(request->loop, &request->update);
}

void engine_request_compute_ahead(struct engine_request *request, const struct trit_prompt *next)
{
    assert(!request->next_turn);
    if (!engine_check_prompt(request->model, next, NULL) &&
        !idle_job_new(&request->next_turn, &request->tenant, next, NULL))
        loop_post(request->loop, &request->compute_ahead);
}

void engine_request_free(struct engine_request *request)
{
    if (!request)
        return;
    event_queue_close(&request->queue);
    active_request_drop_borrowed(request->active);
    loop_post(request->loop, &request->release);
}

/* Memory */

static size_t bytes_of_matcher(const struct grammar *grammar, size_t vocabulary)
{
    return grammar ? matcher_bytes(grammar, vocabulary) : 0;
}

uint64_t engine_request_bytes(const struct trit_model *model,
                              const struct engine_submission *submission)
{
    const struct trit_model_info *info = trit_model_info(model);
    const struct generate_options *o = &submission->options;
    const struct trit_prompt *prompt = &submission->prompt;
    const uint64_t n = max_size(submission->n_choices, 1), row = info->vocabulary * sizeof(float);
    const uint64_t matchers = bytes_of_matcher(submission->grammar, info->vocabulary) +
                              bytes_of_matcher(submission->call_grammar, info->vocabulary);
    const uint64_t choice = sizeof(struct choice) + sizeof(struct repetition) +
                            (prompt->count + KV_PAGE) * (sizeof(int32_t) + sizeof(uint64_t)) +
                            sampler_bytes(&o->sampling, info->vocabulary, info->context) +
                            (o->min_tokens ? row : 0) + matchers;
    const uint64_t event = sizeof(struct engine_event) + sizeof(struct reply_part) +
                           o->top_logprobs * sizeof(struct token_score) + TOKEN_TEXT_BYTES;
    const uint64_t events = min_size(o->max_tokens, EVENT_QUEUE_BOUND) + n * MAX_TENTATIVE;
    uint64_t bytes = sizeof(struct engine_request) + row + n * choice + 2 * events * event;
    for (size_t i = 0; i < prompt->n_images; i++)
        bytes += 3 * prompt->images[i].width * prompt->images[i].height;
    return bytes;
}
