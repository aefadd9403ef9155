#include "compute/gpu/sizes.h"

#include <assert.h>

/* Enough for one token of the 27B to attend to its whole context in one wave. */
enum { MIN_PARTIALS = 32768 };
/* The rows that are sorted at once at the largest k. With a smaller k, more fit. */
enum { SORTED_ROWS = 4 };

static_assert(SLAB_BITS1 == LAYOUT_BITS1 && SLAB_BITS2 == LAYOUT_BITS2 &&
                  SLAB_TRITS == LAYOUT_TRITS && SLAB_Q8 == LAYOUT_Q8 && SLAB_Q4 == LAYOUT_Q4 &&
                  SLAB_Q4M == LAYOUT_Q4M && SLAB_Q5M == LAYOUT_Q5M && SLAB_K2 == LAYOUT_K2 &&
                  SLAB_K6 == LAYOUT_K6 && SLAB_F32 == LAYOUT_F32 && SLAB_F16 == LAYOUT_F16 &&
                  SLAB_BF16 == LAYOUT_BF16,
              "a kind of slab is a layout, as the kernels spell it");

size_t slab_columns(uint32_t kind)
{
    return SLAB_COLUMNS(kind);
}

size_t slab_bytes(uint32_t kind)
{
    return (size_t)SLAB_BYTES(kind);
}

uint64_t gpu_matrix_bytes(const struct source *source)
{
    const uint32_t kind = layout_for(source);
    return (uint64_t)ceil_div(source->rows, SLAB_ROWS) *
           ceil_div(source->width, slab_columns(kind)) * slab_bytes(kind);
}

size_t sorting_bytes(size_t width, size_t k)
{
    return 2 * ceil_div(width, SORT_RUN) * k * sizeof(struct sort_entry);
}

size_t scratch_bytes(const struct workload *w, enum scratch which)
{
    if (which == SCRATCH_RANKS)
        return SORTED_ROWS * sorting_bytes(w->vocabulary, MAX_TOP);
    if (which == SCRATCH_INPUTS)
        return MAX_PRODUCTS * min_size(round_up(w->rows, 2), RUN_ROWS) * round_up(w->width, 128) *
               sizeof(float);
    if (which == SCRATCH_PARTIALS)
        return max_size(3 * w->rows * w->heads, MIN_PARTIALS) * (w->head_dim + 2) * sizeof(float);
    return w->rows * ceil_div(w->gdn_channels, 2 * HEAD_UNIT) * sizeof(uint32_t);
}

/* The last block may be all but empty. */
uint64_t gpu_working_bytes(const struct workload *workload)
{
    uint64_t bytes = TABLE_BYTES + BOUNCE_BYTES + BLOCK_BYTES;
    for (enum scratch which = 0; which < SCRATCH_COUNT; which++)
        bytes += scratch_bytes(workload, which);
    return bytes;
}

uint64_t gpu_host_bytes(void)
{
    return UPLOAD_BYTES + DOWNLOAD_BYTES + TABLE_BYTES;
}
