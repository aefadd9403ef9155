/* The softmax of some tiles of queries that share a KV head, over one span or over all in turn.
 *
 * For the scores each warp takes 32 of the span's positions, and for the weighted sum it takes 32
 * channels, so every key and value is loaded once, by one warp. The weights pass between the two
 * through shared memory. A position that a query does not see adds exactly nothing to it, and all
 * the kernels here do the same arithmetic for a query, so its bits do not depend on the others.
 *
 * Blocks: runs of queries (by row and then head) times blocks across a head; spans of the wave
 * times KV heads; segments. */
#include "compute/gpu/cuda/kernels/attention_job.h"

/* So many blocks fetch their span into the L2 cache while the kernels before them run. More would
 * push out each other's. */
#define PREFETCHING_BLOCKS 64

template <uint32_t TILES>
DEVICE void hide_unseen(const attention_params &p, const span_job &job, query_tile (&scores)[TILES],
                        uint32_t start)
{
    const uint32_t first = start + warp_index() * CELL;
    if (first >= job.common_begin && first + CELL <= job.common_end)
        return;
    UNROLL
    for (uint32_t row = 0; row < 2 * TILES; row++) {
        const uint2 sight = sight_of(p, job.s, notes_of(query_in(row)).row);
        UNROLL
        for (uint32_t i = 0; i < 8; i++) {
            const uint32_t position = first + lane_index() % 4 * 8 + i;
            if (position < sight.x || position >= sight.y)
                entry(scores[row / 2], row % 2, i) = -INFINITY;
        }
    }
}

template <uint32_t TILES> DEVICE void note_tops(query_tile (&scores)[TILES])
{
    UNROLL
    for (uint32_t row = 0; row < 2 * TILES; row++) {
        float top = NO_TOP;
        UNROLL
        for (uint32_t i = 0; i < 8; i++)
            top = fmaxf(top, entry(scores[row / 2], row % 2, i));
        top = fmaxf(top, warp_exchange(top, 1));
        top = fmaxf(top, warp_exchange(top, 2));
        if (lane_index() % 4 == 0)
            notes_of(query_in(row)).tops[warp_index()] = top;
    }
}

DEVICE float span_top(const query_notes &notes)
{
    float top = notes.tops[0];
    UNROLL
    for (uint32_t i = 1; i < SPAN_WARPS; i++)
        top = fmaxf(top, notes.tops[i]);
    return top;
}

DEVICE float span_total(const query_notes &notes)
{
    float total = notes.totals[0];
    UNROLL
    for (uint32_t i = 1; i < SPAN_WARPS; i++)
        total += notes.totals[i];
    return total;
}

template <uint32_t TILES> DEVICE void store_weights(query_tile (&scores)[TILES])
{
    UNROLL
    for (uint32_t row = 0; row < 2 * TILES; row++) {
        query_notes &notes = notes_of(query_in(row));
        const float top = span_top(notes);
        float total = 0;
        UNROLL
        for (uint32_t i = 0; i < 8; i++) {
            float &x = entry(scores[row / 2], row % 2, i);
            x = power_of_two(x - top);
            total += x;
        }
        total = warp_sum<4>(total);
        if (lane_index() % 4 == 0)
            notes.totals[warp_index()] = total;
        if (row % 2)
            store_operand(shared_weights<TILES>() + (warp_index() * TILES + row / 2) * TILE_VECTORS,
                          scores[row / 2]);
    }
}

/* Turns the scores into weights. Thread i folds the span into the top and the total of query i,
 * and notes the factors with which the sums must follow. */
template <uint32_t TILES>
DEVICE void take_softmax(const attention_params &p, const span_job &job,
                         query_tile (&scores)[TILES], uint32_t start)
{
    hide_unseen(p, job, scores, start);
    note_tops(scores);
    sync_block();
    store_weights(scores);
    const bool has_query = threadIdx.x < TILES * TILE_QUERIES;
    query_notes &notes = notes_of(has_query ? threadIdx.x : 0);
    if (has_query) {
        const float top = span_top(notes);
        const fold_factors f = factors_for(notes.top, top);
        notes.top = fmaxf(notes.top, top);
        notes.fade = f.fade;
        notes.weight = f.weight;
    }
    sync_block();
    if (has_query)
        notes.total = fold(notes.total, span_total(notes), {notes.fade, notes.weight});
}

template <uint32_t TILES> DEVICE void fold_sums(query_tile (&all)[TILES], query_tile (&span)[TILES])
{
    UNROLL
    for (uint32_t row = 0; row < 2 * TILES; row++) {
        const fold_factors f = {notes_of(query_in(row)).fade, notes_of(query_in(row)).weight};
        UNROLL
        for (uint32_t i = 0; i < 8; i++) {
            float &x = entry(all[row / 2], row % 2, i);
            x = fold(x, entry(span[row / 2], row % 2, i), f);
        }
    }
}

DEVICE float *partial_of(const attention_params &p, const span_job &job, uint32_t query)
{
    return partial_at(p, job.place, job.s.ordinal + notes_of(query).row, notes_of(query).head);
}

