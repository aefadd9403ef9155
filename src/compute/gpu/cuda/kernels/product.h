/* What the two product kernels share beyond a slab: the order of the sums, and what becomes of
 * them. A row's slabs are cut into SLICES runs. Each is summed in order, and so are their sums. */
#ifndef TRIT_COMPUTE_CUDA_PRODUCT_H
#define TRIT_COMPUTE_CUDA_PRODUCT_H

#include "compute/gpu/cuda/kernels/slab_k.h"

DEVICE uint32_t slabs_in_slice(const factor_params &f)
{
    return (f.per_tile + SLICES - 1) / SLICES;
}

/* The tokens that a prepared form has room for in each slab. */
DEVICE uint32_t pitch_of(const product_params &p)
{
    return p.n_tokens + p.n_tokens % 2;
}

/* The result that a group of rows belongs to. */
DEVICE uint32_t find_result(const product_params &p, uint32_t group)
{
    uint32_t index = 0;
    while (index + 1 < p.n_results && group >= p.results[index + 1].first_group)
        index++;
    return index;
}

/* The normal distribution function, from formula 7.1.26 of Abramowitz and Stegun: within 1e-7. */
DEVICE float normal_cdf(float x)
{
    const float z = fabsf(x) * 0.70710678f, t = reciprocal(1 + 0.3275911f * z);
    const float series =
        0.254829592f +
        t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f)));
    const float tail = 0.5f * t * series * exponential(-z * z);
    return x < 0 ? tail : 1 - tail;
}

/* What becomes of the sums of one row. */
struct row_result {
    float *out; /* for the first token */
    uint32_t stride, gated, accumulate, activation;
    float scales[2], biases[2]; /* of the matrix and of its gate */
};

DEVICE row_result result_for(const product_params &p, uint32_t index, uint32_t first_token,
                             uint32_t row)
{
    const result_params &r = p.results[index];
    row_result result = {
        row_at(r.y, first_token) + row, r.y.stride, r.gated, r.accumulate, r.activation, {}, {}};
    UNROLL
    for (uint32_t side = 0; side < 2; side++) {
        const factor_params &f = p.factors[2 * index + side * r.gated];
        result.scales[side] = f.kind < SLAB_TRITS ? 1.0f / slab_traits<SLAB_BITS1>::UNIT : 1;
        result.biases[side] = f.bias ? pointer<const float>(f.bias)[row] : 0;
    }
    return result;
}

/* What a token's result will be added to. It is read apart, so that the load can go out early. */
DEVICE float load_base(const row_result &r, uint32_t token)
{
    return r.accumulate ? r.out[token * r.stride] : 0;
}

/* What is added to the sums of one row for one token, in the matrix and in its gate. */
struct row_offsets {
    float at[2];
};

/* Gives the biases and addends of a row, for `count` tokens from `first`. The count is from 1 to
 * TOKENS, and each weight is read once for them all. */
template <uint32_t TOKENS>
DEVICE void find_offsets(row_offsets *offsets, const product_params &p, uint32_t index,
                         const row_result &r, uint32_t row, uint32_t first, uint32_t count)
{
    UNROLL
    for (uint32_t side = 0; side < 2; side++) {
        UNROLL
        for (uint32_t t = 0; t < TOKENS; t++)
            offsets[t].at[side] = r.biases[side];
        const addend_params &a = p.addends[2 * index + side];
        if (!a.x.width)
            continue;
        const uint16_t *weights = pointer<const uint16_t>(a.weights) +
                                  row / ADDEND_ROWS * a.x.width * ADDEND_ROWS + row % ADDEND_ROWS;
        const float *x = row_at(a.x, first);
        float sums[TOKENS] = {};
        ROLLED
        for (uint32_t j = 0; j < a.x.width; j++) {
            const float weight = float_of_half(weights[j * ADDEND_ROWS]);
            UNROLL
            for (uint32_t t = 0; t < TOKENS; t++)
                sums[t] = fmaf(weight, x[least(t, count - 1) * a.x.stride + j], sums[t]);
        }
        UNROLL
        for (uint32_t t = 0; t < TOKENS; t++)
            offsets[t].at[side] = fmaf(a.scale, sums[t], r.biases[side]);
    }
}

DEVICE void store_result(const row_result &r, uint32_t token, float sum, float gate_sum,
                         row_offsets offsets, float base)
{
    float y = fmaf(sum, r.scales[0], offsets.at[0]);
    if (r.gated) {
        const float gate = fmaf(gate_sum, r.scales[1], offsets.at[1]);
        y *= gate * sigmoid(gate);
    }
    if (r.activation)
        y *= r.activation == GELU_TANH ? sigmoid(1.5957691216f * (y + 0.044715f * y * y * y))
                                       : normal_cdf(y);
    r.out[token * r.stride] = y + base;
}

#endif
