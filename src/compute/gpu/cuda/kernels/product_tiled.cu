/* Products of packed weights and many tokens, where arithmetic sets the pace. A warp unpacks a slab
 * to registers once for TILED_TOKENS tokens, which the block's warps share through shared memory.
 * In a gated product the second half of the warps take the gate.
 * Blocks: runs of tokens, runs of rows. */
#include "compute/gpu/cuda/kernels/product.h"

#ifndef TILED_BLOCKS
#define TILED_BLOCKS 3
#endif

constexpr uint32_t THREADS = TILED_WARPS * WARP, RUNS = TILED_TOKENS / MMA_TOKENS;

/* Odd tokens of 128 columns have their halves swapped, so that two neighbours are read from different
 * banks. This is what flips the number of a vector. */
template <uint32_t KIND> DEVICE uint32_t swap_for(uint32_t token)
{
    return slab_traits<KIND>::OPERANDS == 8 ? token % 2 * 4 : 0;
}

/* One slab of the block's tokens. */
struct stage {
    uint4 operands[TILED_TOKENS * 8], cells[TILED_TOKENS / 2];
};

struct tiled_shared {
    stage stages[TILED_STAGES];
    float totals[TILED_TOKENS][TILED_ROWS]; /* of the slices so far, by token and the warps' rows */
};

/* The rows of a token are shuffled, so that the tokens of a warp's threads lie in different banks. */
DEVICE float &total_at(tiled_shared &shared, uint32_t token, uint32_t row, uint32_t run_start = 0)
{
    return shared.totals[run_start + token][row ^ token / 2 % 4 * 8];
}

static_assert(sizeof(tiled_shared) == TILED_SHARED, "");

/* Where this thread's copies of the next slab come from. Tokens past the last are left out, so the
 * stage has stale bytes for them, whose sums are never stored. */
struct stage_source {
    const uint4 *operands, *cells;
    uint32_t pitch, count; /* tokens: of a slab, and of the block */
};

template <uint32_t KIND> DEVICE stage_source source_for(const product_params &p, const factor_params &f)
{
    const uint32_t first = blockIdx.x * TILED_TOKENS;
    return {pointer<const uint4>(f.values) + first * slab_traits<KIND>::OPERANDS + threadIdx.x,
            pointer<const uint4>(f.cells) + first / 2 + threadIdx.x, pitch_of(p),
            least(TILED_TOKENS, p.n_tokens - first)};
}

template <uint32_t KIND> DEVICE void fetch_stage(stage_source &from, stage &to)
{
    constexpr uint32_t VECTORS = slab_traits<KIND>::OPERANDS;
    uint4 *own = to.operands + (threadIdx.x ^ swap_for<KIND>(threadIdx.x / VECTORS));
    UNROLL
    for (uint32_t i = 0; i < TILED_TOKENS * VECTORS; i += THREADS)
        copy_start(own + i, from.operands + i, i + threadIdx.x < from.count * VECTORS);
    copy_start(to.cells + threadIdx.x, from.cells, 2 * threadIdx.x < from.count);
    copy_commit();
    from.operands += from.pitch * VECTORS;
    from.cells += from.pitch / 2;
}

template <uint32_t KIND>
DEVICE void add_stage(row_sums *sums, const unpacked_slab<KIND> &w, const stage &from)
{
    constexpr uint32_t VECTORS = slab_traits<KIND>::OPERANDS;
    const uint4 *token = from.operands + lane_index() / 4 * VECTORS;
    const uint4 *cells = from.cells + lane_index() % 4;
    UNROLL
    for (uint32_t run = 0; run < RUNS; run++)
        add_slab<KIND>(sums[run], w,
                       load_input<KIND>(token + run * MMA_TOKENS * VECTORS, swap_for<KIND>(lane_index() / 4),
                                        cells[run * MMA_TOKENS / 2]));
}

