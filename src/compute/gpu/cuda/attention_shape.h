/* The blocks of the attention kernels: what their launches and the kernels must agree on. */
#ifndef TRIT_COMPUTE_CUDA_ATTENTION_SHAPE_H
#define TRIT_COMPUTE_CUDA_ATTENTION_SHAPE_H

#include "compute/gpu/cuda/shapes.h"

#define CELL 32 /* the tokens, and the channels, that a warp multiplies at a time */
#define CELLS_ACROSS(dim) (((dim) + CELL - 1) / CELL)

/* A block that attends has a warp for each cell along a span. It weighs as many cells across the
 * values, so a head of more than SPAN channels takes two blocks. */
#define SPAN_WARPS (SPAN / CELL)
#define SPAN_THREADS (SPAN_WARPS * WARP)
#define BLOCKS_ACROSS(dim) (((dim) + SPAN - 1) / SPAN)
#define TILE_QUERIES 16                        /* that one instruction multiplies */
#define TILE_VECTORS (TILE_QUERIES * CELL / 4) /* for one cell's worth of a tile, in two halves */

/* What the warps of such a block tell each other about a query. */
struct __attribute__((aligned(16))) query_notes {
    float tops[SPAN_WARPS], totals[SPAN_WARPS]; /* over each warp's positions */
    float fade, weight;                         /* with which the span is folded in */
    float top, total;                           /* over the spans so far */
    uint32_t row, head;                         /* the row counts within the segment */
};

/* The block's task. It is in shared memory, since the sums need all the registers. The notes follow
 * it, and then the weights and the queries. */
struct __attribute__((aligned(16))) span_job {
    struct segment_params s;
    uint32_t kv_head, place; /* of its partial results */
    uint32_t first_query, n_queries;
    uint32_t cells_across;             /* a head */
    uint32_t first_across;             /* the cell of channels that its first warp weighs */
    uint32_t begin, end;               /* the positions that any of the queries sees */
    uint32_t common_begin, common_end; /* and those that all see */
};

#define FOLD_THREADS 128 /* with four channels each */

/* The fold for few rows has a block for each cell across a head, which takes this many spans at a
 * time. */
#define DEEP_FOLD_THREADS 256

struct __attribute__((aligned(16))) fold_shared {
    float values[DEEP_FOLD_THREADS][CELL];
    float steps[DEEP_FOLD_THREADS][4]; /* the fade, the weight, the total and the top so far */
    float tops[DEEP_FOLD_THREADS / WARP];
};

#endif
