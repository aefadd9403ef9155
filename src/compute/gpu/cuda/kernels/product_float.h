/* A warp's slices of float weights. Such a matrix may be a few long rows, so a block takes only a
 * part of a tile, and a warp PHASES slabs at once: thread (phase, g % 2, t) has a quarter of four
 * rows of one. */
#ifndef TRIT_COMPUTE_CUDA_PRODUCT_FLOAT_H
#define TRIT_COMPUTE_CUDA_PRODUCT_FLOAT_H

#include "compute/gpu/cuda/kernels/product_slice.h"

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

/* A thread's part of a slab of floats, and of TOKENS tokens. */
template <uint32_t KIND, uint32_t TOKENS> struct float_slab {
    uint4 vectors[SLAB_VECTORS(KIND)];
    float4 x[TOKENS][2];
};

/* Tokens past number `last` stand in for it. */
template <uint32_t KIND, uint32_t TOKENS>
DEVICE void load_float_slab(float_slab<KIND, TOKENS> &slab, const uint4 *weights,
                            const float4 *input, uint32_t last)
{
    UNROLL
    for (uint32_t v = 0; v < SLAB_VECTORS(KIND); v++)
        slab.vectors[v] = load_once(weights + v * WARP);
    UNROLL
    for (uint32_t j = 0; j < 2 * TOKENS; j++)
        slab.x[j / 2][j % 2] = input[least(j / 2, last) * 8 + j % 2];
}

template <uint32_t KIND, uint32_t TOKENS>
DEVICE void add_float_slab(float4 *sums, const float_slab<KIND, TOKENS> &slab)
{
    UNROLL
    for (uint32_t i = 0; i < 8; i++) {
        const float4 w = float_column<KIND>(slab.vectors, i);
        UNROLL
        for (uint32_t j = 0; j < TOKENS; j++)
            sums[j] = multiply_add(w, four_of(element_of(slab.x[j][i / 4], i % 4)), sums[j]);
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
    constexpr uint32_t DEPTH = TOKENS == 1 && KIND != SLAB_F32 ? 3 : 1; /* as registers allow */
    const uint4 *weights = pointer<const uint4>(s.tile) + own;
    ROLLED
    for (uint32_t first = begin + lane_index() / PART_LANES; first < end; first += DEPTH * PHASES) {
        float_slab<KIND, TOKENS> slabs[DEPTH];
        UNROLL
        for (uint32_t i = 0; i < DEPTH; i++) {
            const uint32_t slab = least(first + i * PHASES, end - 1);
            load_float_slab(slabs[i], weights + slab * (SLAB_BYTES(KIND) / 16),
                            input + slab * job.pitch * 8, job.count - 1 - token);
        }
        UNROLL
        for (uint32_t i = 0; i < DEPTH; i++)
            if (first + i * PHASES < end)
                add_float_slab(sums, slabs[i]);
    }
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
                    sum_float_slice<KIND, FLOAT_TOKENS>(f, job, s, s.begin + i * s.each, part,
                                                        token, out);
        }
    }
}

template <typename F>
DEVICE void sum_any_float_slices(const factor_params &f, const few_job &job, const slices &s,
                                 F start)
{
    if (lane_index() == 0 && s.begin < s.end && !job.first_part && !job.first_token)
        prefetch(s.tile + s.begin * SLAB_BYTES(f.kind), (s.end - s.begin) * SLAB_BYTES(f.kind));
    start();
    if (f.kind == SLAB_BF16)
        sum_float_slices<SLAB_BF16>(f, job, s);
    else if (f.kind == SLAB_F16)
        sum_float_slices<SLAB_F16>(f, job, s);
    else
        sum_float_slices<SLAB_F32>(f, job, s);
}

#endif
