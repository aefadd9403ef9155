/* Attention over paged KV.
 *
 * Positions are cut into spans at fixed places. Each span has a softmax of its own, run page by
 * page, and the spans are merged in order. So threads can share a long context even for one token,
 * and the result does not depend on how they did.
 *
 * The segments of a batch share each dispatch. Their spans run in waves: as many at once as there
 * is room for the results of.
 */
#include <math.h>

#include "compute/cpu/cpu.h"

enum {
    SPAN = 8 * KV_PAGE,
    MIN_SLOTS = 1024, /* partial results that there is always room for */
    MAX_TASKS = 32,   /* segments that run together */
    ROTATION_UNIT = 64,
};

/* A segment's work. Queries are numbered by KV head, then row, then head within the group that
 * shares it. A slot holds one query's partial result. */
struct attention_task {
    const struct segment *segment;
    size_t per_head;    /* queries for each KV head */
    size_t n_blocks;    /* runs of MAX_QUERIES among them */
    size_t first_query; /* in cpu->queries; also the slot of its merged result */
    size_t first_span, end_span;
    size_t span, wave; /* the first span of those being run together, and their number */
    size_t wave_slot;
    size_t n_items; /* in the dispatch under way */
};

struct job {
    struct cpu *cpu;
    const struct attention *op;
    size_t group; /* query heads for each KV head */
    size_t n_tasks, n_queries;
    struct attention_task tasks[MAX_TASKS];
};

/* The softmax of some queries over some positions. */
struct partial {
    float *top, *total, *out;
};

struct block {
    size_t kv_head, first, count; /* `first` counts within the KV head */
};

struct range {
    size_t begin, end;
};

static size_t slots_of(const struct workload *w)
{
    return max_size(3 * w->rows * w->heads, MIN_SLOTS);
}

size_t cpu_attend_bytes(const struct workload *w)
{
    return (w->rows * w->heads * w->head_dim + slots_of(w) * (w->head_dim + 2)) * sizeof(float);
}

bool cpu_attend_reserve(struct cpu *cpu)
{
    const struct workload *w = &cpu->workload;
    cpu->queries = block_alloc(w->rows * w->heads * w->head_dim * sizeof(float));
    cpu->partials = block_alloc(slots_of(w) * (w->head_dim + 2) * sizeof(float));
    return cpu->queries && cpu->partials;
}

/* Runs n_items for each task. */
static void dispatch(struct job *job, enum operation op, pool_fn *fn)
{
    size_t count = 0;
    for (size_t i = 0; i < job->n_tasks; i++)
        count += job->tasks[i].n_items;
    if (count)
        cpu_run(job->cpu, op, count, fn, job);
}

/* Leaves *item counting within the task. */
static const struct attention_task *task_of(const struct job *job, size_t *item)
{
    const struct attention_task *task = job->tasks;
    for (; *item >= task->n_items; task++)
        *item -= task->n_items;
    return task;
}

/* A head's keys in a page. */
static uint8_t *keys_at(const struct attention *op, const struct segment *s, size_t position,
                        size_t kv_head)
{
    return (uint8_t *)s->pages[position / KV_PAGE] +
           kv_layer_bytes(op->format, op->index * op->kv_heads + kv_head, op->head_dim);
}

static uint8_t *values_after(const struct attention *op, uint8_t *keys)
{
    return keys + op->head_dim * kv_type_bytes(op->format.keys);
}

static float *query_head(const struct attention *op, size_t row, size_t head)
{
    return row_at(op->q, row) + head * op->head_dim * (op->gated ? 2 : 1);
}

/* For a key, and so for a query too. The block is the largest power of two that fits. */
static void rotate_key(const struct job *job, float *x)
{
    const size_t dim = job->op->head_dim;
    if (job->op->format.keys != TRIT_KV_F16 && dim % ROTATION_UNIT == 0)
        job->cpu->k.hadamard(x, dim, dim & -dim);
}