template <uint32_t TILES>
DEVICE void store_partials(const attention_params &p, const span_job &job,
                           query_tile (&sums)[TILES])
{
    if (threadIdx.x < job.n_queries && job.first_across == 0) {
        const query_notes &notes = notes_of(threadIdx.x);
        top_and_total(p, partial_of(p, job, threadIdx.x), job.place, 0) = {notes.top, notes.total};
    }
    const uint32_t channel = (job.first_across + warp_index()) * CELL + lane_index() % 4 * 8;
    UNROLL
    for (uint32_t row = 0; row < 2 * TILES; row++) {
        if (query_in(row) >= job.n_queries || channel >= p.dim)
            continue;
        float4 *to = reinterpret_cast<float4 *>(partial_of(p, job, query_in(row)) + channel);
        query_tile &tile = sums[row / 2];
        UNROLL
        for (uint32_t i = 0; i < 8; i += 4)
            to[i / 4] = {entry(tile, row % 2, i), entry(tile, row % 2, i + 1),
                         entry(tile, row % 2, i + 2), entry(tile, row % 2, i + 3)};
    }
}

/* Takes `sums` from the scores of the span at `start` to its weighted sums of values. */
template <uint32_t TILES, typename Queue>
DEVICE void weigh_values(const attention_params &p, const span_job &job, uint32_t start,
                         const cell_line &values, Queue &queue, query_tile (&sums)[TILES])
{
    start_line<VALUES>(p, queue, values);
    take_softmax(p, job, sums, start);
    multiply_line<VALUES>(p, sums, shared_weights<TILES>(), queue, values);
}

/* For few queries, which need the spans spread over the device. */
template <uint32_t TILES, typename Queue> DEVICE void attend_to_span(const attention_params &p)
{
    let_next_kernel_start();
    const span_job *found = find_job(p, TILES);
    if (!found)
        return wait_for_earlier_kernels();
    const span_job &job = *found;
    uint4 *queries = shared_weights<TILES>(); /* they are done with before the weights come */
    const uint32_t start = (job.s.first_span + job.place - 1) * SPAN;
    if (blockIdx.x == 0 && blockIdx.z * gridDim.y + blockIdx.y < PREFETCHING_BLOCKS)
        prefetch_span(p, job, start);
    const cell_line keys = key_line(p, job, start), values = value_line(p, job, start);
    wait_for_earlier_kernels();

    Queue queue;
    query_tile sums[TILES];
    start_line<KEYS>(p, queue, keys);
    load_queries<TILES>(p, job, queries);
    multiply_line<KEYS>(p, sums, queries, queue, keys);
    weigh_values(p, job, start, values, queue, sums);
    store_partials(p, job, sums);
}

/* For many queries, whose results for each span would be far larger than the keys and values. */
template <uint32_t TILES, typename Queue> DEVICE void sweep_spans(const attention_params &p)
{
    let_next_kernel_start();
    const span_job *found = find_job(p, TILES);
    wait_for_earlier_kernels();
    if (!found)
        return;
    const span_job &job = *found;
    uint4 *queries = shared_weights<TILES>() + SPAN_WARPS * TILES * TILE_VECTORS;

    Queue queue;
    query_tile all[TILES] = {}, sums[TILES];
    uint32_t start = job.begin / SPAN * SPAN;
    cell_line keys = key_line(p, job, start);
    start_line<KEYS>(p, queue, keys);
    load_queries<TILES>(p, job, queries);
    for (; start < job.end; start += SPAN) {
        if (blockIdx.x % 8 == start / SPAN % 8) /* the blocks of a KV head take turns */
            prefetch_span(p, job, start + SPAN);
        multiply_line<KEYS>(p, sums, queries, queue, keys);
        weigh_values(p, job, start, value_line(p, job, start), queue, sums);
        keys = key_line(p, job, start + SPAN);
        start_line<KEYS>(p, queue, keys);
        fold_sums(all, sums);
    }
    store_partials(p, job, all);
}

/* A kernel is named for its tiles. Those that take any kind of cell end in _any. `ahead` is as long
 * a queue as leaves registers for `blocks` blocks on a multiprocessor. */
#define SPAN_KERNEL(name, function, tiles, ahead, plain, blocks)                               \
    KERNEL(attention_##name, attention_params, SPAN_THREADS, blocks)                           \
    {                                                                                          \
        function<tiles, cell_queue<ahead, plain>>(p); /* NOLINT(bugprone-macro-parentheses) */ \
    }

/* clang-format off */
SPAN_KERNEL(span_1,      attend_to_span, 1, 4, true,  2)
SPAN_KERNEL(span_2,      attend_to_span, 2, 3, true,  2)
SPAN_KERNEL(span_3,      attend_to_span, 3, 2, true,  2)
SPAN_KERNEL(span_1_any,  attend_to_span, 1, 4, false, 2)
SPAN_KERNEL(span_3_any,  attend_to_span, 3, 1, false, 2)
SPAN_KERNEL(sweep_2,     sweep_spans,    2, 1, true,  1)
SPAN_KERNEL(sweep_3,     sweep_spans,    3, 1, true,  1)
#if __CUDA_ARCH__ != 750 /* which has neither the shared memory nor the registers */
SPAN_KERNEL(sweep_6,     sweep_spans,    6, 1, true,  1)
#endif
SPAN_KERNEL(sweep_1_any, sweep_spans,    1, 2, false, 2)
SPAN_KERNEL(sweep_2_any, sweep_spans,    2, 1, false, 1)
SPAN_KERNEL(sweep_4_any, sweep_spans,    4, 1, false, 1)
/* clang-format on */
