/* Products of packed weights and many tokens, where arithmetic sets the pace. A warp unpacks a slab
 * to registers once for TILED_TOKENS tokens, which the block's warps share through shared memory.
 * In a gated product the second half of the warps take the gate.
 * Blocks: runs of tokens, runs of rows. */
#include "compute/gpu/cuda/kernels/product.h"

constexpr uint32_t THREADS = TILED_WARPS * WARP, RUNS = TILED_TOKENS / MMA_TOKENS;

/* One slab of the block's tokens. */
struct stage {
    uint4 operands[TILED_TOKENS * 8], cells[TILED_TOKENS / 2];
};

struct tiled_shared {
    stage stages[TILED_STAGES];
    float4 totals[2 * RUNS]
                 [THREADS]; /* of the slices so far: each thread's four rows, by its token */
};

/* `row` counts through the warps' tiles, and `token` from the start of a run. */
DEVICE float total_at(const tiled_shared &shared, uint32_t run, uint32_t token, uint32_t row)
{
    const uint32_t thread = row / SLAB_ROWS * WARP + row % 8 * 4 + token / 2;
    return reinterpret_cast<const float *>(
        &shared.totals[2 * run + token % 2][thread])[row / 8 % 4];
}

static_assert(sizeof(tiled_shared) == TILED_SHARED, "");

/* Where this thread's copies of the next slab come from. Tokens past the last are left out, so the
 * stage has stale bytes for them, whose sums are never stored. */
struct stage_source {
    const uint4 *operands, *cells;
    uint32_t pitch, count; /* tokens: of a slab, and of the block */
};

template <uint32_t KIND>
DEVICE stage_source source_for(const product_params &p, const factor_params &f)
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

/* Runs past the block's `count` tokens are skipped in pairs, or singly for the K-quants. The
 * branches also stop the compiler
 * from starting so many runs at once that it runs out of registers. */
template <uint32_t KIND>
DEVICE void add_stage(row_sums *sums, const unpacked_slab<KIND> &w, const stage &from,
                      uint32_t count)
{
    constexpr uint32_t VECTORS = slab_traits<KIND>::OPERANDS;
    const operand_places places = places_in<KIND>(from.operands, lane_index() / 4);
    const uint4 *cells = from.cells + lane_index() % 4;
    constexpr uint32_t TOGETHER = KIND == ANY_K ? 1 : 2;
    UNROLL
    for (uint32_t run = 0; run < RUNS && (run % TOGETHER || !run || run * MMA_TOKENS < count);
         run++)
        add_slab(sums[run], w,
                 load_input<KIND>(places, run * MMA_TOKENS * VECTORS * sizeof(uint4),
                                  cells[run * MMA_TOKENS / 2]));
}

/* Ends a slice. The totals are touched once in a slice, and would take as many registers as the
 * sums. */
DEVICE void add_to_totals(tiled_shared &shared, const row_sums *sums)
{
    UNROLL
    for (uint32_t i = 0; i < 2 * RUNS; i++) {
        const float(*at)[2] = sums[i / 2].at;
        float4 &total = shared.totals[i][threadIdx.x];
        total = total + float4{at[0][i % 2], at[1][i % 2], at[2][i % 2], at[3][i % 2]};
    }
}

/* `tile` is the warp's own. Its matrix has the same kind, width and input as `f`. */
template <uint32_t KIND>
DEVICE void multiply_tile(const product_params &p, const factor_params &f, device_address tile,
                          tiled_shared &shared)
{
    slab_places<KIND> slabs;
    find_slab(slabs, pointer<const uint4>(tile), f.kind);
    const auto load = [](const uint4 *at) { return load_once(at); };
    const uint32_t each = slabs_in_slice(f), n_slabs = f.per_tile;
    stored_slab<KIND> next = load_slab(slabs, 0, load);
    wait_for_earlier_kernels();
    stage_source source = source_for<KIND>(p, f);
    fetch_stage<KIND>(source, shared.stages[0]);

    ROLLED
    for (uint32_t slab = 0; slab < n_slabs;) {
        row_sums sums[RUNS] = {};
        ROLLED
        for (const uint32_t end = least(slab + each, n_slabs); slab < end;) {
            const unpacked_slab<KIND> w = unpack_slab(next);
            copy_wait<0>();
            sync_block(); /* after which no warp reads the stage that is fetched next */
            const stage &current = shared.stages[slab++ % TILED_STAGES];
            if (slab < n_slabs) {
                next = load_slab(slabs, slab * slab_bytes_of<KIND>(f.kind), load);
                fetch_stage<KIND>(source, shared.stages[slab % TILED_STAGES]);
            }
            add_stage<KIND>(sums, w, current, source.count);
        }
        add_to_totals(shared, sums);
    }
}