/* For a value. It is its own inverse, and so for a result too. */
static void rotate_value(const struct job *job, float *x)
{
    const size_t dim = job->op->head_dim;
    if (job->op->format.values != TRIT_KV_F16 && dim % ROTATION_UNIT == 0)
        job->cpu->k.hadamard(x, dim, ROTATION_UNIT);
}

static void norm_and_turn(const struct job *job, float *x, const struct buffer *norm, size_t row)
{
    const struct attention *op = job->op;
    const struct kernels *k = &job->cpu->k;
    const size_t pairs = op->angles.width / 2;
    if (norm)
        k->norm(x, x, buffer_floats(norm), op->head_dim, op->eps, 1);
    if (pairs)
        k->rope(x, row_at(op->angles, row), row_at(op->angles, row) + pairs, pairs);
}

static void prepare_queries(const struct job *job, const struct attention_task *task,
                            size_t kv_head, size_t token)
{
    const struct attention *op = job->op;
    const size_t dim = op->head_dim, row = task->segment->row + token;
    const size_t first = task->first_query + kv_head * task->per_head + token * job->group;
    for (size_t i = 0; i < job->group; i++) {
        float *q = query_head(op, row, kv_head * job->group + i);
        float *scaled = job->cpu->queries + (first + i) * dim;
        norm_and_turn(job, q, op->q_norm, row);
        job->cpu->k.blend(scaled, q, 1 / sqrtf((float)dim), q, 0, dim);
        rotate_key(job, scaled);
    }
}

static void store(const struct job *job, const struct segment *s, size_t kv_head, size_t token)
{
    const struct attention *op = job->op;
    const struct kernels *k = &job->cpu->k;
    const size_t dim = op->head_dim, row = s->row + token, position = s->position + token;
    uint8_t *keys = keys_at(op, s, position, kv_head);
    float *key = row_at(op->k, row) + kv_head * dim, x[MAX_HEAD_DIM];

    norm_and_turn(job, key, op->k_norm, row);
    if (op->key_mean)
        k->blend(x, key, 1, buffer_floats(op->key_mean) + kv_head * dim, -1, dim);
    else
        memcpy(x, key, dim * sizeof *x);
    rotate_key(job, x);
    kv_store_key(k, op->format.keys, keys, position % KV_PAGE, x, dim);

    memcpy(x, row_at(op->v, row) + kv_head * dim, dim * sizeof *x);
    rotate_value(job, x);
    kv_store_value(k, op->format.values, values_after(op, keys), position % KV_PAGE, x, dim);
}

static size_t strips_touched(const struct segment *s)
{
    return ceil_div(s->position % STRIP + s->count, STRIP);
}

/* An item is the tokens of one KV head that fall in one strip of keys. */
static void prepare_strip(void *arg, size_t item, size_t thread)
{
    (void)thread;
    const struct job *job = arg;
    const struct attention_task *task = task_of(job, &item);
    const struct segment *s = task->segment;
    const size_t kv_head = item / strips_touched(s);
    const size_t first = (s->position / STRIP + item % strips_touched(s)) * STRIP;
    const size_t end = min_size(first + STRIP - s->position, s->count);
    for (size_t token = max_size(first, s->position) - s->position; token < end; token++) {
        if (job->op->q.buffer)
            prepare_queries(job, task, kv_head, token);
        if (job->op->k.buffer)
            store(job, s, kv_head, token);
    }
}

/* The positions that a query sees. Neither bound falls from one query to the next. */
static struct range seen_by(const struct job *job, const struct attention_task *task, size_t query)
{
    const struct segment *s = task->segment;
    const size_t next = s->position + query / job->group + 1, window = job->op->window;
    return (struct range){max_size(s->start, window && next > window ? next - window : 0),
                          s->end ? s->end : next};
}

/* Empty if begin >= end. */
static struct range overlap(struct range r, size_t begin, size_t count)
{
    return (struct range){max_size(r.begin, begin), min_size(r.end, begin + count)};
}

