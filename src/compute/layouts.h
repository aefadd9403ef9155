/* The kinds of matrix that the kernels multiply. Each back end arranges their bytes its own way. */
#ifndef TRIT_COMPUTE_LAYOUTS_H
#define TRIT_COMPUTE_LAYOUTS_H

#include "format/kquant.h"
#include "format/source.h"

enum matrix_layout {
    /* Signs, two-bit codes and base-3 digits, with a scale for each 128. */
    LAYOUT_BITS1,
    LAYOUT_BITS2,
    LAYOUT_TRITS,
    /* Integers with a scale for each 32, and in the last two an offset. */
    LAYOUT_Q8,
    LAYOUT_Q4,
    LAYOUT_Q4M,
    LAYOUT_Q5M,
    /* The groups of kquant.h. This is one arrangement, with as many bit planes as a code needs. */
    LAYOUT_K2,
    LAYOUT_K3,
    LAYOUT_K4,
    LAYOUT_K5,
    LAYOUT_K6,
    LAYOUT_F32,
    LAYOUT_F16,
    LAYOUT_BF16,
    LAYOUT_COUNT,
};

static inline bool layout_has_offsets(enum matrix_layout layout)
{
    return layout == LAYOUT_Q4M || layout == LAYOUT_Q5M;
}

static inline bool layout_is_k(enum matrix_layout layout)
{
    return layout >= LAYOUT_K2 && layout <= LAYOUT_K6;
}

static inline size_t layout_k_bits(enum matrix_layout layout)
{
    return (size_t)(layout - LAYOUT_K2) + 2;
}

static inline enum packing layout_k_packing(enum matrix_layout layout)
{
    return (enum packing)(PACK_Q2_K + (layout - LAYOUT_K2));
}

static inline enum matrix_layout layout_for(const struct source *source)
{
    if (packing_is_k(source->plain))
        return (enum matrix_layout)(LAYOUT_K2 + (source->plain - PACK_Q2_K));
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
    case PACK_Q5_1:
        return LAYOUT_Q5M;
    case PACK_F16:
        return LAYOUT_F16;
    case PACK_BF16:
        return LAYOUT_BF16;
    default:
        return LAYOUT_F32;
    }
}

#endif
