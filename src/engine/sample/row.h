/* A row of logits, and the filters that only raise a floor under it.
 *
 * Nothing here sorts or copies the logits. One pass finds the peak of each block of them, and later
 * passes skip the blocks that lie below the floor. */
#ifndef TRIT_ENGINE_SAMPLE_ROW_H
#define TRIT_ENGINE_SAMPLE_ROW_H

#include "engine/sample/sampler.h"

enum { ROW_BLOCK = 64 };

/* The owner allocates the arrays, and sets `blocks` before each survey. */
struct logit_row {
    size_t vocabulary, n_blocks;
    /* Each has ROW_BLOCK logits. NULL stands for minus infinity throughout. */
    const float **blocks;
    float *peaks;       /* Each is the best logit of its block. */
    double *cumulative; /* This is scratch for the weights of the peaks. */
    float top;          /* This is the best logit. */
};

/* Sets `peaks` and `top`, and returns the first token with that logit, or -1 if none is possible.
 * The other functions need a surveyed row whose top is finite. */
int32_t row_survey(struct logit_row *row);
/* Returns the k-th largest logit, or -FLT_MAX if fewer are possible. `heap` is scratch for k. */
float row_top_k_floor(const struct logit_row *row, float *heap, size_t k);
/* Returns the logit that lies n standard deviations of the finite logits below the top. */
float row_sigma_floor(const struct logit_row *row, float n);
/* Applies top-p, min-p and a positive temperature to the logits from `floor` up, and draws. */
int32_t row_draw(struct logit_row *row, const struct sampling *settings, float floor,
                 uint64_t *random);

#endif
