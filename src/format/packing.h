/* The ways in which files store numbers. A row is a run of blocks of equal size. */
#ifndef TRIT_FORMAT_PACKING_H
#define TRIT_FORMAT_PACKING_H

#include "base/common.h"

enum packing {
    PACK_F32,
    PACK_F16,
    PACK_BF16,
    PACK_Q8_0,
    PACK_Q4_0,
    PACK_Q4_1,
    PACK_Q5_0,
    PACK_Q5_1,
    PACK_Q2_K,
    PACK_Q3_K,
    PACK_Q4_K,
    PACK_Q5_K,
    PACK_Q6_K,
    PACK_Q1_0,
    PACK_Q2_0,
    PACK_Q2_0_LEGACY, /* the bytes of PQ2_0 under the type id of Q2_0 */
    PACK_PQ2_0,
    PACK_PTQ1_0,
    PACK_TQ1_0,
    PACK_TQ2_0,
    PACK_U32,    /* the words of an MLX pack; their scales are another tensor */
    PACK_I64,    /* a drafter's list of tokens; no weight has it */
    PACK_OPAQUE, /* a safetensors type that no weight uses; its size is not known */
    PACK_COUNT,
};

struct packing_info {
    const char *name;
    size_t block_values, block_bytes;
    size_t scale_at; /* where a block of integers has its scale, which is a half */
    int gguf_id;     /* -1 if GGUF has none */
    bool has_offset; /* whether another half follows, for an offset or for the scale of offsets */
};

const struct packing_info *packing_info(enum packing packing);

static inline bool packing_is_float(enum packing packing)
{
    return packing <= PACK_BF16;
}

static inline bool packing_is_k(enum packing packing)
{
    return packing >= PACK_Q2_K && packing <= PACK_Q6_K;
}

/* One bit or ternary. */
static inline bool packing_is_low_bit(enum packing packing)
{
    return packing >= PACK_Q1_0 && packing <= PACK_TQ2_0;
}

/* `width` is a multiple of the block's values. */
size_t packing_row_bytes(enum packing packing, size_t width);

#endif
