/* The angles of rotary position embedding. */
#ifndef TRIT_MODEL_ROPE_H
#define TRIT_MODEL_ROPE_H

#include "compute/backend.h"
#include "model/hparams.h"

struct rope {
    size_t pairs;
    float magnitude;
    float frequencies[MAX_HEAD_DIM / 2];
};

/* `divisors` is NULL, or has one entry for each pair. */
void rope_init(struct rope *rope, const struct rope_params *params, const float *divisors);

/* The cosines of every pair, then the sines, all times the magnitude. */
void rope_angles(const struct rope *rope, size_t position, float *out);

#endif
