/* Which CUDA kernel carries out a dispatch, and in what blocks. */
#ifndef TRIT_COMPUTE_CUDA_LAUNCH_SHAPE_H
#define TRIT_COMPUTE_CUDA_LAUNCH_SHAPE_H

#include "compute/gpu/cuda/shapes.h"
#include "compute/gpu/driver.h"

struct launch_shape {
    const char *name; /* the kernel's, as a string literal */
    unsigned grid[3], threads, shared_bytes;
};

/* A grid of x by y blocks, and as many along z as the dispatch has workgroups. */
static inline struct launch_shape shape_in(const char *name, size_t x, size_t y,
                                           const struct dispatch *d, size_t threads,
                                           size_t shared_bytes)
{
    return (struct launch_shape){name,
                                 {(unsigned)x, (unsigned)y, (unsigned)d->groups[2]},
                                 (unsigned)threads,
                                 (unsigned)shared_bytes};
}

/* A block for each workgroup. */
static inline struct launch_shape shape_of(const struct dispatch *d, const char *name,
                                           size_t threads, size_t shared_bytes)
{
    return shape_in(name, d->groups[0], d->groups[1], d, threads, shared_bytes);
}

struct card;

struct launch_shape cuda_launch_shape(const struct card *c, const struct dispatch *d,
                                      const void *params);
struct launch_shape cuda_attention_shape(const struct dispatch *d,
                                         const struct attention_params *p);

#endif
