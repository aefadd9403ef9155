/* Gated DeltaNet, for every segment of a batch at once. A driver has either one kernel for all of
 * it, or three: the convolution, the delta rule, and the gated norm, which can also prepare the
 * input of the product that follows. */
#include <assert.h>

#include "compute/gpu/gpu.h"

static_assert(CONV_TAPS == 4, "the kernels keep the taps in a vector of four");

struct job {
    struct gpu *g;
    const struct delta_net *op;
    const struct batch *batch;
    size_t done, longest; /* tokens of each segment, before this round and at most in it */
    struct delta_params params;
};

/* Returns the rows that the dispatch will have. */
static size_t write_table(struct job *job)
{
    const struct delta_net *op = job->op;
    const size_t layer = state_layer_floats(op->key_heads, op->value_heads, op->head_dim);
    struct delta_segment *table =
        gpu_table(job->g, job->batch->n_segments * sizeof *table, &job->params.segments);
    size_t rows = 0;
    for (size_t i = 0; i < job->batch->n_segments; i++) {
        const struct segment *s = &job->batch->segments[i];
        const size_t count = min_size(s->count - min_size(job->done, s->count), job->longest);
        table[i] =
            (struct delta_segment){address_of(s->state) + op->index * layer * sizeof(float),
                                   (uint32_t)(s->row + job->done), (uint32_t)count, s->tentative};
        rows += count;
    }
    return rows;
}

/* The work of `d` is that of one row. */
static void run(struct job *job, struct dispatch d)
{
    d.work *= (double)write_table(job);
    gpu_dispatch(job->g, &d, &job->params, sizeof job->params);
}

static void convolve(struct job *job)
{
    const size_t vectors = 2 * job->op->key_heads + job->op->value_heads;
    run(job, (struct dispatch){.kernel = {KERNEL_DELTA_CONVOLVE, {(uint32_t)job->longest}},
                               .groups = {vectors, job->batch->n_segments, 1},
                               .operation = OP_CONVOLUTION});
}

static void apply_rule(struct job *job)
{
    const size_t heads = job->op->value_heads, columns = job->g->tiles.delta_columns;
    /* A single kernel convolves as many tokens at once as shared memory holds. */
    const uint32_t dim = job->params.dim, tokens = dim <= 128 ? 8 : 4;
    run(job, (struct dispatch){
                 .kernel = {KERNEL_DELTA_NET, {dim, tokens}},
                 .groups = {heads * (columns ? dim / columns : 1), job->batch->n_segments, 1},
                 .operation = OP_DELTA,
                 .work = 16.0 * (double)(heads * dim * dim)});
}

/* The kernel pads each head to the largest size, so only heads of that size line up with a form. */
static void norm_and_gate(struct job *job)
{
    const struct delta_net *op = job->op;
    const size_t padded = job->g->tiles.delta_dim, n_rows = job->batch->n_rows;
    if (op->then && op->head_dim == padded && n_rows <= RUN_ROWS)
        job->params.form = gpu_form_for(job->g, op->then, n_rows);
    const size_t columns = max_size(job->params.form.block, PREPARE_COLUMNS);
    run(job, (struct dispatch){.kernel = {KERNEL_DELTA_GATE, {(uint32_t)columns}},
                               .groups = {ceil_div(op->value_heads * padded, columns), job->longest,
                                          job->batch->n_segments},
                               .operation = OP_DELTA});
}

static struct delta_params params_for(const struct gpu *g, const struct delta_net *op)
{
    return (struct delta_params){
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
}

void gpu_delta_net(struct backend *b, const struct delta_net *op, const struct batch *batch)
{
    struct gpu *g = gpu_of(b);
    struct job job = {g, op, batch, .params = params_for(g, op)};
    /* A tentative segment leaves no state for a second round to go on from. */
    assert(g->tiles.delta_tokens >= MAX_TENTATIVE);
    size_t longest = 0;
    for (size_t i = 0; i < batch->n_segments; i++)
        longest = max_size(longest, batch->segments[i].count);
    for (; job.done < longest; job.done += job.longest) {
        job.longest = min_size(longest - job.done, g->tiles.delta_tokens);
        if (g->tiles.delta_columns)
            convolve(&job);
        apply_rule(&job);
        if (g->tiles.delta_columns)
            norm_and_gate(&job);
    }
    gpu_project_sequel(g, op->out, op->then, &job.params.form, batch->n_rows);
}
