/* Attention over paged KV, for all the segments of a batch at once.
 *
 * One dispatch stores. Then spans of positions, at fixed places, each get a softmax of their own,
 * and are merged in order. Spans go in waves of as many as there is room for, which also keeps each
 * dispatch short. If no segment sees more than one span, nothing needs merging. Otherwise the last
 * merge also prepares the input of the product that follows, so depth adds no dispatch.
 *
 * Where the queries alone fill the device, a driver may sweep instead: each workgroup takes all the
 * spans in order and merges them as it goes. Long and short segments are then attended to apart.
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
    size_t row_spans;                         /* the sum over the rows of their segment's spans */
    size_t first_span, wave;                  /* counted from each segment's own first */
    const struct product *fused; /* whose input the last merge prepares, if there is a merge */
    size_t batch_rows;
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
        p->form =
            job->fused ? gpu_form_for(job->g, job->fused, job->batch_rows) : (struct prepared){0};
        p->columns = (uint32_t)max_size(p->form.block, PREPARE_COLUMNS);
    }
    run(job,
        (struct dispatch){.kernel = {.name = KERNEL_ATTENTION_MERGE},
                          .groups = {ceil_div(job->op->heads * p->dim, p->columns), job->most_rows},
                          .operation = OP_ATTENTION});
}

/* Attends over the wave. Each KV head of each segment has `places` workgroups along the spans. */
static void run_spans(struct job *job, size_t places)
{
    const struct attention *op = job->op;
    const struct tiles *tiles = &job->g->tiles;
    struct attention_params *p = &job->params;
    const size_t queries = job->most_rows * (op->heads / op->kv_heads);
    const size_t times = places * op->kv_heads * job->n_segments;
    p->queries = tiles->attention_queries
                     ? (uint32_t)tiles->attention_queries(job->g, p, queries, times)
                     : QUERIES;
    run(job, (struct dispatch){
                 .kernel = {KERNEL_ATTENTION_SPAN, {p->dim, p->key_type, p->value_type}},
                 .groups = {ceil_div(queries, p->queries), places * op->kv_heads},
                 .operation = OP_ATTENTION,
                 .work = 8.0 * SPAN * (double)(job->wave * p->n_rows * op->heads * op->head_dim),
             });
}

/* The last merge has few workgroups, since each prepares a whole block of the rotation. So a long
 * wave is first folded like any other, and then merged with no more spans. */
static void run_wave(struct job *job)
{
    const struct tiles *tiles = &job->g->tiles;
    struct attention_params *p = &job->params;
    const bool last = job->first_span + job->wave == job->most_spans;
    p->first_wave = job->first_span == 0;
    p->last_wave = last && (!tiles->merge_spans || job->wave <= tiles->merge_spans);
    p->one_span = job->most_spans == 1 && !tiles->always_merges;
    run_spans(job, job->wave);
    if (!p->one_span)
        merge_wave(job);
    job->first_span += job->wave;
    if (last && !p->last_wave) {
        job->wave = 0;
        p->first_wave = false;
        p->last_wave = true;
        merge_wave(job);
    }
}

static void run_waves(struct job *job)
{
    const struct attention_params *p = &job->params;
    const size_t places =
        job->g->partial_bytes / (sizeof(float) * p->n_rows * p->heads * p->partial_floats);
    assert(places > 1);
    const size_t room = min_size(places - 1, MAX_WAVE / max_size(job->n_segments, p->kv_heads));
    while (job->first_span < job->most_spans) {
        job->wave = min_size(room, job->most_spans - job->first_span);
        run_wave(job);
    }
}

/* What a sweep leaves is merged as if it were the only span. */
static void sweep(struct job *job)
{
    struct attention_params *p = &job->params;
    p->sweeps = p->first_wave = p->last_wave = true;
    job->wave = job->most_spans;
    run_spans(job, 1);
    job->wave = 1;
    merge_wave(job);
}

static bool fills_device(const struct gpu *g, const struct attention *op, size_t n_rows)
{
    return g->tiles.sweep_queries && n_rows * op->heads >= g->tiles.sweep_queries;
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
        .partial_floats =
            dim + (g->tiles.wide_partials ? (uint32_t)round_up(2 * ceil_div(dim, 32), 4) : 2),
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
        job->row_spans += s->count * (spans.end - spans.begin);
        job->params.n_rows += (uint32_t)s->count;
    }
    const size_t heads = (op->q.buffer ? op->heads : 0) + (op->k.buffer ? 2 * op->kv_heads : 0);
    run(job, (struct dispatch){.kernel = {.name = KERNEL_ATTENTION_STORE},
                               .groups = {job->most_rows, heads},
                               .operation = OP_ROPE});
    if (!op->q.buffer || !job->params.n_rows)
        return;

    /* A sweep lasts as long as its deepest segment, and shallower ones keep only part of it busy.
     */
    if (fills_device(job->g, op, job->row_spans / job->most_spans) &&
        job->most_spans * job->n_segments <= MAX_WAVE)
        sweep(job);
    else
        run_waves(job);
}

/* How many segments, from `first` on, are all long or all short. */
static size_t segments_alike(const struct gpu *g, const struct attention *op,
                             const struct batch *batch, size_t first)
{
    const struct segment *s = batch->segments + first;
    const size_t most = min_size(MAX_SEGMENTS, batch->n_segments - first);
    size_t n = 1;
    while (n < most && fills_device(g, op, s[n].count) == fills_device(g, op, s->count))
        n++;
    return n;
}

void gpu_attend(struct backend *b, const struct attention *op, const struct batch *batch)
{
    struct gpu *g = gpu_of(b);
    const bool one_run = batch->n_rows <= RUN_ROWS && batch->n_segments <= MAX_SEGMENTS;
    struct job job = {0};
    for (size_t i = 0; i < batch->n_segments; i += job.n_segments) {
        job = (struct job){.g = g,
                           .op = op,
                           .segments = batch->segments + i,
                           .n_segments = segments_alike(g, op, batch, i),
                           .fused = one_run ? op->then : NULL,
                           .batch_rows = batch->n_rows,
                           .params = params_for(g, op)};
        attend_segments(&job);
    }
    gpu_project_sequel(g, op->out, op->then, &job.params.form, batch->n_rows);
}
