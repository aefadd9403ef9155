/* Attention over paged KV, for all the segments of a batch at once.
 *
 * One dispatch stores. Then spans of positions, at fixed places, each get a softmax of their own,
 * and are merged in order. Spans go in waves of as many as there is room for, which also keeps each
 * dispatch short. If no segment sees more than one span, nothing needs merging. Otherwise the last
 * merge also prepares the input of the product that follows, so depth adds no dispatch.
 */
#include <assert.h>

#include "compute/gpu/gpu.h"

enum {
    MAX_WAVE = 32768, /* spans times segments, or times KV heads: bounds the tables and the grid */
    MAX_SEGMENTS = 4096,
};

static_assert(PAGE_TOKENS == KV_PAGE && MAX_DIM == MAX_HEAD_DIM, "");
static_assert(KV_F16 == TRIT_KV_F16 && KV_Q8 == TRIT_KV_Q8_0 && KV_Q4 == TRIT_KV_Q4_0, "");

struct job {
    struct gpu *g;
    const struct attention *op;
    const struct segment *segments;
    size_t n_segments, most_rows, most_spans; /* the last two of any one segment */
    size_t first_span, wave;                  /* counted from each segment's own first */
    const struct product *fused; /* whose input the last merge prepares, if there is a merge */
    struct attention_params params;
};

struct range {
    size_t begin, end;
};

/* The positions that any row of the segment sees. */
static struct range sight_of(const struct attention *op, const struct segment *s)
{
    const size_t next = s->position + 1;
    return (struct range){
        max_size(s->start, op->window && next > op->window ? next - op->window : 0),
        s->end ? s->end : s->position + s->count};
}

static struct range spans_of(const struct attention *op, const struct segment *s)
{
    const struct range seen = sight_of(op, s);
    const size_t first = seen.begin / SPAN;
    return (struct range){first, s->count ? max_size(ceil_div(seen.end, SPAN), first + 1) : first};
}

static struct range spans_in_wave(const struct job *job, const struct segment *s)
{
    const struct range all = spans_of(job->op, s);
    const size_t begin = min_size(all.begin + job->first_span, all.end);
    return (struct range){begin, min_size(begin + job->wave, all.end)};
}

/* The pages that a kernel needs of a segment. */
static struct range pages_for(const struct job *job, enum kernel_name kernel,
                              const struct segment *s)
{
    struct range positions = {0, 0};
    if (kernel == KERNEL_ATTENTION_STORE && job->op->k.buffer) {
        positions = (struct range){s->position, s->position + s->count};
    } else if (kernel == KERNEL_ATTENTION_SPAN) {
        const struct range seen = sight_of(job->op, s), spans = spans_in_wave(job, s);
        positions = (struct range){max_size(seen.begin, spans.begin * SPAN),
                                   min_size(seen.end, spans.end * SPAN)};
    }
    if (positions.begin >= positions.end)
        return (struct range){0, 0};
    return (struct range){positions.begin / KV_PAGE, ceil_div(positions.end, KV_PAGE)};
}

/* The table holds the segments, and then the addresses of their pages. */
static void write_table(struct job *job, enum kernel_name kernel)
{
    size_t n_pages = 0, ordinal = 0;
    for (size_t i = 0; i < job->n_segments; i++) {
        const struct range pages = pages_for(job, kernel, &job->segments[i]);
        n_pages += pages.end - pages.begin;
    }
    const size_t head_bytes = job->n_segments * sizeof(struct segment_params);
    struct segment_params *table =
        gpu_table(job->g, head_bytes + n_pages * sizeof(device_address), &job->params.segments);
    device_address *addresses = (device_address *)(table + job->n_segments);

    for (size_t i = 0, n = 0; i < job->n_segments; i++) {
        const struct segment *s = &job->segments[i];
        const struct range pages = pages_for(job, kernel, s), spans = spans_in_wave(job, s);
        table[i] = (struct segment_params){
            .pages = job->params.segments + head_bytes + n * sizeof *addresses,
            .first_page = (uint32_t)pages.begin,
            .row = (uint32_t)s->row,
            .count = (uint32_t)s->count,
            .position = (uint32_t)s->position,
            .start = (uint32_t)s->start,
            .end = (uint32_t)s->end,
            .ordinal = (uint32_t)ordinal,
            .first_span = (uint32_t)spans.begin,
            .n_spans = (uint32_t)(spans.end - spans.begin),
        };
        for (size_t page = pages.begin; page < pages.end; page++)
            addresses[n++] = address_of(s->pages[page]);
        ordinal += s->count;
    }
}

static void run(struct job *job, struct dispatch d)
{
    d.groups[2] = job->n_segments;
    write_table(job, d.kernel.name);
    gpu_dispatch(job->g, &d, &job->params, sizeof job->params);
}

