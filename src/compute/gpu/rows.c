/* The operations that need no matrix and no memory of earlier tokens. */
#include "compute/gpu/gpu.h"

enum { MAX_GROUPS = 65535 }; /* that every device allows */

void gpu_unrotate(struct backend *b, struct rows x, size_t n_rows, const struct rotation *r)
{
    const size_t columns = max_size(r->block, PREPARE_COLUMNS);
    const struct unrotate_params params = {view_of(x), address_of(r->signs), (uint32_t)r->block,
                                           (uint32_t)columns};
    const struct dispatch d = {.kernel = {.name = KERNEL_UNROTATE},
                               .groups = {ceil_div(x.width, columns), n_rows, 1},
                               .operation = OP_PREPARE};
    gpu_dispatch(gpu_of(b), &d, &params, sizeof params);
}

void gpu_normalize(struct backend *b, const struct normalization *op, size_t n_rows)
{
    for (size_t first = 0; first < n_rows; first += MAX_GROUPS) {
        const struct normalize_params params = {
            view_of(rows_from(op->in, first)), view_of(rows_from(op->out, first)),
            address_of(op->weights), address_of(op->bias), op->eps};
        const struct dispatch d = {.kernel = {.name = KERNEL_NORMALIZE},
                                   .groups = {min_size(MAX_GROUPS, n_rows - first), 1, 1},
                                   .operation = OP_PREPARE};
        gpu_dispatch(gpu_of(b), &d, &params, sizeof params);
    }
}

void gpu_mix_rows(struct backend *b, const struct row_mixing *op, size_t n_rows)
{
    const struct mix_params params = {view_of(op->in),      view_of(op->out),   view_of(op->delta),
                                      address_of(op->base), (uint32_t)op->taps, (uint32_t)op->group,
                                      (uint32_t)op->side,   op->accumulate};
    const struct dispatch d = {.kernel = {.name = KERNEL_MIX_ROWS},
                               .groups = {ceil_div(op->in.width, WORKGROUP), n_rows, 1},
                               .operation = OP_CONVOLUTION};
    gpu_dispatch(gpu_of(b), &d, &params, sizeof params);
}