/* The totals are touched once in a slice, and would take as many registers as the sums. */
DEVICE void add_to_totals(tiled_shared &shared, const row_sums *sums, bool first)
{
    UNROLL
    for (uint32_t row = 0; row < 4; row++) {
        float *totals = &total_at(shared, lane_index() % 4 * 2, warp_index() * SLAB_ROWS + 8 * row + lane_index() / 4);
        UNROLL
        for (uint32_t i = 0; i < 2 * RUNS; i++) {
            float &total = totals[(i / 2 * MMA_TOKENS + i % 2) * TILED_ROWS];
            total = (first ? 0 : total) + sums[i / 2].at[row][i % 2];
        }
    }
}

/* `f` is the warp's own matrix. All of a block's matrices have the same kind and input. */
template <uint32_t KIND>
DEVICE void multiply_tile(const product_params &p, const factor_params &f, uint32_t tile,
                          tiled_shared &shared)
{
    constexpr uint32_t VECTORS = slab_traits<KIND>::BYTES / 16;
    const uint4 *slabs = pointer<const uint4>(f.slabs) + tile * f.per_tile * VECTORS;
    const auto load = [](const uint4 *at) { return load_once(at); };
    const uint32_t each = slabs_in_slice(f), n_slabs = f.per_tile;
    stored_slab next = load_slab<KIND>(slabs, load);
    wait_for_earlier_kernels();
    stage_source source = source_for<KIND>(p, f);
    fetch_stage<KIND>(source, shared.stages[0]);

    ROLLED
    for (uint32_t begin = 0; begin < n_slabs; begin += each) {
        row_sums sums[RUNS] = {};
        ROLLED
        for (uint32_t slab = begin; slab < least(begin + each, n_slabs); slab++) {
            const unpacked_slab<KIND> w = unpack_slab<KIND>(next);
            copy_wait<0>();
            sync_block(); /* after which no warp reads the stage that is fetched next */
            if (slab + 1 < n_slabs) {
                next = load_slab<KIND>(slabs += VECTORS, load);
                fetch_stage<KIND>(source, shared.stages[(slab + 1) % TILED_STAGES]);
            }
            add_stage<KIND>(sums, w, shared.stages[slab % TILED_STAGES]);
        }
        add_to_totals(shared, sums, begin == 0);
    }
}

/* A thread stores one row, for several tokens at a time so that their loads overlap. */
DEVICE void store_totals(const product_params &p, uint32_t index, uint32_t first_row, uint32_t rows,
                         tiled_shared &shared)
{
    constexpr uint32_t AT_ONCE = 8;
    const uint32_t place = threadIdx.x % rows, first_token = blockIdx.x * TILED_TOKENS;
    if (first_row + place >= p.results[index].y.width)
        return;
    const row_result r = result_for(p, index, first_token, first_row + place);
    const uint32_t count = least(TILED_TOKENS, p.n_tokens - first_token);
    ROLLED
    for (uint32_t from = threadIdx.x / rows * AT_ONCE; from < count; from += THREADS / rows * AT_ONCE) {
        float addends[AT_ONCE];
        UNROLL
        for (uint32_t i = 0; i < AT_ONCE; i++)
            addends[i] = from + i < count ? load_addend(r, from + i) : 0;
        UNROLL
        for (uint32_t i = 0; i < AT_ONCE; i++)
            if (from + i < count)
                store_result(r, from + i, total_at(shared, i, place, from),
                             total_at(shared, i, place + r.gated * rows, from), addends[i]);
    }
}

KERNEL(product_tiled, product_params, THREADS, TILED_BLOCKS)
{
    let_next_kernel_start();
    tiled_shared &shared = *shared_memory<tiled_shared>();
    const uint32_t index = find_result(p);
    const result_params &r = p.results[index];
    const uint32_t tiles = TILED_WARPS >> r.gated,
                   first_tile = (blockIdx.y - r.first_group) * tiles;
    const uint32_t warp = warp_uniform(warp_index());
    /* Tiles past the last stand in for it. */
    const uint32_t tile = least(first_tile + warp % tiles, (r.y.width - 1) / SLAB_ROWS);
    const factor_params &f = p.factors[2 * index + warp / tiles];
    with_packed_kind(f.kind,
                     [&](auto kind) { multiply_tile<decltype(kind)::value>(p, f, tile, shared); });
    sync_block();
    store_totals(p, index, first_tile * SLAB_ROWS, tiles * SLAB_ROWS, shared);
}
