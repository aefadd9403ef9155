/* Attention over paged KV.
 *
 * Positions are cut into spans at fixed places. Each span has a softmax of its own, run page by
 * page, and the spans are merged in order. So threads can share a long context even for one token,
 * and the result does not depend on how they did.
 */
#include <math.h>

#include "compute/cpu/cpu.h"

enum {
    SPAN = 8 * KV_PAGE,
    MIN_SLOTS = 1024, /* partial results that there is always room for */
};

/* Queries are numbered by KV head, then row, then head within the group that shares it. */
struct job {
    struct cpu *cpu;
    const struct attention *op;
    const struct segment *segment;
    size_t group;      /* query heads for each KV head */
    size_t per_head;   /* queries for each KV head */
    size_t n_blocks;   /* runs of MAX_QUERIES among them */
    size_t span, wave; /* the first span of those being run together, and their number */
    size_t n_spans;
};

/* The softmax of some queries over some positions. */
struct partial {
    float *top, *total, *out;
};

struct block {
    size_t kv_head, first, count; /* `first` counts within the KV head */
};

static size_t slots_of(const struct workload *w)
{
    return max_size(3 * w->rows * w->heads, MIN_SLOTS);
}

bool cpu_attend_reserve(struct cpu *cpu)
{
    const struct workload *w = &cpu->workload;
    cpu->queries = block_alloc(w->rows * w->heads * w->head_dim * sizeof(float));
    cpu->partials = block_alloc(slots_of(w) * (w->head_dim + 2) * sizeof(float));
    return cpu->queries && cpu->partials;
}

/* A head's keys in a page; its values follow. */
static half *keys_at(const struct job *job, size_t position, size_t kv_head)
{
    const struct attention *op = job->op;
    half *page = (half *)job->segment->pages[position / KV_PAGE];
    return page + (op->index * op->kv_heads + kv_head) * 2 * KV_PAGE * op->head_dim;
}

static float *query_head(const struct attention *op, size_t row, size_t head)
{
    return row_at(op->q, row) + head * op->head_dim * (op->gated ? 2 : 1);
}

static void norm_and_turn(const struct job *job, float *x, const struct buffer *norm, size_t row)
{
    const struct cpu *cpu = job->cpu;
    const float *angles = row_at(job->op->angles, row);
    size_t pairs = job->op->angles.width / 2;
    if (norm)
        cpu->k.norm(x, x, buffer_floats(norm), job->op->head_dim, job->op->eps, 1);
    cpu->k.rope(x, angles, angles + pairs, pairs);
}

static void store_head(void *arg, size_t item, size_t thread)
{
    (void)thread;
    const struct job *job = arg;
    const struct attention *op = job->op;
    const struct kernels *k = &job->cpu->k;
    const size_t dim = op->head_dim, kv_head = item / job->segment->count;
    const size_t row = job->segment->row + item % job->segment->count;
    const size_t position = job->segment->position + item % job->segment->count;

    for (size_t i = 0; i < job->group; i++) {
        float *q = query_head(op, row, kv_head * job->group + i);
        norm_and_turn(job, q, op->q_norm, row);
        k->blend(job->cpu->queries + (item * job->group + i) * dim, q, 1 / sqrtf((float)dim), q, 0,
                 dim);
    }
    float *key = row_at(op->k, row) + kv_head * dim;
    half *keys = keys_at(job, position, kv_head), column[MAX_HEAD_DIM];
    norm_and_turn(job, key, op->k_norm, row);
    k->to_half(column, key, dim);
    for (size_t j = 0; j < dim; j++)
        keys[j * KV_PAGE + position % KV_PAGE] = column[j];
    k->to_half(keys + (KV_PAGE + position % KV_PAGE) * dim, row_at(op->v, row) + kv_head * dim,
               dim);
}

static struct block block_at(const struct job *job, size_t index)
{
    size_t first = index % job->n_blocks * MAX_QUERIES;
    return (struct block){index / job->n_blocks, first,
                          min_size(MAX_QUERIES, job->per_head - first)};
}

/* Where a span of the current wave leaves its result. Span 0's place holds the merged one. */
static struct partial partial_of(const struct job *job, struct block b, size_t span)
{
    size_t place = span ? span - max_size(job->span, 1) + 1 : 0, dim = job->op->head_dim;
    size_t slot = (place * job->op->kv_heads + b.kv_head) * job->per_head + b.first;
    float *out = job->cpu->partials + slot * (dim + 2);
    return (struct partial){out + b.count * dim, out + b.count * (dim + 1), out};
}

