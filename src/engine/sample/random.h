/* The samplers' random numbers, which depend only on a seed and a position in the sequence. */
#ifndef TRIT_ENGINE_SAMPLE_RANDOM_H
#define TRIT_ENGINE_SAMPLE_RANDOM_H

#include <stdint.h>

/* The generator is SplitMix64. */
static inline uint64_t next_random(uint64_t *state)
{
    uint64_t x = *state += UINT64_C(0x9e3779b97f4a7c15);
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

static inline double next_uniform(uint64_t *state)
{
    return (double)(next_random(state) >> 11) * 0x1p-53;
}

static inline uint64_t random_start(uint64_t seed, uint64_t position)
{
    uint64_t state = next_random(&seed) + position;
    return next_random(&state);
}

#endif
