/* What the two product kernels share beyond a slab: the order of the sums, and what becomes of
 * them. A row's slabs are cut into SLICES runs. Each is summed in order, and so are their sums. */
#ifndef TRIT_COMPUTE_CUDA_PRODUCT_H
#define TRIT_COMPUTE_CUDA_PRODUCT_H

#include "compute/gpu/cuda/kernels/slab.h"

template <uint32_t VALUE> struct constant {
    static constexpr uint32_t value = VALUE;
};

/* Calls `f` with the kind as a constant. */
template <typename F> DEVICE void with_packed_kind(uint32_t kind, F f)
{
    if (kind == SLAB_BITS1)
        f(constant<SLAB_BITS1>());
    else if (kind == SLAB_BITS2)
        f(constant<SLAB_BITS2>());
    else if (kind == SLAB_TRITS)
        f(constant<SLAB_TRITS>());
    else if (kind == SLAB_Q8)
        f(constant<SLAB_Q8>());
    else if (kind == SLAB_Q4)
        f(constant<SLAB_Q4>());
    else
        f(constant<SLAB_Q4M>());
}

DEVICE uint32_t slabs_in_slice(const factor_params &f)
{
    return (f.per_tile + SLICES - 1) / SLICES;
}

/* The tokens that a prepared form has room for in each slab. */
DEVICE uint32_t pitch_of(const product_params &p)
{
    return p.n_tokens + p.n_tokens % 2;
}

/* The result that a block works on. */
DEVICE uint32_t find_result(const product_params &p)
{
    uint32_t index = 0;
    while (index + 1 < p.n_results && blockIdx.y >= p.results[index + 1].first_group)
        index++;
    return index;
}

/* The normal distribution function, from formula 7.1.26 of Abramowitz and Stegun: within 1e-7. */
DEVICE float normal_cdf(float x)
{
    const float z = fabsf(x) * 0.70710678f, t = 1 / (1 + 0.3275911f * z);
    const float series =
        0.254829592f +
        t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f)));
    const float tail = 0.5f * t * series * exponential(-z * z);
    return x < 0 ? tail : 1 - tail;
}

DEVICE float with_bias(const factor_params &f, uint32_t row, float x)
{
    return f.bias ? x + pointer<const float>(f.bias)[row] : x;
}

/* What the result will be added to. It is read apart, so that the load can go out early. */
DEVICE float load_addend(const result_params &r, uint32_t token, uint32_t row)
{
    return r.accumulate ? row_at(r.y, token)[row] : 0;
}

DEVICE void store_result(const product_params &p, uint32_t index, uint32_t token, uint32_t row,
                         float sum, float gate_sum, float addend)
{
    const result_params &r = p.results[index];
    float y = with_bias(p.factors[2 * index], row, sum);
    if (r.gated) {
        const float gate = with_bias(p.factors[2 * index + 1], row, gate_sum);
        y *= gate * sigmoid(gate);
    }
    if (r.activation == GELU_TANH)
        y *= sigmoid(1.5957691216f * (y + 0.044715f * y * y * y));
    else if (r.activation == GELU_ERF)
        y *= normal_cdf(y);
    row_at(r.y, token)[row] = y + addend;
}

#endif