/* How many positions a query sees. */
static size_t reach(const struct job *job, size_t query)
{
    return job->segment->position + query / job->group + 1;
}

/* Folds the wave into span 0's result, and after the last wave writes the output. */
static void merge_block(void *arg, size_t item, size_t thread)
{
    (void)thread;
    const struct job *job = arg;
    const struct attention *op = job->op;
    const struct kernels *k = &job->cpu->k;
    const struct block b = block_at(job, item);
    const struct partial all = partial_of(job, b, 0);
    const size_t dim = op->head_dim, end = job->span + job->wave;

    for (size_t i = 0; i < b.count; i++) {
        size_t query = b.first + i;
        float *sum = all.out + i * dim;
        for (size_t s = max_size(job->span, 1); s < end && s * SPAN < reach(job, query); s++) {
            struct partial part = partial_of(job, b, s);
            float top = fmaxf(all.top[i], part.top[i]);
            float fade = expf(all.top[i] - top), weight = expf(part.top[i] - top);
            k->blend(sum, sum, fade, part.out + i * dim, weight, dim);
            all.total[i] = all.total[i] * fade + part.total[i] * weight;
            all.top[i] = top;
        }
        if (end < job->n_spans)
            continue;
        size_t row = job->segment->row + query / job->group;
        size_t head = b.kv_head * job->group + query % job->group;
        float *out = row_at(op->out, row) + head * dim;
        k->blend(out, sum, 1 / all.total[i], sum, 0, dim);
        if (op->gated)
            k->sigmoid_gate(out, out, query_head(op, row, head) + dim, dim);
    }
}

static void attend_span(void *arg, size_t item, size_t thread)
{
    const struct job *job = arg;
    const size_t dim = job->op->head_dim, blocks = job->n_blocks;
    const size_t span = job->span + item / blocks % job->wave;
    const struct block b = block_at(job, item / blocks / job->wave * blocks + item % blocks);
    const struct partial part = partial_of(job, b, span);
    const size_t last = reach(job, b.first + b.count - 1), end = min_size(last, (span + 1) * SPAN);

    memset(part.out, 0, b.count * dim * sizeof *part.out);
    for (size_t i = 0; i < b.count; i++) {
        part.top[i] = -INFINITY;
        part.total[i] = 0;
    }
    for (size_t start = span * SPAN, skip = 0; start < end; start += KV_PAGE) {
        uint32_t visible[MAX_QUERIES];
        while (reach(job, b.first + skip) <= start)
            skip++;
        for (size_t i = skip; i < b.count; i++)
            visible[i] = (uint32_t)min_size(reach(job, b.first + i) - start, KV_PAGE);
        const half *keys = keys_at(job, start, b.kv_head);
        job->cpu->k.attend(&(struct page_attention){
            .queries = job->cpu->queries + (b.kv_head * job->per_head + b.first + skip) * dim,
            .visible = visible + skip,
            .n_queries = b.count - skip,
            .dim = dim,
            .keys = keys,
            .values = keys + KV_PAGE * dim,
            .next = start + KV_PAGE < last ? keys_at(job, start + KV_PAGE, b.kv_head) : keys,
            .top = part.top + skip,
            .total = part.total + skip,
            .out = part.out + skip * dim,
        });
    }
    if (job->n_spans == 1)
        merge_block(arg, item, thread);
}

static void attend_segment(struct cpu *cpu, const struct attention *op, const struct segment *s)
{
    struct job job = {.cpu = cpu, .op = op, .segment = s, .group = op->heads / op->kv_heads};
    job.per_head = s->count * job.group;
    job.n_blocks = ceil_div(job.per_head, MAX_QUERIES);
    job.n_spans = ceil_div(s->position + s->count, SPAN);
    size_t blocks = op->kv_heads * job.n_blocks;
    size_t room = slots_of(&cpu->workload) / (s->count * op->heads) - 1;

    cpu_run(cpu, OP_ROPE, op->kv_heads * s->count, store_head, &job);
    for (; job.span < job.n_spans; job.span += job.wave) {
        job.wave = min_size(room, job.n_spans - job.span);
        cpu_run(cpu, OP_ATTENTION, blocks * job.wave, attend_span, &job);
        if (job.n_spans > 1)
            cpu_run(cpu, OP_ATTENTION, blocks, merge_block, &job);
    }
}

void cpu_attend(struct backend *b, const struct attention *op, const struct batch *batch)
{
    for (size_t i = 0; i < batch->n_segments; i++)
        attend_segment((struct cpu *)b, op, &batch->segments[i]);
}
