/* The one product behind both halves of attention: queries times keys, and weights times values.
 *
 * The right operand is a line of cells, which go from the page straight to one warp's registers.
 * The left operand is floats in shared memory, which all the warps read. Each float is split into
 * a high and a low half, since one half alone would be wrong by 2e-4. */
#ifndef TRIT_COMPUTE_CUDA_ATTENTION_MULTIPLY_H
#define TRIT_COMPUTE_CUDA_ATTENTION_MULTIPLY_H

#include "compute/gpu/cuda/kernels/attention_pages.h"

/* A thread's part of 16 queries by 32 columns, as the tensor cores leave it. */
struct query_tile {
    float4 parts[4];
};

/* Thread (g, t) has column 8t + i of query g + 8 * row. Both indices must be known constants. */
DEVICE float &entry(query_tile &tile, uint32_t row, uint32_t i)
{
    float4 &part = tile.parts[i % 4];
    return row ? (i < 4 ? part.z : part.w) : (i < 4 ? part.x : part.y);
}

DEVICE void split_pair(uint32_t &high, uint32_t &low, query_tile &tile, uint32_t row, uint32_t i)
{
    const float a = entry(tile, row, i), b = entry(tile, row, i + 1);
    high = halves_of_floats(a, b);
    low = halves_of_floats(a - float_of_half(high), b - float_of_half(high >> 16));
}

/* Makes a tile part of a left operand, which is laid out as [step][tile][TILE_VECTORS]. */
DEVICE void store_operand(uint4 *to, query_tile &tile)
{
    UNROLL
    for (uint32_t i = 0; i < 2; i++) {
        uint4 high, low;
        split_pair(high.x, low.x, tile, 0, 4 * i);
        split_pair(high.y, low.y, tile, 1, 4 * i);
        split_pair(high.z, low.z, tile, 0, 4 * i + 2);
        split_pair(high.w, low.w, tile, 1, 4 * i + 2);
        to[2 * i * WARP + lane_index()] = high;
        to[(2 * i + 1) * WARP + lane_index()] = low;
    }
}

/* A thread's part of a cell. If that is quantised, the last vector holds eight tokens' scales. */
struct kv_cell {
    uint4 vectors[4];
};

/* The cells whose loads are in flight, which stay AHEAD steps ahead of their use. PLAIN promises
 * whole cells of F16, and so leaves out most of the code, which a short kernel would wait for. */
template <uint32_t AHEAD, bool PLAIN> struct cell_queue {
    kv_cell cells[AHEAD];
};

/* The cells that a warp multiplies, one at each step. */
struct cell_line {
    device_address address; /* thread i has that of step i, or 0 for a cell of zeros */
    uint32_t steps;
    uint32_t across; /* of values: which cell across the head */
};

template <kv_side SIDE, bool PLAIN>
DEVICE kv_cell load_cell(const attention_params &p, const cell_line &line, uint32_t step)
{
    const device_address address =
        static_cast<device_address>(warp_read(static_cast<uint32_t>(line.address >> 32), step))
            << 32 |
        warp_read(static_cast<uint32_t>(line.address), step);
    const uint32_t g = lane_index() / 4, t = lane_index() % 4;
    const uint32_t n = code_vectors(PLAIN ? KV_F16 : type_of(p, SIDE));
    const uint32_t chunks = PLAIN ? CELL / 8 : cell_chunks(p, SIDE == KEYS ? step : line.across);
    const bool exists = address && (SIDE == KEYS ? t : g / 2) < chunks;
    kv_cell cell = {};
    UNROLL
    for (uint32_t i = 0; i < 4; i++) {
        const uint32_t place = i < 3 || n == 4 ? first_vector(SIDE, chunks, g, t) + i * 8 * chunks
                                               : n * WARP + (SIDE == KEYS ? g / 2 : t);
        if (exists && (i < n || i == 3))
            cell.vectors[i] = load_fresh(pointer<const uint4>(address) + place);
    }
    return cell;
}

/* The scales of one column's pair of depths, as two halves. */
template <kv_side SIDE> DEVICE uint32_t scales_of(uint4 scales, uint32_t column, uint32_t pair)
{
    if (SIDE == VALUES)
        return element_of(scales, pair);
    const uint32_t two =
        lane_index() & 4 ? element_of(scales, 2 + column / 2) : element_of(scales, column / 2);
    return pick_bytes(two, 0, column % 2 ? 0x3232 : 0x1010);
}

