#include "compute/vulkan/sizes.h"

/* Enough for one token of the 27B to attend to its whole context in one wave. */
enum { MIN_PARTIALS = 32768 };

uint32_t slab_kind(const struct source *source)
{
    switch (source->plain) {
    case PACK_Q1_0:
        return SLAB_BITS1;
    case PACK_PQ2_0: /* whoever chose a base-3 file chose it for its size */
        return source->stored == PACK_PTQ1_0 || source->stored == PACK_TQ1_0 ? SLAB_TRITS
                                                                             : SLAB_BITS2;
    case PACK_Q8_0:
        return SLAB_Q8;
    case PACK_Q4_0:
        return SLAB_Q4;
    case PACK_Q4_1:
        return SLAB_Q4M;
    case PACK_F16:
        return SLAB_F16;
    case PACK_BF16:
        return SLAB_BF16;
    default:
        return SLAB_F32;
    }
}

size_t slab_columns(uint32_t kind)
{
    return SLAB_COLUMNS(kind);
}

size_t slab_bytes(uint32_t kind)
{
    return (size_t)SLAB_BYTES(kind);
}

uint64_t vulkan_matrix_bytes(const struct source *source)
{
    const uint32_t kind = slab_kind(source);
    return (uint64_t)ceil_div(source->rows, SLAB_ROWS) *
           ceil_div(source->width, slab_columns(kind)) * slab_bytes(kind);
}

size_t scratch_bytes(const struct workload *w, enum scratch which)
{
    if (which == SCRATCH_INPUTS)
        return MAX_PRODUCTS * min_size(w->rows, RUN_ROWS) * round_up(w->width, 128) * sizeof(float);
    if (which == SCRATCH_PARTIALS)
        return max_size(3 * w->rows * w->heads, MIN_PARTIALS) * (w->head_dim + 2) * sizeof(float);
    return w->rows * ceil_div(w->gdn_channels, 2 * HEAD_UNIT) * sizeof(uint32_t);
}

/* The last block may be all but empty. */
uint64_t vulkan_working_bytes(const struct workload *workload)
{
    uint64_t bytes = TABLE_BYTES + BOUNCE_BYTES + BLOCK_BYTES;
    for (enum scratch which = 0; which < SCRATCH_COUNT; which++)
        bytes += scratch_bytes(workload, which);
    return bytes;
}

int vulkan_check_shape(size_t rotation_block, size_t gdn_dim, struct trit_error *err)
{
    if (rotation_block > MAX_ROTATION_BLOCK)
        return fail(err, TRIT_E_UNSUPPORTED,
                    "the model rotates blocks of %zu, and the GPU kernels at most %d",
                    rotation_block, MAX_ROTATION_BLOCK);
    if (gdn_dim > MAX_DELTA_DIM)
        return fail(err, TRIT_E_UNSUPPORTED,
                    "the model's recurrent heads have size %zu, and the GPU kernels' at most %d",
                    gdn_dim, MAX_DELTA_DIM);
    return 0;
}
