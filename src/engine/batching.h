/* Fills the batch of one pass: a row for each stream, its drafts, and chunks of the prompts. */
#ifndef TRIT_ENGINE_BATCHING_H
#define TRIT_ENGINE_BATCHING_H

#include "engine/outputs.h"
#include "engine/pooling.h"
#include "engine/state.h"

/* It starts zeroed, and is freed even after a failure. */
struct batching {
    struct pass pass;
    struct task **tasks; /* The pass's i-th segment is of the i-th of these. Streams come first. */
    size_t n_streams, n_drafts;
    bool encoded; /* An image has had its share of this step. */

    /* Each array has room for a full batch. */
    struct segment *segments;
    struct input_row *inputs;
    struct output *wanted;
    struct draft_memory *memories;
    size_t most_outputs;
    struct outputs outputs;
    struct pooling pooling;
};

int batching_init(struct batching *b, struct model *m, struct trit_error *err);
void batching_free(struct batching *b);

/* The running tasks that are ready must have their pages. */
void batching_fill(struct batching *b, struct engine *e);

#endif