/* A quantised cell as F16 would have it. A code under the bits 0x6400 is the half 1024 + code. */
template <kv_side SIDE, uint32_t TYPE> DEVICE kv_cell expand_cell(kv_cell cell)
{
    kv_cell halves;
    UNROLL
    for (uint32_t i = 0; i < 16; i++) {
        const uint32_t column = i / 4, pair = i % 4;
        const uint32_t bytes = element_of(cell.vectors[column / 2], column % 2 * 2 + pair / 2);
        const uint32_t nibbles = SIDE == KEYS ? element_of(cell.vectors[0], column) >> 4 * pair
                                              : element_of(cell.vectors[0], pair) >> 4 * column;
        const uint32_t codes = TYPE == KV_Q8 ? pick_bytes(bytes, 0x64, pair % 2 ? 0x4342 : 0x4140)
                                             : (nibbles & 0x000f000f) | 0x64006400;
        element_of(halves.vectors[column], pair) =
            scale_halves(codes, TYPE == KV_Q8 ? 0x64806480 : 0x64086408,
                         scales_of<SIDE>(cell.vectors[3], column, pair));
    }
    return halves;
}

template <kv_side SIDE, bool PLAIN>
DEVICE kv_cell halves_of_cell(const attention_params &p, kv_cell cell)
{
    if (PLAIN || type_of(p, SIDE) == KV_F16)
        return cell;
    return type_of(p, SIDE) == KV_Q8 ? expand_cell<SIDE, KV_Q8>(cell)
                                     : expand_cell<SIDE, KV_Q4>(cell);
}

template <uint32_t TILES>
DEVICE void multiply_cell(query_tile (&sums)[TILES], const uint4 *left, const kv_cell &cell)
{
    UNROLL
    for (uint32_t n = 0; n < 4 * TILES; n++) {
        const uint32_t i = n / TILES, tile = n % TILES; /* neighbours go to different sums */
        const uint4 a = left[tile * TILE_VECTORS + i * WARP + lane_index()];
        UNROLL
        for (uint32_t column = 0; column < 4; column++) {
            const uint4 b = cell.vectors[column];
            warp_multiply_halves(sums[tile].parts[column], a,
                                 i < 2 ? uint2{b.x, b.y} : uint2{b.z, b.w});
        }
    }
}

/* Starts to load the first cells of a line. */
template <kv_side SIDE, uint32_t AHEAD, bool PLAIN>
DEVICE void start_line(const attention_params &p, cell_queue<AHEAD, PLAIN> &queue,
                       const cell_line &line)
{
    UNROLL
    for (uint32_t i = 0; i < AHEAD; i++)
        queue.cells[i] = load_cell<SIDE, PLAIN>(p, line, i);
}

/* sums = left times a line that has been started. The hardware waits for all of a round's loads at
 * once. So a queue of one loads into spare registers while it multiplies, which suits long steps,
 * and a longer queue reloads each cell's own registers as soon as they are free. */
template <kv_side SIDE, uint32_t TILES, uint32_t AHEAD, bool PLAIN>
DEVICE void multiply_line(const attention_params &p, query_tile (&sums)[TILES], const uint4 *left,
                          cell_queue<AHEAD, PLAIN> &queue, const cell_line &line)
{
    UNROLL
    for (uint32_t tile = 0; tile < TILES; tile++)
        sums[tile] = {};
    /* The exchange tells the compiler that the warp stays together. */
    const uint32_t steps = warp_read(line.steps, 0);
    ROLLED
    for (uint32_t first = 0; first < steps; first += AHEAD) {
        UNROLL
        for (uint32_t i = 0; i < AHEAD; i++) {
            const uint32_t step = first + i;
            const kv_cell cell = halves_of_cell<SIDE, PLAIN>(p, queue.cells[i]);
            if (AHEAD == 1 && step + 1 < steps)
                queue.cells[i] = load_cell<SIDE, PLAIN>(p, line, step + AHEAD);
            if (step < steps)
                multiply_cell(sums, left + step * TILES * TILE_VECTORS, cell);
            if (AHEAD > 1)
                queue.cells[i] = load_cell<SIDE, PLAIN>(p, line, step + AHEAD);
        }
    }
}

#endif
