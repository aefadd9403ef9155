/* The logarithms of the probabilities that a model's logits stand for. */
#ifndef TRIT_ENGINE_SAMPLE_LOGPROBS_H
#define TRIT_ENGINE_SAMPLE_LOGPROBS_H

#include "base/common.h"

#define LOGPROB_LEAST (-9999.0F) /* It stands for "impossible", which JSON cannot spell. */

struct token_score {
    int32_t token;
    float logprob;
};

/* Returns the log probability of `token`. Fills `top` with the *n_top likeliest tokens, the lower
 * id first on a tie, and lowers *n_top if fewer are possible. NaN counts as minus infinity, and
 * every result lies between LOGPROB_LEAST and 0. */
float logprobs_score(const float *logits, size_t vocabulary, int32_t token, struct token_score *top,
                     size_t *n_top);

#endif
