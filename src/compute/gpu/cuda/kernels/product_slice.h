/* How the product for few tokens shares out its work. A warp sums some slices of one matrix, and
 * leaves the sums in shared memory, as [slice][token][FEW_PITCH]. */
#ifndef TRIT_COMPUTE_CUDA_PRODUCT_SLICE_H
#define TRIT_COMPUTE_CUDA_PRODUCT_SLICE_H

#include "compute/gpu/cuda/kernels/product.h"

/* What a block takes of a result. */
struct few_job {
    uint32_t tile, first_part, end_part; /* a part is FLOAT_ROWS of the tile's rows */
    uint32_t first_token, count, pitch;
};

/* A warp takes consecutive slices, so its weights are one range of memory. */
struct slices {
    device_address tile;
    uint32_t count;            /* slices */
    uint32_t each, begin, end; /* slabs */
    float *sums;               /* of the first slice */
    uint32_t sum_floats;       /* of each slice */
    uint4 *slots;              /* the warp's own */
    uint32_t slot_bytes;
};

#endif