static struct block block_at(const struct attention_task *task, size_t kv_head, size_t index)
{
    const size_t first = index * MAX_QUERIES;
    return (struct block){kv_head, first, min_size(MAX_QUERIES, task->per_head - first)};
}

/* The first span of the wave that has a place of its own. */
static size_t first_to_merge(const struct attention_task *task)
{
    return max_size(task->span, task->first_span + 1);
}

/* Where a span of the current wave leaves its result. The first span's place holds the merged one.
 */
static struct partial partial_of(const struct job *job, const struct attention_task *task,
                                 struct block b, size_t span)
{
    const size_t dim = job->op->head_dim, queries = job->op->kv_heads * task->per_head;
    const size_t place = span == task->first_span
                             ? task->first_query
                             : task->wave_slot + (span - first_to_merge(task)) * queries;
    float *out = job->cpu->partials + (place + b.kv_head * task->per_head + b.first) * (dim + 2);
    return (struct partial){out + b.count * dim, out + b.count * (dim + 1), out};
}

static void write_results(const struct job *job, const struct attention_task *task, struct block b)
{
    const struct attention *op = job->op;
    const struct kernels *k = &job->cpu->k;
    const struct partial all = partial_of(job, task, b, task->first_span);
    const size_t dim = op->head_dim;
    for (size_t i = 0; i < b.count; i++) {
        const size_t row = task->segment->row + (b.first + i) / job->group;
        const size_t head = b.kv_head * job->group + (b.first + i) % job->group;
        const float *sum = all.out + i * dim;
        float *out = row_at(op->out, row) + head * dim;
        k->blend(out, sum, all.total[i] != 0 ? 1 / all.total[i] : 0, sum, 0, dim);
        rotate_value(job, out);
        if (op->gated)
            k->sigmoid_gate(out, out, query_head(op, row, head) + dim, dim);
    }
}

/* Folds the wave into the first span's result, and after the last wave writes the output. */
static void merge_block(void *arg, size_t item, size_t thread)
{
    (void)thread;
    const struct job *job = arg;
    const struct attention_task *task = task_of(job, &item);
    const struct block b = block_at(task, item / task->n_blocks, item % task->n_blocks);
    const struct partial all = partial_of(job, task, b, task->first_span);
    const size_t dim = job->op->head_dim, end = task->span + task->wave;

    for (size_t span = first_to_merge(task); span < end; span++) {
        const struct partial part = partial_of(job, task, b, span);
        for (size_t i = 0; i < b.count; i++) {
            if (part.total[i] == 0) /* the query saw none of the span */
                continue;
            float *sum = all.out + i * dim, top = fmaxf(all.top[i], part.top[i]);
            float fade = expf(all.top[i] - top), weight = expf(part.top[i] - top);
            job->cpu->k.blend(sum, sum, fade, part.out + i * dim, weight, dim);
            all.total[i] = all.total[i] * fade + part.total[i] * weight;
            all.top[i] = top;
        }
    }
    if (end == task->end_span)
        write_results(job, task, b);
}

/* Folds the page that begins at `start` into `part`, for those of the queries that see any of it.
 */
static void attend_page(const struct job *job, const struct attention_task *task, struct block b,
                        const struct range *seen, struct partial part, size_t start)
{
    const struct attention *op = job->op;
    const size_t dim = op->head_dim, next = start + KV_PAGE;
    struct visible visible[MAX_QUERIES];
    size_t skip = 0, n = 0;
    for (size_t i = 0; i < b.count; i++) {
        const struct range r = overlap(seen[i], start, KV_PAGE);
        if (r.begin < r.end)
            visible[n++] = (struct visible){(uint8_t)(r.begin - start), (uint8_t)(r.end - start)};
        else if (!n)
            skip++;
    }
    if (!n)
        return;
    const size_t first = task->first_query + b.kv_head * task->per_head + b.first + skip;
    uint8_t *keys = keys_at(op, task->segment, start, b.kv_head);
    job->cpu->k.attend(&(struct page_attention){
        .queries = job->cpu->queries + first * dim,
        .visible = visible,
        .n_queries = n,
        .dim = dim,
        .format = op->format,
        .keys = keys,
        .values = values_after(op, keys),
        .next = next < seen[b.count - 1].end ? keys_at(op, task->segment, next, b.kv_head) : keys,
        .top = part.top + skip,
        .total = part.total + skip,
        .out = part.out + skip * dim,
    });
}

