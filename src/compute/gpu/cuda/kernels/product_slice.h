/* The sums of a warp's slices of one matrix, in the product for few tokens. They end in shared
 * memory, as [slice][token][FEW_PITCH]. */
#ifndef TRIT_COMPUTE_CUDA_PRODUCT_SLICE_H
#define TRIT_COMPUTE_CUDA_PRODUCT_SLICE_H

#include "compute/gpu/cuda/kernels/product.h"

/* What a block takes of a result. */
struct few_job {
    uint32_t tile, first_part, end_part; /* a part is FLOAT_ROWS of the tile's rows */
    uint32_t first_token, count, pitch;
};

/* A warp takes consecutive slices, so its weights are one range of memory. */
struct slices {
    device_address tile;
    uint32_t count;            /* slices */
    uint32_t each, begin, end; /* slabs */
    float *sums;               /* of the first slice */
    uint32_t sum_floats;       /* of each slice */
    uint4 *slots;              /* the warp's own */
};

/* Packed weights. Memory is only kept busy with far more on its way than registers could hold, so
 * each warp has a ring of slots in shared memory, to which slabs are copied ahead. */

/* `from` and `slot` are the thread's own first vectors. */
template <uint32_t KIND> DEVICE void fetch_slab(const uint4 *&from, uint4 *slot, bool wanted)
{
    constexpr uint32_t VECTORS = slab_traits<KIND>::BYTES / 16;
    UNROLL
    for (uint32_t i = 0; i < VECTORS; i += WARP)
        copy_start(slot + i, from + i, wanted && (i + WARP <= VECTORS || i + lane_index() < VECTORS));
    from += VECTORS;
}

/* Where a thread finds its part of a run of tokens in the next slab. */
struct input_source {
    const uint4 *token, *cells;
};

/* Tokens past the last stand in for it. */
template <uint32_t KIND>
DEVICE input_source source_for(const factor_params &f, const few_job &job, uint32_t slab, uint32_t run)
{
    const uint32_t first = slab * job.pitch + job.first_token;
    const uint32_t token = least(run * MMA_TOKENS + lane_index() / 4, job.count - 1);
    const uint32_t pair = least(run * MMA_TOKENS / 2 + lane_index() % 4, (job.count - 1) / 2);
    return {pointer<const uint4>(f.values) + (first + token) * slab_traits<KIND>::OPERANDS,
            pointer<const uint4>(f.cells) + first / 2 + pair};
}

/* Each slab would otherwise wait in turn for its input to come from the L2 cache. The copies are made
 * only for their way through the L1 cache, and all land on one spare vector of each thread's. */
template <uint32_t KIND>
DEVICE void warm_input(const factor_params &f, const few_job &job, const slices &s, uint4 *spare)
{
    constexpr uint32_t OPERANDS = slab_traits<KIND>::OPERANDS;
    const uint32_t first = s.begin * job.pitch, end = s.end * job.pitch;
    if (job.pitch > FEW_TOKENS_MOST)
        return;
    ROLLED
    for (uint32_t i = first * OPERANDS + 2 * lane_index(); i < end * OPERANDS; i += 2 * WARP)
        copy_start_cached(spare, pointer<const uint4>(f.values) + i);
    ROLLED
    for (uint32_t i = first / 2 + lane_index(); i < end / 2; i += WARP)
        copy_start_cached(spare, pointer<const uint4>(f.cells) + i);
}

template <uint32_t RUNS>
DEVICE void store_slice(const few_job &job, float *out, const row_sums *sums)
{
    UNROLL
    for (uint32_t i = 0; i < 8 * RUNS; i++) {
        const uint32_t run = i / 8, row = i / 2 % 4;
        const uint32_t token = run * MMA_TOKENS + lane_index() % 4 * 2 + i % 2;
        if (token < job.count)
            out[token * FEW_PITCH + 8 * row + lane_index() / 4] =
                sums[run].at[row][i % 2];
    }
}

/* Weights depend on no earlier kernel, so the first are fetched before `start`, which waits for those
 * kernels. */
template <uint32_t KIND, uint32_t RUNS, typename F>
DEVICE void sum_packed_slices(const factor_params &f, const few_job &job, const slices &s, F start)
{
    const uint4 *weights = pointer<const uint4>(s.tile + s.begin * slab_traits<KIND>::BYTES) + lane_index();
    uint32_t left = s.end - s.begin, slot = 0;
    ROLLED
    for (uint32_t i = 0; i < FEW_DEPTH; i++) {
        fetch_slab<KIND>(weights, s.slots + i * FEW_SLOT_VECTORS + lane_index(), i < left);
        copy_commit();
    }
    input_source inputs[RUNS];
    UNROLL
    for (uint32_t run = 0; run < RUNS; run++)
        inputs[run] = source_for<KIND>(f, job, s.begin, run);
    start();
#ifndef COLD
    warm_input<KIND>(f, job, s, s.slots + FEW_DEPTH * FEW_SLOT_VECTORS + lane_index());
#endif

    ROLLED
    for (uint32_t i = 0; i < s.count; i++) {
        row_sums sums[RUNS] = {};
        ROLLED
        for (const uint32_t later = left - least(left, s.each); left > later; left--) {
            slab_input x[RUNS];
            UNROLL
            for (uint32_t run = 0; run < RUNS; run++) {
                x[run] = load_input<KIND>(inputs[run].token, 0, *inputs[run].cells);
                inputs[run].token += job.pitch * slab_traits<KIND>::OPERANDS;
                inputs[run].cells += job.pitch / 2;
            }
            copy_wait<FEW_DEPTH - 1>();
            sync_warp();
            const stored_slab stored = load_slab<KIND>(s.slots + slot, [](const uint4 *at) { return *at; });
            sync_warp();
            fetch_slab<KIND>(weights, s.slots + slot + lane_index(), left > FEW_DEPTH);
            copy_commit();
            slot = slot == (FEW_DEPTH - 1) * FEW_SLOT_VECTORS ? 0 : slot + FEW_SLOT_VECTORS;

            const unpacked_slab<KIND> w = unpack_slab<KIND>(stored);
            UNROLL
            for (uint32_t run = 0; run < RUNS; run++)
                add_slab<KIND>(sums[run], w, x[run]);
        }
        store_slice<RUNS>(job, s.sums + i * s.sum_floats, sums);
    }
    copy_commit();
    copy_wait<0>();
}

