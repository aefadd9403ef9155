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
#include "engine/generate.h"

/* Start from engine_submission_defaults(). The prompt's tokens, marks and images are copied.
 * Everything else that is pointed to is borrowed until engine_request_free returns. */
struct engine_submission {
    struct trit_prompt prompt; /* its `progress` is not used */
    struct tenant tenant;
    bool no_cache; /* the request neither reads the cache nor leaves anything in it */

    struct generate_options options;
    /* The choices run together, from one prefill. Choice i samples with options.sampling.seed + i.
     * With none, the prompt is only computed and cached. */
    size_t n_choices;
    const struct grammar *grammar; /* or NULL; it governs all that follows the thinking */
    /* NULL, or a grammar of optional calls, which governs each call and leaves prose free. */
    const struct grammar *call_grammar;
    struct span continued; /* the prompt's last text, if the grammar is to start before it */
    size_t max_drafts;     /* in one pass; 0 turns speculation off */

    /* For timing at depth: NULL, or an idle session whose tokens stand in for the prompt's first
     * ones. It is left alone until the request ends. It implies `no_cache`. */
    const struct trit_session *after;

    /* May be NULL. It is called when an event is ready after the last engine_request_poll found
     * none, and for the first event. It runs on one of the engine's threads, so it must be quick
     * and must not call the engine. engine_request_free waits for it to return, and it is never
     * called after that. */
    void (*wake)(void *user);
    void *user;
};

enum engine_event_kind {
    ENGINE_PROGRESS, /* the first says that the request has left the waiting line */
    ENGINE_TOKEN,
    ENGINE_FINISH,
    ENGINE_END,
};

/* A request's counts up to and including an event, summed over its choices. */
struct engine_counts {
    size_t prompt_tokens;
    size_t reused_tokens, computed_tokens; /* of the prompt; they add up to it once it is done */
    size_t output_tokens, reasoning_tokens;
    size_t decoded_tokens; /* the output tokens that took a pass: all but each choice's first */
    uint64_t drafted, accepted;
    double queue_seconds, prefill_seconds, decode_seconds;
};

struct engine_event {
    enum engine_event_kind kind;
    struct engine_counts counts;
    size_t choice;                  /* of ENGINE_TOKEN and ENGINE_FINISH */
    struct generate_step step;      /* of ENGINE_TOKEN */
    struct generate_result result;  /* of ENGINE_FINISH */
    const struct trit_error *error; /* of ENGINE_END: NULL if every choice has finished */
};

struct engine_request;

/* One choice, generate_defaults(), the empty tenant, and as many drafts as pay. */
struct engine_submission engine_submission_defaults(void);

/* Checks the submission and queues it. It never waits for the engine, but it hashes the images, and
 * a model's first grammar has it sort the vocabulary. Free every request before its model. */
int engine_submit(struct engine_request **out, struct trit_model *model,
                  const struct engine_submission *submission, struct trit_error *err);

/* The next event, or NULL if there is none yet. It is valid until the next is asked for. */
const struct engine_event *engine_request_poll(struct engine_request *request);
/* The same, but it waits up to `seconds`, which may be INFINITY, before it returns NULL. */
const struct engine_event *engine_request_wait(struct engine_request *request, double seconds);

/* The choices that have begun finish with FINISH_CANCELLED, after the events that are queued
 * already. If the prompt is not done yet, the request ends with TRIT_E_CANCELLED. */
void engine_request_cancel(struct engine_request *request);
/* Closes the think block of every choice, as if its budget were spent. */
void engine_request_end_thinking(struct engine_request *request);
/* Cancels what is left, and drops the events. It waits at most for the picking of one round of this
 * request's tokens. NULL is ignored. */
void engine_request_free(struct engine_request *request);

/* The most host memory that such a request holds besides its pages: its tokens and images, the
 * samplers, the matchers, the rows of logits and a full queue. */
uint64_t engine_request_bytes(const struct trit_model *model,
                              const struct engine_submission *submission);

#endif
