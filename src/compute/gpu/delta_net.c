/* Gated DeltaNet: one dispatch takes every segment of a batch through as many tokens as the
 * driver's tiles allow. */
#include <assert.h>

#include "compute/gpu/gpu.h"

static_assert(CONV_TAPS == 4, "the kernels keep the taps in a vector of four");

/* Returns the rows that the dispatch will have. */
static size_t write_table(struct gpu *g, const struct delta_net *op, const struct batch *batch,
                          size_t done, device_address *at)
{
    const size_t layer = state_layer_floats(op->key_heads, op->value_heads, op->head_dim);
    struct delta_segment *table = gpu_table(g, batch->n_segments * sizeof *table, at);
    size_t rows = 0;
    for (size_t i = 0; i < batch->n_segments; i++) {
        const struct segment *s = &batch->segments[i];
        const size_t count = min_size(s->count - min_size(done, s->count), g->tiles.delta_tokens);
        table[i] =
            (struct delta_segment){address_of(s->state) + op->index * layer * sizeof(float),
                                   (uint32_t)(s->row + done), (uint32_t)count, s->log != NULL};
        rows += count;
    }
    return rows;
}

void gpu_delta_net(struct backend *b, const struct delta_net *op, const struct batch *batch)
{
    struct gpu *g = gpu_of(b);
    /* A tentative segment leaves no state for a second dispatch to go on from. */
    assert(g->tiles.delta_tokens >= MAX_TENTATIVE);
    struct delta_params params = {
        .qkv = view_of(op->qkv),
        .z = view_of(op->z),
        .alpha = view_of(op->alpha),
        .beta = view_of(op->beta),
        .y = view_of(op->out),
        .arrivals = address_of(g->scratch[SCRATCH_ARRIVALS]),
        .taps = address_of(op->taps),
        .a = address_of(op->a),
        .dt_bias = address_of(op->dt_bias),
        .norm = address_of(op->norm),
        .key_heads = (uint32_t)op->key_heads,
        .value_heads = (uint32_t)op->value_heads,
        .dim = (uint32_t)op->head_dim,
        .grouped = op->grouped,
        .eps = op->eps,
    };
    /* As many tokens are convolved at once as shared memory holds. */
    const uint32_t dim = (uint32_t)op->head_dim, tokens = dim <= 128 ? 8 : 4;
    struct dispatch d = {.kernel = {KERNEL_DELTA_NET, {dim, tokens}},
                         .groups = {op->value_heads, batch->n_segments, 1},
                         .operation = OP_DELTA};
    size_t longest = 0;
    for (size_t i = 0; i < batch->n_segments; i++)
        longest = max_size(longest, batch->segments[i].count);
    for (size_t done = 0; done < longest; done += g->tiles.delta_tokens) {
        const size_t rows = write_table(g, op, batch, done, &params.segments);
        d.work = 16.0 * (double)(rows * op->value_heads * dim * dim);
        gpu_dispatch(g, &d, &params, sizeof params);
    }
}
