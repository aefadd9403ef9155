#include "engine/sample/logprobs.h"

#include <math.h>

/* Keeps `top` in order, with logits for now in place of log probabilities. */
static void offer(struct token_score *top, size_t *count, size_t capacity, struct token_score score)
{
    if (*count == capacity && (!capacity || score.logprob <= top[capacity - 1].logprob))
        return;
    *count += *count < capacity;
    size_t at = *count - 1;
    for (; at && top[at - 1].logprob < score.logprob; at--)
        top[at] = top[at - 1];
    top[at] = score;
}

/* Two infinite logits are equal, and their difference is not a number. */
static float below(float logit, float best)
{
    return logit == best ? 0 : logit - best;
}

static float normalise(float logit, float best, double total)
{
    double logprob = below(logit, best) - log(total);
    return logit > -INFINITY && logprob > LOGPROB_LEAST ? (float)logprob : LOGPROB_LEAST;
}

float logprobs_score(const float *logits, size_t vocabulary, int32_t token, struct token_score *top,
                     size_t *n_top)
{
    size_t count = 0;
    float best = -INFINITY;
    for (size_t i = 0; i < vocabulary; i++)
        if (logits[i] > -INFINITY) {
            best = logits[i] > best ? logits[i] : best;
            offer(top, &count, *n_top, (struct token_score){(int32_t)i, logits[i]});
        }
    double total = 0;
    for (size_t i = 0; i < vocabulary; i++)
        if (logits[i] > -INFINITY)
            total += expf(below(logits[i], best));
    for (size_t i = 0; i < count; i++)
        top[i].logprob = normalise(top[i].logprob, best, total);
    *n_top = count;
    return normalise(logits[token], best, total);
}
