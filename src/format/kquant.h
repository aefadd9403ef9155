/* The K-quants, Q2_K to Q6_K. Each arranges a block of 256 weights in its own way, but all say the
 * same thing of a weight in run i of its group:
 *
 *     weight = scale * factor[i] * (code - zero) - min_scale * min[i]
 *
 * What differs follows from the bits of a code. This file reads any of them as such groups. */
#ifndef TRIT_FORMAT_KQUANT_H
#define TRIT_FORMAT_KQUANT_H

#include "base/half.h"
#include "format/packing.h"

enum { K_GROUP = 128, K_FACTOR_BYTES = 8 };

static inline size_t k_bits(enum packing packing)
{
    return (size_t)(packing - PACK_Q2_K) + 2;
}

/* The columns that share a factor and a min. */
static inline size_t k_run(size_t bits)
{
    return bits == 4 || bits == 5 ? 32 : 16;
}

/* Codes are centred on zero, or else there are mins. */
static inline bool k_has_mins(size_t bits)
{
    return bits != 3 && bits != 6;
}

static inline int k_zero(size_t bits)
{
    return k_has_mins(bits) ? 0 : 1 << (bits - 1);
}

struct k_group {
    uint8_t codes[K_GROUP];
    /* With 2 bits, each byte has a factor in its low nibble and a min in its high one. With 3 or 6,
     * each is a signed factor. With 4 or 5, four factors come before four mins. */
    uint8_t factors[K_FACTOR_BYTES];
    half scale, min_scale;
};

static inline int k_factor(const uint8_t *factors, size_t bits, size_t run)
{
    return bits == 2 ? factors[run] & 15 : (int8_t)factors[run];
}

static inline int k_min(const uint8_t *factors, size_t bits, size_t run)
{
    return bits == 2 ? factors[run] >> 4 : k_has_mins(bits) ? factors[4 + run] : 0;
}

/* Reads group `index` of the blocks at `in`. */
void k_group_read(struct k_group *g, const uint8_t *in, enum packing from, size_t index);
void k_group_to_floats(float out[K_GROUP], const struct k_group *g, size_t bits);

/* Back ends keep the codes in `bits` lines of 16 bytes, as planes of four bits, two bits and one
 * bit, in that order and from the low bits of a code up. Code 16 i + j is in byte j of its lines,
 * and a plane of width w has it in field i % (8 / w) of line i / (8 / w). */
void k_fold_codes(uint8_t *lines, const uint8_t codes[K_GROUP], size_t bits);

/* Where the plane of `width` bits keeps its part of codes 16 i to 16 i + 15. That plane exists if
 * `width & bits`. */
struct k_field {
    size_t line;
    int shift, place; /* the field's lowest bit in its byte, and in the code */
};

static inline struct k_field k_field(size_t bits, size_t width, size_t i)
{
    const size_t wider = bits & ~(2 * width - 1);
    return (struct k_field){wider + i * width / 8, (int)(i * width % 8), (int)wider};
}

#endif
