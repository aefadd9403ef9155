#include "model/rope.h"

#include <math.h>

/* The pair that makes this many turns over the original context. */
static double pair_turning(const struct rope_params *p, double turns)
{
    return (double)p->dims * log(p->original_context / (2 * M_PI * turns)) / (2 * log(p->base));
}

/* How far a pair is slowed to the longer context: fast pairs not at all, slow ones fully. */
static double slowing(const struct rope_params *p, size_t pair, double frequency)
{
    if (p->scaling == ROPE_YARN) {
        double low = fmax(0, floor(pair_turning(p, p->beta_fast)));
        double high = fmin((double)p->dims - 1, ceil(pair_turning(p, p->beta_slow)));
        return ((double)pair - low) / fmax(0.001, high - low);
    }
    if (p->scaling == ROPE_LLAMA3) {
        double turns = p->original_context * frequency / (2 * M_PI);
        return (p->beta_fast - turns) / (p->beta_fast - p->beta_slow);
    }
    return 1;
}

void rope_init(struct rope *rope, const struct rope_params *params, const float *divisors)
{
    rope->pairs = params->dims / 2;
    rope->y_pairs = params->y_pairs;
    rope->x_pairs = params->x_pairs;
    rope->magnitude = (float)params->magnitude;
    for (size_t i = 0; i < rope->pairs; i++) {
        double frequency = pow(params->base, -(double)i / (double)rope->pairs);
        double w = fmin(1, fmax(0, slowing(params, i, frequency)));
        frequency *= 1 - w + w / params->factor;
        rope->frequencies[i] = (float)(divisors ? frequency / divisors[i] : frequency);
    }
}

/* The three axes take the pairs in turn, and t takes those that are left over. */
static uint32_t coordinate(const struct rope *rope, struct place place, size_t pair)
{
    if (pair % 3 == 1 && pair / 3 < rope->y_pairs)
        return place.y;
    return pair % 3 == 2 && pair / 3 < rope->x_pairs ? place.x : place.t;
}

void rope_angles(const struct rope *rope, struct place place, float *out)
{
    for (size_t i = 0; i < rope->pairs; i++) {
        /* In single precision, as trained. */
        float angle = (float)coordinate(rope, place, i) * rope->frequencies[i];
        out[i] = rope->magnitude * cosf(angle);
        out[rope->pairs + i] = rope->magnitude * sinf(angle);
    }
}
