#include "compute/gpu/cuda/card.h"

static const char *const TILED_NAMES[] = {
    [SLAB_BITS1] = "tiled_bits1", [SLAB_BITS2] = "tiled_bits2", [SLAB_TRITS] = "tiled_trits",
    [SLAB_Q8] = "tiled_q8",       [SLAB_Q4] = "tiled_q4",       [SLAB_Q4M] = "tiled_q4m",
    [SLAB_Q5M] = "tiled_q5m",     [SLAB_K2] = "tiled_k", /* which reads all the K-quants */
};

/* A thread takes four columns. Shared memory holds the run, and a sum for each warp. */
static struct launch_shape shape_for_run(const struct dispatch *d, const char *name, size_t columns)
{
    return shape_of(d, name, columns / 4, (columns + WARP) * sizeof(float));
}

/* A last, partial wave of blocks would take as long as a full one. So unless all of them fit at two
 * to a multiprocessor, they get half the warps, and up to five fit. */
static struct launch_shape few_shape(const struct card *c, const struct dispatch *d,
                                     const struct product_params *p)
{
    const bool with_k = SLAB_IS_K(d->kernel.constants[0]) || SLAB_IS_K(d->kernel.constants[1]);
    const size_t tokens = min_size(p->n_tokens, with_k ? MMA_TOKENS : FEW_TOKENS_MOST);
    struct dispatch own = *d;
    own.groups[0] = ceil_div(p->n_tokens, tokens);
    const size_t runs = ceil_div(tokens, MMA_TOKENS);
    const size_t sum_bytes = sizeof(uint32_t[4]) * FEW_SUM_VECTORS(tokens);
    const size_t warp_bytes =
        sizeof(uint32_t[4]) * FEW_DEPTH(runs, with_k) * FEW_SLOT_VECTORS(tokens, with_k);
    const bool wide = own.groups[0] * own.groups[1] <= 2 * c->multiprocessors &&
                      2 * (sum_bytes + SLICES * warp_bytes) <= c->shared_bytes;
    const size_t warps = wide ? SLICES : SLICES / 2;
    return shape_of(&own,
                    with_k      ? "product_k"
                    : runs == 1 ? "product_8"
                                : "product_16",
                    warps * WARP, sum_bytes + warps * warp_bytes);
}

struct launch_shape cuda_launch_shape(const struct card *c, const struct dispatch *d,
                                      const void *params)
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
    case KERNEL_SORT_RUNS:
        return shape_of(d, "sort_runs", WORKGROUP, sizeof(struct sort_entry[SORT_RUN]));
    case KERNEL_GATHER:
        return shape_of(d, "gather", WORKGROUP, 0);
    case KERNEL_PRODUCT_FEW:
        return few_shape(c, d, params);
    case KERNEL_PRODUCT_TILED:
        return shape_of(d, TILED_NAMES[min_size(d->kernel.constants[0], SLAB_K2)],
                        (size_t)TILED_WARPS * WARP, TILED_SHARED);
    case KERNEL_DELTA_NET:
        return shape_of(d, "delta_rule", DELTA_THREADS, sizeof(struct delta_token[2][DELTA_RUN]));
    case KERNEL_DELTA_CONVOLVE:
        return shape_of(
            d, "delta_convolve",
            WARP * min_size(ceil_div(d->kernel.constants[0], CONVOLVE_TOKENS) + 1, CONVOLVE_WARPS),
            0);
    case KERNEL_DELTA_GATE:
        return shape_for_run(d, "delta_gate", d->kernel.constants[0]);
    default:
        return cuda_attention_shape(d, params);
    }
}
