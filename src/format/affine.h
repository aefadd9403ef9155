/* MLX's ordinary quantisation: each row is a stream of codes of a few bits, the first lowest, and
 * each group of them has a scale and a bias. A weight is scale * code + bias. */
#ifndef TRIT_FORMAT_AFFINE_H
#define TRIT_FORMAT_AFFINE_H

#include "format/packing.h"

struct affine {
    const uint8_t *codes, *scales, *biases;
    enum packing scale_type; /* This is a float type, and that of the biases too. */
    size_t bits, group;      /* There are 8 bits at most, and 32 divides the group. */
};

/* Q4_1 holds up to four bits exactly, if the scales are halves. More are rounded to Q8_0. */
static inline enum packing affine_packing(size_t bits)
{
    return bits <= 4 ? PACK_Q4_1 : PACK_Q8_0;
}

/* Converts `count` weights, which are whole groups, to that packing. */
void affine_convert(uint8_t *out, const struct affine *from, size_t count);

#endif