static void merge_wave(struct job *job)
{
    struct attention_params *p = &job->params;
    p->columns = PREPARE_COLUMNS / p->dim * p->dim;
    if (p->last_wave) {
        p->form = job->fused ? gpu_form_for(job->g, job->fused, p->n_rows) : (struct prepared){0};
        p->columns = (uint32_t)max_size(p->form.block, PREPARE_COLUMNS);
    }
    run(job,
        (struct dispatch){.kernel = {.name = KERNEL_ATTENTION_MERGE},
                          .groups = {ceil_div(job->op->heads * p->dim, p->columns), job->most_rows},
                          .operation = OP_ATTENTION});
}

static void run_wave(struct job *job)
{
    const struct attention *op = job->op;
    struct attention_params *p = &job->params;
    p->first_wave = job->first_span == 0;
    p->last_wave = job->first_span + job->wave == job->most_spans;
    p->one_span = job->most_spans == 1;
    run(job, (struct dispatch){
                 .kernel = {KERNEL_ATTENTION_SPAN, {p->dim, p->key_type, p->value_type}},
                 .groups = {ceil_div(job->most_rows * (op->heads / op->kv_heads), QUERIES),
                            job->wave * op->kv_heads},
                 .operation = OP_ATTENTION,
                 .work = 8.0 * SPAN * (double)(job->wave * p->n_rows * op->heads * op->head_dim),
             });
    if (!p->one_span)
        merge_wave(job);
}

static struct attention_params params_for(const struct gpu *g, const struct attention *op)
{
    const uint32_t dim = (uint32_t)op->head_dim;
    const bool rotates = dim % VALUE_BLOCK == 0;
    return (struct attention_params){
        .q = view_of(op->q),
        .k = view_of(op->k),
        .v = view_of(op->v),
        .y = view_of(op->out),
        .angles = view_of(op->angles),
        .partials = address_of(g->scratch[SCRATCH_PARTIALS]),
        .q_norm = address_of(op->q_norm),
        .k_norm = address_of(op->k_norm),
        .key_mean = address_of(op->key_mean),
        .heads = (uint32_t)op->heads,
        .kv_heads = (uint32_t)op->kv_heads,
        .dim = dim,
        .gated = op->gated,
        .window = (uint32_t)min_size(op->window, UINT32_MAX),
        .key_type = op->format.keys,
        .value_type = op->format.values,
        .key_block = rotates && op->format.keys != TRIT_KV_F16 ? dim & -dim : 1,
        .value_block = rotates && op->format.values != TRIT_KV_F16 ? VALUE_BLOCK : 1,
        .layer_offset = (uint32_t)(op->index * kv_layer_bytes(op->format, op->kv_heads, dim)),
        .key_bytes = (uint32_t)(dim * kv_type_bytes(op->format.keys)),
        .head_bytes = (uint32_t)kv_layer_bytes(op->format, 1, dim),
        .eps = op->eps,
    };
}

static void attend_segments(struct job *job)
{
    const struct attention *op = job->op;
    for (const struct segment *s = job->segments; s < job->segments + job->n_segments; s++) {
        const struct range spans = spans_of(op, s);
        job->most_rows = max_size(job->most_rows, s->count);
        job->most_spans = max_size(job->most_spans, spans.end - spans.begin);
        job->params.n_rows += (uint32_t)s->count;
    }
    const size_t heads = (op->q.buffer ? op->heads : 0) + (op->k.buffer ? 2 * op->kv_heads : 0);
    run(job, (struct dispatch){.kernel = {.name = KERNEL_ATTENTION_STORE},
                               .groups = {job->most_rows, heads},
                               .operation = OP_ROPE});
    if (!op->q.buffer || !job->params.n_rows)
        return;

    const size_t places = job->g->partial_bytes /
                          (job->params.n_rows * op->heads * (op->head_dim + 2) * sizeof(float));
    assert(places > 1);
    const size_t room = min_size(places - 1, MAX_WAVE / max_size(job->n_segments, op->kv_heads));
    for (; job->first_span < job->most_spans; job->first_span += job->wave) {
        job->wave = min_size(room, job->most_spans - job->first_span);
        run_wave(job);
    }
}

void gpu_attend(struct backend *b, const struct attention *op, const struct batch *batch)
{
    struct gpu *g = gpu_of(b);
    const bool one_run = batch->n_rows <= RUN_ROWS && batch->n_segments <= MAX_SEGMENTS;
    struct job job = {0};
    for (size_t i = 0; i < batch->n_segments; i += MAX_SEGMENTS) {
        job = (struct job){.g = g,
                           .op = op,
                           .segments = batch->segments + i,
                           .n_segments = min_size(MAX_SEGMENTS, batch->n_segments - i),
                           .fused = one_run ? op->then : NULL,
                           .params = params_for(g, op)};
        attend_segments(&job);
    }
    if (!op->then)
        return;
    const struct projection sequel = attention_sequel(op);
    if (job.params.form.values)
        gpu_multiply_prepared(g, op->then, op->out.width, batch->n_rows);
    else
        gpu_project(b, &sequel, batch->n_rows);
}
