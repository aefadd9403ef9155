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
#include "compute/gpu/cuda/kernels/attention_partials.h"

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

/* Turns the scores into weights. Thread i folds the span into `so_far`, the top and the total of
 * query i, and notes the factors with which the sums must follow. */
template <uint32_t TILES>
DEVICE void take_softmax(const attention_params &p, const span_job &job,
                         query_tile (&scores)[TILES], uint32_t start, float2 &so_far)
{
    hide_unseen(p, job, scores, start);
    note_tops(scores);
    sync_block();
    store_weights(scores);
    const bool has_query = threadIdx.x < TILES * TILE_QUERIES;
    query_notes &notes = notes_of(has_query ? threadIdx.x : 0);
    if (has_query) {
        const float top = span_top(notes);
        const fold_factors f = factors_for(so_far.x, top);
        so_far.x = fmaxf(so_far.x, top);
        notes.fade = f.fade;
        notes.weight = f.weight;
    }
    sync_block();
    if (has_query)
        so_far.y = fold(so_far.y, span_total(notes), {notes.fade, notes.weight});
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
                           query_tile (&sums)[TILES], float2 softmax)
{
    if (threadIdx.x < job.n_queries && job.first_across == 0)
        top_and_total(p, partial_of(p, job, threadIdx.x), job.place, 0) = softmax;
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

/* The weighted sums of the span at `start`, whose line of keys has been started. */
template <uint32_t TILES, uint32_t AHEAD>
DEVICE void weigh_span(const attention_params &p, const span_job &job, uint32_t start,
                       const uint4 *queries, const cell_line &keys, const cell_line &values,
                       kv_cell (&ahead)[AHEAD], query_tile (&sums)[TILES], float2 &softmax)
{
    multiply_line<KEYS>(p, sums, queries, ahead, keys);
    start_line<VALUES>(p, ahead, values);
    take_softmax(p, job, sums, start, softmax);
    multiply_line<VALUES>(p, sums, shared_weights<TILES>(), ahead, values);
}

/* For few queries, which need the spans spread over the device. */
template <uint32_t TILES, uint32_t AHEAD> DEVICE void attend_to_span(const attention_params &p)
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

    kv_cell ahead[AHEAD];
    query_tile sums[TILES];
    float2 softmax = {NO_TOP, 0};
    start_line<KEYS>(p, ahead, keys);
    load_queries<TILES>(p, job, queries);
    weigh_span(p, job, start, queries, keys, values, ahead, sums, softmax);
    store_partials(p, job, sums, softmax);
}

/* For many queries, whose results for each span would be far larger than the keys and values. */
template <uint32_t TILES, uint32_t AHEAD> DEVICE void sweep_spans(const attention_params &p)
{
    let_next_kernel_start();
    const span_job *found = find_job(p, TILES);
    wait_for_earlier_kernels();
    if (!found)
        return;
    const span_job &job = *found;
    uint4 *queries = shared_weights<TILES>() + SPAN_WARPS * TILES * TILE_VECTORS;

    kv_cell ahead[AHEAD];
    query_tile all[TILES] = {}, sums[TILES];
    float2 softmax = {NO_TOP, 0};
    uint32_t start = job.begin / SPAN * SPAN;
    cell_line keys = key_line(p, job, start);
    start_line<KEYS>(p, ahead, keys);
    load_queries<TILES>(p, job, queries);
    for (; start < job.end; start += SPAN) {
        if (blockIdx.x % 8 == start / SPAN % 8) /* the blocks of a KV head take turns */
            prefetch_span(p, job, start + SPAN);
        weigh_span(p, job, start, queries, keys, value_line(p, job, start), ahead, sums, softmax);
        keys = key_line(p, job, start + SPAN);
        start_line<KEYS>(p, ahead, keys);
        fold_sums(all, sums);
    }
    store_partials(p, job, all, softmax);
}

KERNEL(attention_span_1, attention_params, SPAN_THREADS, 2)
{
    attend_to_span<1, 3>(p);
}

KERNEL(attention_span_2, attention_params, SPAN_THREADS, 2)
{
    attend_to_span<2, 2>(p);
}

KERNEL(attention_span_3, attention_params, SPAN_THREADS, 2)
{
    attend_to_span<3, 1>(p);
}

KERNEL(attention_sweep_1, attention_params, SPAN_THREADS, 2)
{
    sweep_spans<1, 2>(p);
}

KERNEL(attention_sweep_2, attention_params, SPAN_THREADS, 1)
{
    sweep_spans<2, 2>(p);
}

KERNEL(attention_sweep_3, attention_params, SPAN_THREADS, 1)
{
    sweep_spans<3, 2>(p);
}

KERNEL(attention_sweep_6, attention_params, SPAN_THREADS, 1)
{
    sweep_spans<6, 1>(p);
}
