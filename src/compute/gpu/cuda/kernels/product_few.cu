/* Products for a few tokens, where reading the weights sets the pace, and all products of floats.
 * One token costs a tensor core as much as eight, so checking drafts costs little more than
 * decoding. Blocks: runs of FEW_TOKENS_MOST tokens; tiles of rows, and for floats their shares of
 * the tile. */
#include "compute/gpu/cuda/kernels/product_float.h"
#include "compute/gpu/cuda/kernels/product_packed.h"

template <uint32_t TOKENS> DEVICE few_job job_of(const product_params &p, uint32_t index)
{
    few_job job = {blockIdx.y - p.results[index].first_group,
                   0,
                   PHASES,
                   blockIdx.x * TOKENS,
                   TOKENS,
                   pitch_of(p)};
    if (SLAB_IS_FLOAT(p.factors[2 * index].kind)) {
        job.count = p.n_tokens <= LONE_TOKENS ? 1 : FLOAT_TOKENS;
        const uint32_t shares = (least(p.n_tokens, FEW_TOKENS_MOST) + job.count - 1) / job.count;
        const uint32_t share = job.tile % shares * job.count;
        job.first_token =
            share < TOKENS ? job.first_token + share : p.n_tokens; /* or it has none */
        job.first_part = job.tile / shares % PHASES;
        job.end_part = job.first_part + 1;
        job.tile /= shares * PHASES;
    }
    job.count = least(job.count, p.n_tokens - least(job.first_token, p.n_tokens));
    return job;
}

/* The warps share the slices; in a gated product, the second half of them share the gate's. The
 * block has room for `tokens`. */
template <uint32_t RUNS, bool WITH_K>
DEVICE slices slices_of(const factor_params &f, const few_job &job, uint32_t warp, uint32_t gated,
                        uint32_t tokens)
{
    slices s = {};
    s.tile = f.slabs + static_cast<uint64_t>(job.tile * f.per_tile) * SLAB_BYTES(f.kind);
    s.count = (blockDim.x == SLICES * WARP ? 1 : 2) << gated;
    s.each = slabs_in_slice(f);
    s.begin = least(warp * s.count % SLICES * s.each, f.per_tile);
    s.end = least(s.begin + s.count * s.each, f.per_tile);
    s.sum_floats = tokens * FEW_PITCH;
    s.sums = shared_memory<float>() + warp * s.count * s.sum_floats;
    s.slot_bytes = FEW_SLOT_VECTORS(tokens, WITH_K) * sizeof(uint4);
    s.slots = shared_memory<uint4>() + FEW_SUM_VECTORS(tokens) +
              warp * FEW_DEPTH(RUNS, WITH_K) * FEW_SLOT_VECTORS(tokens, WITH_K);
    return s;
}

/* `start` waits for earlier kernels. */
template <uint32_t RUNS, bool WITH_K, typename F>
DEVICE void sum_slices(const factor_params &f, const few_job &job, const slices &s, F start)
{
    constexpr uint32_t DEPTH = FEW_DEPTH(RUNS, WITH_K);
    if constexpr (WITH_K) {
        if (SLAB_IS_K(f.kind))
            return sum_packed_slices<ANY_K, RUNS, DEPTH>(f, job, s, start);
    }
    if (f.kind == SLAB_BITS1)
        sum_packed_slices<SLAB_BITS1, RUNS, DEPTH>(f, job, s, start);
    else if (f.kind == SLAB_BITS2)
        sum_packed_slices<SLAB_BITS2, RUNS, DEPTH>(f, job, s, start);
    else if (f.kind == SLAB_TRITS)
        sum_packed_slices<SLAB_TRITS, RUNS, DEPTH>(f, job, s, start);
    else if (f.kind == SLAB_Q8)
        sum_packed_slices<SLAB_Q8, RUNS, DEPTH>(f, job, s, start);
    else if (f.kind == SLAB_Q4)
        sum_packed_slices<SLAB_Q4, RUNS, DEPTH>(f, job, s, start);
    else if (f.kind == SLAB_Q4M)
        sum_packed_slices<SLAB_Q4M, RUNS, DEPTH>(f, job, s, start);
    else if (f.kind == SLAB_Q5M)
        sum_packed_slices<SLAB_Q5M, RUNS, DEPTH>(f, job, s, start);
    else
        sum_any_float_slices(f, job, s, start);
}

/* A warp stores a token at a time, and a thread one row of it. */
DEVICE void store_sums(const product_params &p, uint32_t index, uint32_t row, const few_job &job,
                       uint32_t sum_floats, float first_base)
{
    const row_result r = result_for(p, index, job.first_token, row);
    ROLLED
    for (uint32_t token = warp_index(); token < job.count; token += blockDim.x / WARP) {
        const float *own = shared_memory<float>() + token * FEW_PITCH + lane_index();
        const float base = token == warp_index() ? first_base : load_base(r, token);
        float sum = 0, gate_sum = 0;
        UNROLL
        for (uint32_t i = 0; i < SLICES; i++) {
            sum += own[i * sum_floats];
            gate_sum += own[(r.gated * SLICES + i) * sum_floats];
        }
        row_offsets offsets;
        find_offsets<1>(&offsets, p, index, r, row, job.first_token + token, 1);
        store_result(r, token, sum, gate_sum, offsets, base);
    }
}

template <uint32_t RUNS, bool WITH_K> DEVICE void multiply_few(const product_params &p)
{
    let_next_kernel_start();
    const uint32_t index = find_result(p, blockIdx.y);
    const result_params &r = p.results[index];
    const few_job job = job_of<RUNS * MMA_TOKENS>(p, index);
    if (!job.count) {
        wait_for_earlier_kernels();
        return;
    }
    const uint32_t row = job.tile * SLAB_ROWS + lane_index(), part = row % 8 * 4 / PART_LANES;
    const bool stores = row < r.y.width && part >= job.first_part && part < job.end_part;
    const uint32_t warp = warp_uniform(warp_index());
    const factor_params &f = p.factors[2 * index + (r.gated && 2 * WARP * warp >= blockDim.x)];
    const slices s =
        slices_of<RUNS, WITH_K>(f, job, warp, r.gated, least(p.n_tokens, RUNS * MMA_TOKENS));
    float base = 0;
    sum_slices<RUNS, WITH_K>(f, job, s, [&] {
        wait_for_earlier_kernels();
        if (stores && warp_index() < job.count)
            base = load_base(result_for(p, index, job.first_token, row), warp_index());
    });
    sync_block();
    if (stores)
        store_sums(p, index, row, job, s.sum_floats, base);
}

/* The bounds leave registers for five blocks of four warps, and for three of them. */
KERNEL(product_8, product_params, 5 * 4 * WARP, 1)
{
    multiply_few<1, false>(p);
}

KERNEL(product_16, product_params, 3 * 4 * WARP, 1)
{
    multiply_few<2, false>(p);
}

/* The K-quants need more registers and larger slots, which the other kinds should not pay for. A
 * block takes one run of tokens, since the oldest cards lack the shared memory for two. */
KERNEL(product_k, product_params, 3 * 4 * WARP, 1)
{
    multiply_few<1, true>(p);
}
