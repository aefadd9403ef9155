/* The engine's side of a request: one prompt, and the replies that are forked from it.
 *
 * The first choice's task computes the prompt. After each pass, the choices that have logits are
 * sampled in parallel, each one's draft rows in order, and are then given their next work. */
#ifndef TRIT_ENGINE_ACTIVE_REQUEST_H
#define TRIT_ENGINE_ACTIVE_REQUEST_H

#include "engine/event_queue.h"
#include "engine/outputs.h"
#include "engine/state.h"

struct active_request;

/* A sampling round gathers the choices that have logits to sample. Set the first two fields; the
 * last starts as NULL. */
struct sampling_round {
    struct engine *engine;
    struct outputs *outputs;
    struct choice *first;
};

/* Samples them all on the model's pool, posts their events and starts their next work. */
void sampling_round_run(struct sampling_round *round);

/* For the request's owner */

/* The submission has been checked. `index` is NULL if it has no grammar. */
int active_request_new(struct active_request **out, struct sampling_round *round,
                       struct event_queue *queue, const struct engine_submission *submission,
                       const struct tokenizer *tokenizer, const struct token_index *index,
                       struct trit_error *err);
/* Once the queue is closed, frees all that points into the memory which the submission borrows. */
void active_request_drop_borrowed(struct active_request *r);

/* For the engine's thread, between steps */

/* `from` is NULL, or an idle task whose sequence stands in for the prompt's first tokens. */
void active_request_start(struct active_request *r, const struct task *from);
/* Lets the choices go on that a full queue has paused. */
void active_request_resume(struct active_request *r);
void active_request_cancel(struct active_request *r);
void active_request_end_thinking(struct active_request *r);
/* Gives the prompt as the cache knew it. Returns false unless the request has ended after its
 * prompt was cached, and nothing has been evicted on command since it started. */
bool active_request_origin(struct active_request *r, struct cache_request *out);
/* active_request_drop_borrowed must have been called. */
void active_request_free(struct active_request *r);

#endif
