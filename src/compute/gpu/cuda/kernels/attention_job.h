/* Which queries and positions a block attends with, and where they are. */
#ifndef TRIT_COMPUTE_CUDA_ATTENTION_JOB_H
#define TRIT_COMPUTE_CUDA_ATTENTION_JOB_H

#include "compute/gpu/cuda/kernels/attention_multiply.h"
#include "compute/gpu/cuda/kernels/attention_partials.h"

DEVICE query_notes &notes_of(uint32_t query)
{
    return reinterpret_cast<query_notes *>(shared_memory<span_job>() + 1)[query];
}

template <uint32_t TILES> DEVICE uint4 *shared_weights()
{
    return reinterpret_cast<uint4 *>(&notes_of(TILES * TILE_QUERIES));
}

/* Which of the block's queries a thread holds in a row of its tiles, two to a tile. */
DEVICE uint32_t query_in(uint32_t row)
{
    return 8 * row + lane_index() / 4;
}

/* The first position that a row of the segment sees, and the one after its last. */
DEVICE uint2 sight_of(const attention_params &p, const segment_params &s, uint32_t row)
{
    const uint32_t next = s.position + row + 1;
    return {most(s.start, p.window && next > p.window ? next - p.window : 0), s.end ? s.end : next};
}

/* Writes the job and the queries' first notes to shared memory, or gives null if the block has
 * nothing to do. Queries past the last stand in for it. */
DEVICE const span_job *find_job(const attention_params &p, uint32_t tiles)
{
    span_job job;
    job.s = pointer<const segment_params>(p.segments)[blockIdx.z];
    job.kv_head = blockIdx.y % p.kv_heads;
    job.place = 1 + blockIdx.y / p.kv_heads;
    job.first_query = blockIdx.x / BLOCKS_ACROSS(p.dim) * tiles * TILE_QUERIES;
    job.first_across = blockIdx.x % BLOCKS_ACROSS(p.dim) * SPAN_WARPS;
    job.cells_across = CELLS_ACROSS(p.dim);
    const uint32_t group = p.heads / p.kv_heads, all_queries = job.s.count * group;
    if (job.first_query >= all_queries || job.place > job.s.n_spans)
        return nullptr;
    job.n_queries = least(tiles * TILE_QUERIES, all_queries - job.first_query);
    const uint2 first = sight_of(p, job.s, job.first_query / group);
    const uint2 last = sight_of(p, job.s, (job.first_query + job.n_queries - 1) / group);
    job.begin = first.x;
    job.end = last.y;
    job.common_begin = last.x;
    job.common_end = first.y;

    if (threadIdx.x == 0)
        *shared_memory<span_job>() = job;
    if (threadIdx.x < tiles * TILE_QUERIES) {
        const uint32_t query = job.first_query + least(threadIdx.x, job.n_queries - 1);
        query_notes &notes = notes_of(threadIdx.x);
        notes.row = query / group;
        notes.head = job.kv_head * group + query % group;
        notes.top = NO_TOP;
        notes.total = 0;
    }
    sync_block();
    return shared_memory<span_job>();
}

/* The head's part of the page that holds `count` positions, or 0 if no query sees any of them. */
DEVICE device_address head_if_seen(const attention_params &p, const span_job &job,
                                   uint32_t position, uint32_t count)
{
    const bool seen = most(position, job.begin) < least(position + count, job.end);
    return seen ? head_at(p, job.s, position, job.kv_head) : 0;
}

DEVICE void prefetch_span(const attention_params &p, const span_job &job, uint32_t start)
{
    if (threadIdx.x >= SPAN / PAGE_TOKENS)
        return;
    const device_address head =
        head_if_seen(p, job, start + threadIdx.x * PAGE_TOKENS, PAGE_TOKENS);
    if (head)
        prefetch(head, p.head_bytes);
}

DEVICE cell_line key_line(const attention_params &p, const span_job &job, uint32_t start)
{
    const uint32_t position = start + warp_index() * CELL;
    const device_address head = head_if_seen(p, job, position, CELL);
    const uint32_t steps = head ? job.cells_across : 0;
    return {lane_index() < steps ? head + cell_offset(p, KEYS, position, lane_index()) : 0, steps,
            0};
}

DEVICE cell_line value_line(const attention_params &p, const span_job &job, uint32_t start)
{
    const uint32_t end = least(most(job.end, start) - start, SPAN);
    const uint32_t across = job.first_across + warp_index();
    const uint32_t steps = across < job.cells_across ? (end + CELL - 1) / CELL : 0;
    const uint32_t position = start + lane_index() * CELL;
    const device_address head = lane_index() < steps ? head_if_seen(p, job, position, CELL) : 0;
    return {head ? head + cell_offset(p, VALUES, position, across) : 0, steps, across};
}

template <uint32_t TILES>
DEVICE void load_queries(const attention_params &p, const span_job &job, uint4 *queries)
{
    for (uint32_t i = warp_index(); i < job.cells_across * TILES; i += SPAN_WARPS) {
        const uint32_t channel = i / TILES * CELL + lane_index() % 4 * 8;
        query_tile tile;
        UNROLL
        for (uint32_t row = 0; row < 2; row++) {
            const query_notes &notes = notes_of(query_in(i % TILES * 2 + row));
            const float *q =
                row_at(p.q, job.s.row + notes.row) + query_column(p, notes.head) + channel;
            UNROLL
            for (uint32_t j = 0; j < 8; j++)
                entry(tile, row, j) = channel < p.dim ? q[j] : 0;
        }
        store_operand(queries + i * TILE_VECTORS, tile);
    }
    sync_block();
}

#endif
