/* What the two product kernels share beyond a slab: the order of the sums, and what becomes of
 * them. A row's slabs are cut into SLICES runs. Each is summed in order, and so are their sums. */
#ifndef TRIT_COMPUTE_CUDA_PRODUCT_H
#define TRIT_COMPUTE_CUDA_PRODUCT_H

#include "compute/gpu/cuda/kernels/slab.h"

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
DEVICE float load_addend(const row_result &r, uint32_t token)
{
    return r.accumulate ? r.out[token * r.stride] : 0;
}

DEVICE void store_result(const row_result &r, uint32_t token, float sum, float gate_sum,
                         float addend)
{
    float y = fmaf(sum, r.scales[0], r.biases[0]);
    if (r.gated) {
        const float gate = fmaf(gate_sum, r.scales[1], r.biases[1]);
        y *= gate * sigmoid(gate);
    }
    if (r.activation)
        y *= r.activation == GELU_TANH ? sigmoid(1.5957691216f * (y + 0.044715f * y * y * y))
                                       : normal_cdf(y);
    r.out[token * r.stride] = y + addend;
}

#endif
