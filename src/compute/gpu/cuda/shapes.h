/* The blocks of the CUDA kernels: what the launches and the kernels must agree on. */
#ifndef TRIT_COMPUTE_CUDA_SHAPES_H
#define TRIT_COMPUTE_CUDA_SHAPES_H

#include "compute/gpu/params.h"

#define WARP 32

/* Copies */

#define COPY_RANGES 24   /* in one launch */
#define COPY_BYTES 4096  /* that a block moves at a time */
#define COPY_BLOCKS 1024 /* the most for one range */

struct copy_range {
    device_address to, from; /* `from` is 0 for zeros */
    uint64_t bytes;
};

struct copy_params {
    struct copy_range ranges[COPY_RANGES];
};

/* Products */

#define MMA_TOKENS 8 /* that one instruction multiplies */

/* The product for few tokens takes one or two runs of MMA_TOKENS. Its warps share the slices. */
#define FEW_TOKENS_MOST (2 * MMA_TOKENS)
#define FLOAT_ROWS 8   /* of a block whose weights are floats */
#define FLOAT_TOKENS 4 /* likewise */
#define LONE_TOKENS 8  /* in a product of at most this many, such a block takes only one */
#define FEW_PITCH (SLAB_ROWS + 4) /* floats between the sums of two tokens */
/* The slabs that a warp has on their way, in a kernel with or without the K-quants. */
#define FEW_DEPTH(runs, with_k) ((runs) == 1 && !(with_k) ? 4 : 2)

/* Shared memory holds the sums of each side's slices, and then each warp's slots. A slot has room
 * for the largest packed slab, and for that slab of each token with its cell. */
#define FEW_SUM_VECTORS(tokens) (2 * SLICES * (tokens)*FEW_PITCH / 4)
#define FEW_SLAB_VECTORS(with_k) (((with_k) ? SLAB_BYTES(SLAB_K6) : SLAB_BYTES(SLAB_Q8)) / 16)
#define FEW_SLOT_VECTORS(tokens, with_k) (FEW_SLAB_VECTORS(with_k) + MMA_TOKENS + 8 * (tokens))

/* The tiled product has a warp for each tile of rows. */
#define TILED_WARPS 4
#define TILED_TOKENS 64
#define TILED_STAGES 2 /* with which two blocks fit the 100 KiB of a GeForce card */
#define TILED_ROWS (TILED_WARPS * SLAB_ROWS)
#define TILED_STAGE_BYTES (TILED_TOKENS * (128 + 8))
#define TILED_SHARED (sizeof(float[TILED_TOKENS][TILED_ROWS]) + TILED_STAGES * TILED_STAGE_BYTES)

/* Gated DeltaNet */

#define DELTA_DIM 128     /* the largest head; a smaller one is padded with zeros */
#define CONVOLVE_TOKENS 4 /* that a warp convolves at once */
#define CONVOLVE_WARPS 16 /* at most, of which one is spare */
#define DELTA_COLUMNS 32  /* of a head's matrix, that one block takes through the tokens */
#define DELTA_THREADS 128
#define DELTA_RUN 8 /* tokens that are fetched at once */

struct delta_token {
    float query[DELTA_DIM], key[DELTA_DIM], value[DELTA_COLUMNS];
    float decays[4], betas[4]; /* of four heads, since no less can be fetched */
};

#endif
