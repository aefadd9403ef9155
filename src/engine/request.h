/* A request asks the engine to continue a prompt, and is answered by a queue of events.
 *
 * The engine's thread does the work, and never waits for a request's owner: when the queue is full,
 * that request alone pauses. A request's events come in this order:
 *
 *     ENGINE_PROGRESS ...           while the prompt is computed
 *     ENGINE_TOKEN ... ENGINE_FINISH    for each choice; those of different choices interleave
 *     ENGINE_END                    always, and last; after a failure it may come at any point
 *
 * One thread at a time takes a request's events. The other calls may come from any thread, and none
 * of them waits for a pass. */
#ifndef TRIT_ENGINE_REQUEST_H
#define TRIT_ENGINE_REQUEST_H

#include "engine/cache/tenant.h"
#include "engine/generate_options.h"

/* Start from engine_submission_defaults(). The prompt's tokens, marks and images are copied.
 * Everything else that is pointed to is borrowed until engine_request_free returns. */
struct engine_submission {
    struct trit_prompt prompt; /* Its `progress` is not used. */
    struct tenant tenant;
    bool no_cache; /* The request neither reads the cache nor leaves anything in it. */

    struct generate_options options;
    /* The choices run together, from one prefill. Choice i samples with options.sampling.seed + i.
     * With none, the prompt is only computed and cached. */
    size_t n_choices;
    const struct grammar *grammar; /* Unless NULL, it governs all that follows the thinking. */
    /* Unless NULL, this grammar of optional calls governs each call and leaves prose free. */
    const struct grammar *call_grammar;
    struct span continued; /* The grammar starts before this text, which ends the prompt. */
    size_t max_drafts;     /* A pass checks at most this many; 0 turns speculation off. */

    /* For timing at depth, this may be an idle session whose tokens stand in for the prompt's first
     * ones. It is left alone until the request ends. It implies `no_cache`. */
    const struct trit_session *after;

    /* Unless NULL, this is called when an event is ready after the last engine_request_poll found
     * none, and for the first event. It runs on one of the engine's threads, so it must be quick
     * and must not call the engine. engine_request_free waits for it to return, and it is never
     * called after that. */
    void (*wake)(void *user);
    void *user;
};

enum engine_event_kind {
    ENGINE_PROGRESS, /* The first one says that the request has been admitted. */
    ENGINE_TOKEN,
    ENGINE_FINISH,
    ENGINE_END,
};

/* A request's counts up to and including an event, summed over its choices. */
struct engine_counts {
    size_t prompt_tokens;
    size_t reused_tokens, computed_tokens; /* These add up to the prompt once it is done. */
    size_t output_tokens, reasoning_tokens;
    size_t decoded_tokens; /* These output tokens took a pass: all but each choice's first. */
    uint64_t drafted, accepted;
    double queue_seconds, prefill_seconds, decode_seconds;
};

struct engine_event {
    enum engine_event_kind kind;
    struct engine_counts counts;
    size_t choice;                  /* ENGINE_TOKEN and ENGINE_FINISH have this, */
    struct generate_step step;      /* the former has a step, */
    struct generate_result result;  /* and the latter a result. */
    const struct trit_error *error; /* ENGINE_END has one unless every choice finished. */
};

struct engine_request;

/* The defaults are one choice, generate_defaults(), the empty tenant, and as many drafts as pay. */
struct engine_submission engine_submission_defaults(void);

/* Checks the submission and queues it. It never waits for the engine, but it hashes the images, and
 * a model's first grammar has it sort the vocabulary. Free every request before its model. */
int engine_submit(struct engine_request **out, struct trit_model *model,
                  const struct engine_submission *submission, struct trit_error *err);

/* Returns the next event, or NULL if there is none yet. It is valid until the next is asked for. */
const struct engine_event *engine_request_poll(struct engine_request *request);
/* Does the same, but waits up to `seconds`, which may be INFINITY, before it returns NULL. */
const struct engine_event *engine_request_wait(struct engine_request *request, double seconds);

/* The choices that have begun finish with FINISH_CANCELLED, after the events that are queued
 * already. If the prompt is not done yet, the request ends with TRIT_E_CANCELLED. */
void engine_request_cancel(struct engine_request *request);
/* Closes the think block of every choice, as if its budget were spent. */
void engine_request_end_thinking(struct engine_request *request);
/* Has the prompt computed that the request's conversation will probably send next, as far as the
 * model is idle until then (idle_work.h). It cancels what is left of the request, and may be called
 * once. It does nothing if the request was not cached or if memory is short. */
void engine_request_compute_ahead(struct engine_request *request, const struct trit_prompt *next);
/* Cancels what is left, and drops the events. It waits at most for the picking of one round of this
 * request's tokens. NULL is ignored. */
void engine_request_free(struct engine_request *request);

/* Returns the most host memory that such a request holds besides its pages: its tokens and images,
 * the samplers, the matchers, the rows of logits and a full queue. */
uint64_t engine_request_bytes(const struct trit_model *model,
                              const struct engine_submission *submission);

#endif