/* The tiles of rows that a block takes of a result. */
struct tiled_job {
    uint32_t index, first_tile, tiles;
};

DEVICE tiled_job job_of(const product_params &p, uint32_t group)
{
    const uint32_t index = find_result(p, group), tiles = TILED_WARPS >> p.results[index].gated;
    return {index, (group - p.results[index].first_group) * tiles, tiles};
}

/* A thread stores one row, for several tokens at a time so that their loads overlap. */
DEVICE void store_totals(const product_params &p, tiled_job job, tiled_shared &shared)
{
    const uint32_t index = job.index, first_row = job.first_tile * SLAB_ROWS,
                   rows = job.tiles * SLAB_ROWS;
    constexpr uint32_t AT_ONCE = MMA_TOKENS;
    const uint32_t place = threadIdx.x % rows, first_token = blockIdx.x * TILED_TOKENS;
    if (first_row + place >= p.results[index].y.width)
        return;
    const row_result r = result_for(p, index, first_token, first_row + place);
    const uint32_t count = least(TILED_TOKENS, p.n_tokens - first_token);
    ROLLED
    for (uint32_t from = threadIdx.x / rows * AT_ONCE; from < count;
         from += THREADS / rows * AT_ONCE) {
        float bases[AT_ONCE];
        UNROLL
        for (uint32_t i = 0; i < AT_ONCE; i++)
            bases[i] = from + i < count ? load_base(r, from + i) : 0;
        row_offsets offsets[AT_ONCE];
        find_offsets<AT_ONCE>(offsets, p, index, r, first_row + place, first_token + from,
                              least(AT_ONCE, count - from));
        UNROLL
        for (uint32_t i = 0; i < AT_ONCE; i++)
            if (from + i < count)
                store_result(r, from + i, total_at(shared, from / AT_ONCE, i, place),
                             total_at(shared, from / AT_ONCE, i, place + r.gated * rows),
                             offsets[i], bases[i]);
    }
}

template <uint32_t KIND> DEVICE void multiply_tiled(const product_params &p)
{
    let_next_kernel_start();
    tiled_shared &shared = *shared_memory<tiled_shared>();
    for (uint32_t i = 0; i < 2 * RUNS; i++)
        shared.totals[i][threadIdx.x] = four_of(0);
    const tiled_job job = job_of(p, blockIdx.y);
    const uint32_t warp = warp_uniform(warp_index()), height = p.results[job.index].y.width;
    /* Tiles past the last stand in for it. */
    const uint32_t tile = least(job.first_tile + warp % job.tiles, (height - 1) / SLAB_ROWS);
    const factor_params &f = p.factors[2 * job.index];
    const device_address slabs = p.factors[2 * job.index + warp / job.tiles].slabs +
                                 tile * f.per_tile * slab_bytes_of<KIND>(f.kind);
    multiply_tile<KIND>(p, f, slabs, shared);
    sync_block();
    /* The job is worked out afresh, so that no register has had to keep it. */
    store_totals(p, job_of(p, warp_uniform(blockIdx.y)), shared);
}

/* Only the cards for data centres have the shared memory for a third block. */
#if __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
#define BLOCKS 3
#else
#define BLOCKS 2
#endif

/* Each kind has a kernel of its own, since the loop has no register to spare. */
#define TILED_KERNEL(name, kind)                          \
    KERNEL(tiled_##name, product_params, THREADS, BLOCKS) \
    {                                                     \
        multiply_tiled<(kind)>(p);                        \
    }

TILED_KERNEL(bits1, SLAB_BITS1)
TILED_KERNEL(bits2, SLAB_BITS2)
TILED_KERNEL(trits, SLAB_TRITS)
TILED_KERNEL(q8, SLAB_Q8)
TILED_KERNEL(q4, SLAB_Q4)
TILED_KERNEL(q4m, SLAB_Q4M)
TILED_KERNEL(q5m, SLAB_Q5M)

/* Its operands take twice the registers, which leaves none for a third block. */
KERNEL(tiled_k, product_params, THREADS, 2)
{
    multiply_tiled<ANY_K>(p);
}
