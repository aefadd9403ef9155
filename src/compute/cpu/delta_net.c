/* Gated DeltaNet, always in its recurrent form: heads are independent, tokens are not. */
#include <math.h>

#include "compute/cpu/cpu.h"

enum { RUN = 32 }; /* tokens whose keys and queries stay in the cache across a head's stripes */

static const float L2_EPS = 1e-6f;

struct job {
    struct cpu *cpu;
    const struct delta_net *op;
    const struct segment *segments;
};

static size_t heads_in_qkv(const struct delta_net *op)
{
    return 2 * op->key_heads + op->value_heads;
}

static float *layer_state(const struct delta_net *op, const struct segment *s)
{
    return buffer_floats(s->state) +
           op->index * state_layer_floats(op->key_heads, op->value_heads, op->head_dim);
}

static size_t spare_floats(const struct workload *w)
{
    return max_size(w->gdn_dim * w->gdn_dim, (CONV_TAPS - 1) * w->gdn_channels);
}

bool cpu_delta_net_reserve(struct cpu *cpu)
{
    cpu->spare_states =
        block_alloc(pool_size(cpu->backend.workers) * spare_floats(&cpu->workload) * sizeof(float));
    return cpu->spare_states;
}

/* The part of a state to work on, which for a tentative segment is this thread's copy. */
static float *working_state(const struct job *job, const struct segment *s, size_t thread,
                            float *state, size_t n_runs, size_t run, size_t stride)
{
    if (!s->tentative)
        return state;
    float *spare = job->cpu->spare_states + thread * spare_floats(&job->cpu->workload);
    for (size_t i = 0; i < n_runs; i++)
        memcpy(spare + i * stride, state + i * stride, run * sizeof *state);
    return spare;
}

static void convolve_head(void *arg, size_t item, size_t thread)
{
    const struct job *job = arg;
    const struct delta_net *op = job->op;
    const struct kernels *k = &job->cpu->k;
    const struct segment *s = &job->segments[item / heads_in_qkv(op)];
    const size_t head = item % heads_in_qkv(op), dim = op->head_dim;
    float *history = layer_state(op, s) + (op->value_heads * dim + head) * dim;

    k->convolve(&(struct convolution){
        .x = row_at(op->qkv, s->row) + head * dim,
        .stride = op->qkv.stride,
        .n_tokens = s->count,
        .width = dim,
        .taps = buffer_floats(op->taps) + head * dim,
        .history = working_state(job, s, thread, history, CONV_TAPS - 1, dim, op->qkv.width),
        .channels = op->qkv.width,
    });
    /* The L2 norm is the RMS norm over sqrt(dim), and queries are divided by that once more. */
    float gain = head < op->key_heads ? 1 / (float)dim : 1 / sqrtf((float)dim);
    for (size_t t = 0; head < 2 * op->key_heads && t < s->count; t++) {
        float *x = row_at(op->qkv, s->row + t) + head * dim;
        k->norm(x, x, NULL, dim, L2_EPS / (float)dim, gain);
    }
}

static float softplus(float x)
{
    return x > 20 ? x : log1pf(expf(x));
}

static void update_head(void *arg, size_t item, size_t thread)
{
    const struct job *job = arg;
    const struct delta_net *op = job->op;
    const struct kernels *k = &job->cpu->k;
    const struct segment *s = &job->segments[item / op->value_heads];
    const size_t head = item % op->value_heads, key_head = head % op->key_heads, dim = op->head_dim;
    const size_t ratio = op->value_heads / op->key_heads;
    const size_t place = op->grouped ? key_head * ratio + head / op->key_heads : head;
    const float a = buffer_floats(op->a)[head], dt_bias = buffer_floats(op->dt_bias)[head];
    float *state =
        working_state(job, s, thread, layer_state(op, s) + head * dim * dim, 1, dim * dim, 0);

    for (size_t row = s->row, end = row + s->count; row < end; row += RUN) {
        const size_t n = min_size(RUN, end - row);
        float decay[RUN], beta[RUN];
        for (size_t t = 0; t < n; t++) {
            decay[t] = expf(a * softplus(row_at(op->alpha, row + t)[head] + dt_bias));
            beta[t] = 1 / (1 + expf(-row_at(op->beta, row + t)[head]));
        }
        const float *qkv = row_at(op->qkv, row);
        k->delta_rule(&(struct delta_rule){
            .state = state,
            .q = qkv + key_head * dim,
            .k = qkv + (op->key_heads + key_head) * dim,
            .v = qkv + (2 * op->key_heads + head) * dim,
            .stride = op->qkv.stride,
            .decay = decay,
            .beta = beta,
            .out = row_at(op->out, row) + place * dim,
            .out_stride = op->out.stride,
            .n_tokens = n,
            .dim = dim,
        });
        for (size_t t = 0; t < n; t++) {
            float *y = row_at(op->out, row + t) + place * dim;
            k->norm(y, y, buffer_floats(op->norm), dim, op->eps, 1);
            k->silu_gate(y, y, row_at(op->z, row + t) + head * dim, dim);
        }
    }
}

void cpu_delta_net(struct backend *b, const struct delta_net *op, const struct batch *batch)
{
    struct job job = {(struct cpu *)b, op, batch->segments};
    cpu_run(job.cpu, OP_CONVOLUTION, batch->n_segments * heads_in_qkv(op), convolve_head, &job);
    cpu_run(job.cpu, OP_DELTA, batch->n_segments * op->value_heads, update_head, &job);
    project_sequel(b, op->out, op->then, batch->n_rows);
}
