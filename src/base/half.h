/* 16-bit floats, in portable C. */
#ifndef TRIT_BASE_HALF_H
#define TRIT_BASE_HALF_H

#include <stdint.h>
#include <string.h>

typedef uint16_t half; /* the bits of an IEEE binary16 */

#define HALF_MAX 65504.0f

static inline float float_from_bits(uint32_t bits)
{
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static inline uint32_t float_bits(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

/* From any address: blocks in files are not aligned. */
static inline half half_load(const void *p)
{
    half h;
    memcpy(&h, p, sizeof h);
    return h;
}

static inline void half_store(void *p, half h)
{
    memcpy(p, &h, sizeof h);
}

static inline float half_to_float(half h)
{
    uint32_t sign = (uint32_t)(h & 0x8000) << 16, rest = h & 0x7fff;
    uint32_t bits = rest >= 0x7c00   ? rest << 13 | 0x7f800000
                    : rest >= 0x0400 ? (rest << 13) + (112U << 23)
                                     : float_bits((float)rest * 0x1p-24f);
    return float_from_bits(sign | bits);
}

/* Rounds to nearest, ties to even. */
static inline half half_from_float(float x)
{
    uint32_t sign = float_bits(x) >> 16 & 0x8000, rest = float_bits(x) & 0x7fffffff;
    if (rest >= 143U << 23)
        return (half)(sign | (rest > 0x7f800000 ? 0x7e00 : 0x7c00));
    if (rest < 113U << 23) /* subnormal: the last place of 0.5 is that of a subnormal half */
        return (half)(sign | (float_bits(float_from_bits(rest) + 0.5f) - float_bits(0.5f)));
    return (half)(sign | (rest - (112U << 23) + 0xfff + (rest >> 13 & 1)) >> 13);
}

static inline float bfloat_to_float(uint16_t b)
{
    return float_from_bits((uint32_t)b << 16);
}

#endif