/* Items go by KV head, then span, then block, so that neighbours read the same pages. */
static void attend_span(void *arg, size_t item, size_t thread)
{
    (void)thread;
    const struct job *job = arg;
    const struct attention_task *task = task_of(job, &item);
    const size_t blocks = task->n_blocks, span = task->span + item / blocks % task->wave;
    const struct block b = block_at(task, item / blocks / task->wave, item % blocks);
    const struct partial part = partial_of(job, task, b, span);
    struct range seen[MAX_QUERIES];

    memset(part.out, 0, b.count * job->op->head_dim * sizeof *part.out);
    for (size_t i = 0; i < b.count; i++) {
        seen[i] = seen_by(job, task, b.first + i);
        part.top[i] = -INFINITY;
        part.total[i] = 0;
    }
    for (size_t start = span * SPAN; start < (span + 1) * SPAN; start += KV_PAGE)
        attend_page(job, task, b, seen, part, start);
    if (task->end_span == task->first_span + 1)
        write_results(job, task, b);
}

/* Gives each task in turn as many of its next spans as fit. False if none has any left. */
static bool plan_wave(struct job *job)
{
    const size_t slots = slots_of(&job->cpu->workload);
    size_t used = job->n_queries;
    bool any = false;
    for (struct attention_task *task = job->tasks; task < job->tasks + job->n_tasks; task++) {
        const size_t queries = job->op->kv_heads * task->per_head;
        task->span += task->wave;
        const size_t own = first_to_merge(task);
        const size_t end = min_size(own + (slots - used) / queries, task->end_span);
        task->wave = end - task->span;
        task->wave_slot = used;
        task->n_items = job->op->kv_heads * task->n_blocks * task->wave;
        used += (end - own) * queries;
        any |= task->wave > 0;
    }
    return any;
}

static void add_task(struct job *job, const struct segment *s)
{
    struct attention_task *task = &job->tasks[job->n_tasks++];
    *task = (struct attention_task){.segment = s, .n_items = job->op->kv_heads * strips_touched(s)};
    if (!job->op->q.buffer)
        return;
    task->per_head = s->count * job->group;
    task->n_blocks = ceil_div(task->per_head, MAX_QUERIES);
    task->first_query = job->n_queries;
    task->span = task->first_span = seen_by(job, task, 0).begin / SPAN;
    task->end_span =
        max_size(ceil_div(seen_by(job, task, task->per_head - 1).end, SPAN), task->first_span + 1);
    job->n_queries += job->op->kv_heads * task->per_head;
}

static void run_tasks(struct job *job)
{
    dispatch(job, OP_ROPE, prepare_strip);
    while (job->op->q.buffer && plan_wave(job)) {
        dispatch(job, OP_ATTENTION, attend_span);
        for (struct attention_task *task = job->tasks; task < job->tasks + job->n_tasks; task++) {
            const bool merges = task->span + task->wave > first_to_merge(task);
            task->n_items = merges ? job->op->kv_heads * task->n_blocks : 0;
        }
        dispatch(job, OP_ATTENTION, merge_block);
    }
}

void cpu_attend(struct backend *b, const struct attention *op, const struct batch *batch)
{
    for (size_t i = 0; i < batch->n_segments;) {
        struct job job = {.cpu = (struct cpu *)b, .op = op, .group = op->heads / op->kv_heads};
        for (; i < batch->n_segments && job.n_tasks < MAX_TASKS; i++)
            if (batch->segments[i].count)
                add_task(&job, &batch->segments[i]);
        run_tasks(&job);
    }
    project_sequel(b, op->out, op->then, batch->n_rows);
}