/* Floats. A matrix of them may be a few long rows, so a block takes only a part of a tile, and a warp
 * PHASES slabs at once: thread (phase, g % 2, t) has a quarter of four rows of one. */

constexpr uint32_t PHASES = SLAB_ROWS / FLOAT_ROWS, PART_LANES = WARP / PHASES;

/* A thread's column i of the slab, for its four rows. */
template <uint32_t KIND> DEVICE float4 float_column(const uint4 *vectors, uint32_t i)
{
    const uint4 v = vectors[KIND == SLAB_F32 ? i : i / 2];
    const auto value = [i](uint32_t word) {
        return KIND == SLAB_F32   ? float_of_bits(word)
               : KIND == SLAB_F16 ? float_of_half(word >> i % 2 * 16)
                                  : float_of_bits(i % 2 ? word & 0xffff0000 : word << 16);
    };
    return {value(v.x), value(v.y), value(v.z), value(v.w)};
}

/* Adds a thread's part of a slab to the sums of TOKENS tokens, the last of which may be repeated. */
template <uint32_t KIND, uint32_t TOKENS>
DEVICE void add_float_slab(float4 *sums, const uint4 *weights, const float4 *input, uint32_t last)
{
    uint4 vectors[SLAB_VECTORS(KIND)];
    float4 x[TOKENS][2];
    UNROLL
    for (uint32_t v = 0; v < SLAB_VECTORS(KIND); v++)
        vectors[v] = load_once(weights + v * WARP);
    UNROLL
    for (uint32_t j = 0; j < 2 * TOKENS; j++)
        x[j / 2][j % 2] = input[least(j / 2, last) * 8 + j % 2];
    UNROLL
    for (uint32_t i = 0; i < 8; i++) {
        const float4 w = float_column<KIND>(vectors, i);
        UNROLL
        for (uint32_t j = 0; j < TOKENS; j++)
            sums[j] = multiply_add(w, four_of(element_of(x[j][i / 4], i % 4)), sums[j]);
    }
}

DEVICE float add_phases(float x)
{
    x = warp_sum<4>(x);
    x += warp_exchange(x, PART_LANES);
    return x + warp_exchange(x, 2 * PART_LANES);
}

/* One slice, from slab `begin`, of one part, for TOKENS tokens from `token` on. */
template <uint32_t KIND, uint32_t TOKENS>
DEVICE void sum_float_slice(const factor_params &f, const few_job &job, const slices &s,
                            uint32_t begin, uint32_t part, uint32_t token, float *out)
{
    const uint32_t own = part * PART_LANES + lane_index() % PART_LANES, t = own % 4;
    const uint32_t end = least(begin + s.each, s.end);
    const float4 *input = pointer<const float4>(f.values) + (job.first_token + token) * 8 + 2 * t;
    float4 sums[TOKENS] = {};
    ROLLED
    for (uint32_t slab = begin + lane_index() / PART_LANES; slab < end; slab += PHASES)
        add_float_slab<KIND, TOKENS>(sums, pointer<const uint4>(s.tile + slab * SLAB_BYTES(KIND)) + own,
                                     input + slab * job.pitch * 8, job.count - 1 - token);
    UNROLL
    for (uint32_t j = 0; j < TOKENS; j++) {
        const float4 y = {add_phases(sums[j].x), add_phases(sums[j].y), add_phases(sums[j].z),
                          add_phases(sums[j].w)};
        if (lane_index() < PART_LANES && token + j < job.count)
            out[(token + j) * FEW_PITCH + 8 * t + own / 4] = element_of(y, t);
    }
}

template <uint32_t KIND>
DEVICE void sum_float_slices(const factor_params &f, const few_job &job, const slices &s)
{
    float *out = s.sums;
    ROLLED
    for (uint32_t i = 0; i < s.count; i++, out += s.sum_floats) {
        ROLLED
        for (uint32_t part = job.first_part; part < job.end_part; part++) {
            ROLLED
            for (uint32_t token = 0; token < job.count; token += FLOAT_TOKENS)
                if (token + 1 == job.count)
                    sum_float_slice<KIND, 1>(f, job, s, s.begin + i * s.each, part, token, out);
                else
                    sum_float_slice<KIND, FLOAT_TOKENS>(f, job, s, s.begin + i * s.each, part, token, out);
        }
    }
}

template <uint32_t RUNS, typename F>
DEVICE void sum_slices(const factor_params &f, const few_job &job, const slices &s, F start)
{
    if (!SLAB_IS_FLOAT(f.kind)) {
        with_packed_kind(f.kind, [&](auto kind) {
            sum_packed_slices<decltype(kind)::value, RUNS>(f, job, s, start);
        });
        return;
    }
    start();
    if (f.kind == SLAB_BF16)
        sum_float_slices<SLAB_BF16>(f, job, s);
    else if (f.kind == SLAB_F16)
        sum_float_slices<SLAB_F16>(f, job, s);
    else
        sum_float_slices<SLAB_F32>(f, job, s);
}

#endif
