/* The angles of rotary position embedding. */
#ifndef TRIT_MODEL_ROPE_H
#define TRIT_MODEL_ROPE_H

#include "compute/backend.h"
#include "model/hparams.h"

/* This is a token's position for RoPE. In text all three numbers are equal. In an image, y and x
 * add the row and the column. */
struct place {
    uint32_t t, y, x;
};

static inline struct place text_place(size_t position)
{
    return (struct place){(uint32_t)position, (uint32_t)position, (uint32_t)position};
}

struct rope {
    size_t pairs, y_pairs, x_pairs;
    float magnitude;
    float frequencies[MAX_HEAD_DIM / 2];
};

/* `divisors` is NULL, or has one entry for each pair. */
void rope_init(struct rope *rope, const struct rope_params *params, const float *divisors);

/* The cosines of every pair, then the sines, all times the magnitude. */
void rope_angles(const struct rope *rope, struct place place, float *out);

#endif
