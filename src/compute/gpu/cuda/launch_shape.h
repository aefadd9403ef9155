/* Which CUDA kernel carries out a dispatch, and in what blocks. */
#ifndef TRIT_COMPUTE_CUDA_LAUNCH_SHAPE_H
#define TRIT_COMPUTE_CUDA_LAUNCH_SHAPE_H

#include "compute/gpu/cuda/shapes.h"
#include "compute/gpu/driver.h"

struct launch_shape {
    const char *name; /* the kernel's, as a string literal */
    unsigned grid[3], threads, shared_bytes;
};

struct card;

struct launch_shape cuda_launch_shape(const struct card *c, const struct dispatch *d,
                                      const void *params);
struct launch_shape cuda_attention_shape(const struct dispatch *d,
                                         const struct attention_params *p);

#endif
