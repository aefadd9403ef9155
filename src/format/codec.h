/* Conversions between packings. Every packing reduces without loss to one of the plain ones: Q1_0,
 * PQ2_0, Q4_0, Q4_1, Q8_0 or a float type. `count` is in values, and is whole blocks of both sides.
 */
#ifndef TRIT_FORMAT_CODEC_H
#define TRIT_FORMAT_CODEC_H

#include "format/packing.h"

/* From any ternary packing but PQ2_0 itself. False if two Q2_0 blocks of a group need different
 * scales, which no Bonsai does. */
bool codec_to_pq2(uint8_t *out, const uint8_t *in, enum packing from, size_t count);

/* For the Q2_0 that codec_to_pq2 refuses. */
void codec_q2_to_q4(uint8_t *out, const uint8_t *in, size_t count);

/* From MLX's words, scales and biases to Q1_0 or PQ2_0. False unless each bias puts zero in the
 * middle of the levels, with a scale that a half can hold. */
bool codec_from_mlx(uint8_t *out, enum packing to, const uint8_t *words, const uint8_t *scales,
                    const uint8_t *biases, enum packing scale_type, size_t count);

/* From a float type; the only conversion that rounds. */
void codec_to_q8(uint8_t *out, const uint8_t *in, enum packing from, size_t count);

/* Whether every scale, offset and float among `count` values of any packing is finite. */
bool codec_is_finite(const uint8_t *in, enum packing packing, size_t count);

/* From a plain packing. */
void codec_to_floats(float *out, const uint8_t *in, enum packing from, size_t count);

#endif
