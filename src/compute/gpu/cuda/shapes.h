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

/* The product for few tokens has a warp for each slice, and one or two runs of MMA_TOKENS. */
#define FEW_THREADS (SLICES * WARP)
#define FEW_TOKENS_MOST (2 * MMA_TOKENS)
#define FLOAT_TOKENS 4            /* of a block whose weights are floats */
#define FEW_PITCH (SLAB_ROWS + 4) /* floats between the sums of two tokens */
#define FEW_SHARED(tokens) (sizeof(float[2][SLICES][tokens][FEW_PITCH]))

/* The tiled product has a warp for each tile of rows. */
#define TILED_WARPS 4
#define TILED_TOKENS 64
#define TILED_STAGES 2 /* with which two blocks fit the 100 KiB of a GeForce card */
#define TILED_ROWS (TILED_WARPS * SLAB_ROWS)
#define TILED_STAGE_BYTES (TILED_TOKENS * (128 + 8))
#define TILED_SHARED (sizeof(float[TILED_TOKENS][TILED_ROWS]) + TILED_STAGES * TILED_STAGE_BYTES)

/* Gated DeltaNet */

#define DELTA_DIM 128 /* the largest head; a smaller one is padded with zeros */
#define DELTA_THREADS (3 * DELTA_DIM)
#define DELTA_RUN 12 /* tokens that are convolved at once */

struct delta_shared {
    float convolved[DELTA_RUN][3 * DELTA_DIM]; /* the query, the key and the value */
    float outputs[DELTA_RUN][DELTA_DIM];
    float factors[DELTA_RUN][4]; /* the norms of the query and the key, the decay, beta */
    uint32_t last_reader;
};

#endif
