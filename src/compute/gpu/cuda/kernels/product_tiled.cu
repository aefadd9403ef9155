/* Products of packed weights and many tokens, where arithmetic sets the pace. A warp unpacks a slab
 * to registers once for TILED_TOKENS tokens, which the block's warps share through shared memory.
 * In a gated product the second half of the warps take the gate.
 * Blocks: runs of tokens, runs of rows. */
#include "compute/gpu/cuda/kernels/product.h"

#ifndef TILED_BLOCKS
#define TILED_BLOCKS 3
#endif

constexpr uint32_t THREADS = TILED_WARPS * WARP, RUNS = TILED_TOKENS / MMA_TOKENS;

/* One slab of the block's tokens. */
struct stage {
    uint4 operands[TILED_TOKENS * 8], cells[TILED_TOKENS / 2];
};

struct tiled_shared {
    stage stages[TILED_STAGES];
    float totals[TILED_TOKENS][TILED_ROWS]; /* of the slices so far, by token and the warps' rows */
};

/* The rows of a token are shuffled, so that the tokens of a warp's threads lie in different banks. */
DEVICE float &total_at(tiled_shared &shared, uint32_t token, uint32_t row)
{
    return shared.totals[token][row ^ token / 2 % 4 * 8];
}

static_assert(sizeof(tiled_shared) == TILED_SHARED, "");

/* Tokens past the last stand in for it. Past the last slab, the group of copies is empty. */
template <uint32_t KIND>
DEVICE void fetch_stage(const product_params &p, const factor_params &f, uint32_t slab, stage &to)
{
    constexpr uint32_t VECTORS = slab_traits<KIND>::OPERANDS;
    const uint32_t first_token = blockIdx.x * TILED_TOKENS, last = p.n_tokens - 1 - first_token;
    const uint32_t first = slab * pitch_of(p) + first_token;
    if (slab < f.per_tile) {
        const uint4 *values = pointer<const uint4>(f.values) + first * VECTORS;
        UNROLL
        for (uint32_t round = 0; round < TILED_TOKENS * VECTORS / THREADS; round++) {
            const uint32_t i = round * THREADS + threadIdx.x, token = i / VECTORS;
            copy_start(&to.operands[i ^ swap_for<KIND>(token)],
                       values + least(token, last) * VECTORS + i % VECTORS);
        }
        if (threadIdx.x < TILED_TOKENS / 2)
            copy_start(&to.cells[threadIdx.x],
                       pointer<const uint4>(f.cells) + first / 2 + least(threadIdx.x, last / 2));
    }
    copy_commit();
}

template <uint32_t KIND>
DEVICE void add_stage(row_sums *sums, const unpacked_slab<KIND> &w, const stage &from)
{
    UNROLL
    for (uint32_t run = 0; run < RUNS; run++) {
        const slab_input x = load_slab_input<KIND>(from.operands, run * MMA_TOKENS + lane_index() / 4,
                                  from.cells[run * MMA_TOKENS / 2 + lane_index() % 4]);
        add_slab<KIND>(sums[run], w, x);
    }
}

/* The totals are touched once in a slice, and would take as many registers as the sums. */
template <uint32_t KIND>
DEVICE void add_to_totals(tiled_shared &shared, const row_sums *sums, bool first)
{
    UNROLL
    for (uint32_t i = 0; i < 8 * RUNS; i++) {
        const uint32_t run = i / 8, row = i / 2 % 4, token = lane_index() % 4 * 2 + i % 2;
        float &total = total_at(shared, run * MMA_TOKENS + token, warp_index() * SLAB_ROWS + 8 * row + lane_index() / 4);
        total = (first ? 0 : total) + sums[run].at[row][i % 2] * slab_traits<KIND>::PER_UNIT;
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
    for (uint32_t slab = 0; slab + 1 < TILED_STAGES; slab++)
        fetch_stage<KIND>(p, f, slab, shared.stages[slab]);

    ROLLED
    for (uint32_t begin = 0; begin < n_slabs; begin += each) {
        row_sums sums[RUNS] = {};
        ROLLED
        for (uint32_t slab = begin; slab < least(begin + each, n_slabs); slab++) {
            const unpacked_slab<KIND> w = unpack_slab<KIND>(next);
            next = load_slab<KIND>(slabs + least(slab + 1, n_slabs - 1) * VECTORS, load);
            copy_wait<TILED_STAGES - 2>();
            sync_block(); /* after which no warp reads the stage that is fetched next */
            const uint32_t ahead = slab + TILED_STAGES - 1;
            fetch_stage<KIND>(p, f, ahead, shared.stages[ahead % TILED_STAGES]);
            add_stage<KIND>(sums, w, shared.stages[slab % TILED_STAGES]);
        }
        add_to_totals<KIND>(shared, sums, begin == 0);
    }
}

/* A thread stores one row, for several tokens at a time so that their loads overlap. */
DEVICE void store_totals(const product_params &p, uint32_t index, uint32_t first_row, uint32_t rows,
                         tiled_shared &shared)
{
    constexpr uint32_t AT_ONCE = 8;
    const result_params &r = p.results[index];
    const uint32_t place = threadIdx.x % rows, row = first_row + place;
    const uint32_t first_token = blockIdx.x * TILED_TOKENS;
    const uint32_t count = row < r.y.width ? least(TILED_TOKENS, p.n_tokens - first_token) : 0;
    ROLLED
    for (uint32_t from = threadIdx.x / rows * AT_ONCE; from < count;
         from += THREADS / rows * AT_ONCE) {
        float addends[AT_ONCE];
        UNROLL
        for (uint32_t i = 0; i < AT_ONCE; i++)
            addends[i] = from + i < count ? load_addend(r, first_token + from + i, row) : 0;
        UNROLL
        for (uint32_t i = 0; i < AT_ONCE; i++)
            if (from + i < count)
                store_result(p, index, first_token + from + i, row, total_at(shared, from + i, place),
                             total_at(shared, from + i, place + r.gated * rows), addends[i]);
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
    /* Tiles past the last stand in for it. */
    const uint32_t tile = least(first_tile + warp_index() % tiles, (r.y.width - 1) / SLAB_ROWS);
    const factor_params f = p.factors[2 * index + warp_index() / tiles];
    with_packed_kind(f.kind,
                     [&](auto kind) { multiply_tile<decltype(kind)::value>(p, f, tile, shared); });
    sync_block();
    store_totals(p, index, first_tile * SLAB_ROWS, tiles * SLAB_ROWS, shared);
}
