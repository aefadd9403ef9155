/* Conversions between packings. Every packing reduces without loss to one of the plain ones: Q1_0,
 * PQ2_0, Q4_0, Q4_1, Q5_1, Q8_0, a K-quant or a float type. `count` is in values, and is whole
 * blocks of both sides. */
#ifndef TRIT_FORMAT_CODEC_H
#define TRIT_FORMAT_CODEC_H

#include "format/packing.h"

/* From any ternary packing but PQ2_0 itself. False if two Q2_0 blocks of a group need different
 * scales, which no Bonsai does. */
bool codec_to_pq2(uint8_t *out, const uint8_t *in, enum packing from, size_t count);

/* For the Q2_0 that codec_to_pq2 refuses. */
void codec_q2_to_q4(uint8_t *out, const uint8_t *in, size_t count);

/* Code j of a Q5_0 or Q5_1 block, where four bytes of top bits come before the nibbles. */
static inline int codec_five_bit_code(const uint8_t *codes, size_t j)
{
    return (codes[4 + j % 16] >> j / 16 * 4 & 15) | (codes[j / 8] >> j % 8 & 1) << 4;
}

/* Reorders those top bits, so that bit q of byte i belongs to code 4 q + i. */
void codec_tops_by_quad(uint8_t out[4], const uint8_t tops[4]);

/* From Q5_0 to Q5_1. A scale of 4096 or more makes an infinite offset. */
void codec_add_q5_offsets(uint8_t *out, const uint8_t *in, size_t count);

/* From MLX's words, scales and biases to Q1_0 or PQ2_0. False unless each bias puts zero in the
 * middle of the levels, with a scale that a half can hold. */
bool codec_from_mlx(uint8_t *out, enum packing to, const uint8_t *words, const uint8_t *scales,
                    const uint8_t *biases, enum packing scale_type, size_t count);

/* From a float type; the only conversion that rounds. */
void codec_to_q8(uint8_t *out, const uint8_t *in, enum packing from, size_t count);

/* Whether every scale, offset and float among `count` values of any packing is finite. */
bool codec_is_finite(const uint8_t *in, enum packing packing, size_t count);

/* From a plain packing or Q5_0. */
void codec_to_floats(float *out, const uint8_t *in, enum packing from, size_t count);

#endif
