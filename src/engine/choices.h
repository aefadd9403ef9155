/* The engine's side of a request: one prompt, and the replies that are forked from it.
 *
 * The first choice's task computes the prompt. After each pass, the choices that have logits are
 * sampled in parallel, each one's draft rows in order, and are then given their next work. */
#ifndef TRIT_ENGINE_CHOICES_H
#define TRIT_ENGINE_CHOICES_H

#include "engine/event_queue.h"
#include "engine/outputs.h"
#include "engine/state.h"

struct choices;

/* The choices that have logits to sample. Set the first two fields; the last starts as NULL. */
struct sampling_round {
    struct engine *engine;
    struct outputs *outputs;
    struct choice *first;
};

/* Samples them all on the model's pool, posts their events and starts their next work. */
void choices_sample(struct sampling_round *round);

/* For the request's owner */

/* The submission has been checked. `index` is NULL if it has no grammar. */
int choices_new(struct choices **out, struct sampling_round *round, struct event_queue *queue,
                const struct engine_submission *submission, const struct tokenizer *tokenizer,
                const struct token_index *index, struct trit_error *err);
/* Once the queue is closed, frees all that depends on what the owner has lent. */
void choices_return_loans(struct choices *c);
/* What a choice takes besides its tokens, its sampler and its matcher. */
size_t choices_bytes_each(void);

/* For the engine's thread, between steps */

/* `from` is NULL, or an idle task whose sequence stands in for the prompt's first tokens. */
void choices_start(struct choices *c, const struct task *from);
/* Lets the choices go on that a full queue has paused. */
void choices_resume(struct choices *c);
void choices_cancel(struct choices *c);
void choices_end_thinking(struct choices *c);
/* The loans must have been returned. */
void choices_free(struct choices *c);

#endif
