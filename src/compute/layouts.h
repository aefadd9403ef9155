/* The kinds of matrix that the kernels multiply. Each back end arranges their bytes its own way. */
#ifndef TRIT_COMPUTE_LAYOUTS_H
#define TRIT_COMPUTE_LAYOUTS_H

#include "format/source.h"

enum matrix_layout {
    /* Signs, two-bit codes and base-3 digits, with a scale for each 128. */
    LAYOUT_BITS1,
    LAYOUT_BITS2,
    LAYOUT_TRITS,
    /* Integers with a scale for each 32, and in the last an offset. */
    LAYOUT_Q8,
    LAYOUT_Q4,
    LAYOUT_Q4M,
    LAYOUT_F32,
    LAYOUT_F16,
    LAYOUT_BF16,
    LAYOUT_COUNT,
};

static inline enum matrix_layout layout_for(const struct source *source)
{
    switch (source->plain) {
    case PACK_Q1_0:
        return LAYOUT_BITS1;
    case PACK_PQ2_0: /* whoever chose a base-3 file chose it for its size */
        return source->stored == PACK_PTQ1_0 || source->stored == PACK_TQ1_0 ? LAYOUT_TRITS
                                                                             : LAYOUT_BITS2;
    case PACK_Q8_0:
        return LAYOUT_Q8;
    case PACK_Q4_0:
        return LAYOUT_Q4;
    case PACK_Q4_1:
        return LAYOUT_Q4M;
    case PACK_F16:
        return LAYOUT_F16;
    case PACK_BF16:
        return LAYOUT_BF16;
    default:
        return LAYOUT_F32;
    }
}

#endif
