#include "compute/gpu/cuda/launch_shape.h"

static struct launch_shape shape_of(const struct dispatch *d, const char *name, size_t threads,
                                    size_t shared_bytes)
{
    return (struct launch_shape){
        name,
        {(unsigned)d->groups[0], (unsigned)d->groups[1], (unsigned)d->groups[2]},
        (unsigned)threads,
        (unsigned)shared_bytes};
}

/* A thread takes four columns. Shared memory holds the run, and a sum for each warp. */
static struct launch_shape shape_for_run(const struct dispatch *d, const char *name, size_t columns)
{
    return shape_of(d, name, columns / 4, (columns + WARP) * sizeof(float));
}

struct launch_shape cuda_launch_shape(const struct dispatch *d, const void *params)
{
    switch (d->kernel.name) {
    case KERNEL_PREPARE:
        return shape_for_run(d, "prepare", ((const struct prepare_params *)params)->columns);
    case KERNEL_UNROTATE:
        return shape_for_run(d, "unrotate", ((const struct unrotate_params *)params)->columns);
    case KERNEL_NORMALIZE:
        return shape_of(d, "normalize", WORKGROUP, sizeof(float[2][WARP]));
    case KERNEL_MIX_ROWS:
        return shape_of(d, "mix_rows", WORKGROUP, 0);
    case KERNEL_FIND_PEAKS:
        return shape_of(d, "find_peaks", WORKGROUP, sizeof(struct peak[WORKGROUP / WARP]));
    case KERNEL_PRODUCT_FEW:
        return ((const struct product_params *)params)->n_tokens <= MMA_TOKENS
                   ? shape_of(d, "product_8", FEW_THREADS, FEW_SHARED(MMA_TOKENS))
                   : shape_of(d, "product_16", FEW_THREADS, FEW_SHARED(2 * MMA_TOKENS));
    case KERNEL_PRODUCT_TILED:
        return shape_of(d, "product_tiled", (size_t)TILED_WARPS * WARP, TILED_SHARED);
    case KERNEL_DELTA_NET:
        return shape_of(d, "delta_net", DELTA_THREADS, sizeof(struct delta_shared));
    default:
        return cuda_attention_shape(d, params);
    }
}
