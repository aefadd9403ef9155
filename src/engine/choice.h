/* One reply of a request: a task, and the generation that feeds it. */
#ifndef TRIT_ENGINE_CHOICE_H
#define TRIT_ENGINE_CHOICE_H

#include "engine/generation.h"
#include "engine/outputs.h"
#include "engine/request_log.h"
#include "engine/task.h"

/* What the choices of one request have in common. */
struct choice_context {
    struct engine_submission submission; /* Its prompt keeps only its count. */
    const struct tokenizer *tokenizer;
    const struct token_index *index; /* It is NULL if there is no grammar. */
    size_t vocabulary, context;
    const struct outputs *outputs;
    float *prompt_logits; /* They are freed once every choice has had its first step. */
    struct request_log log;
    bool ends_thinking;
};

enum choice_state {
    CHOICE_COMPUTING, /* It waits for the prompt, or its task has work. */
    CHOICE_SAMPLING,  /* It has logits. */
    CHOICE_WANTS_ROW, /* It needs the whole of choice_output's row to go on. */
    CHOICE_READY,     /* Its task has new tokens, and can be started unless the queue is full. */
    CHOICE_FINISHED,
    CHOICE_FAILED, /* The error is in its task's work. */
};

struct choice {
    struct task task; /* It comes first, so that a task's address is its choice's. */
    struct choice_context *shared;
    size_t index;
    enum choice_state state;
    struct choice *next; /* This is the next in the round of sampling. */

    /* These point into memory that is borrowed from the owner. So a thread uses them only between
     * event_queue_enter and event_queue_leave, which keep the owner from freeing it. */
    struct generation *generation;
    struct matcher *constraint, *calls;

    int32_t named[SAMPLER_MAX_NAMED]; /* A pass reads this copy of what the sampler names. */
    struct draft_counts reported;     /* The log has been told of these. */
};

/* Picks tokens for as long as the last pass has logits for them, and leaves the choice in one of
 * the last four states. Choices may be sampled at once, on any threads. If the owner has closed the
 * queue, the choice is finished. */
void choice_sample(struct choice *c);
/* Returns the pass's output that the choice is to sample next. */
size_t choice_output(const struct choice *c);
/* Finishes or fails a choice that has been sampled before. */
void choice_stop(struct choice *c, enum finish_reason reason);
/* Frees the generation and the matchers. */
void choice_drop_generation(struct choice *c);

#endif
