/* What every kernel starts with.
 *
 * The kernels are compiled with --fmad=false, so a multiply and an add are fused only where the
 * source says fmaf, and a function gives the same bits wherever it is inlined. */
#ifndef TRIT_COMPUTE_CUDA_COMMON_H
#define TRIT_COMPUTE_CUDA_COMMON_H

#include <math.h>

#ifdef __CUDACC__ /* otherwise the emulator has supplied them */
#include "compute/gpu/cuda/kernels/intrinsics.h"
#endif
#include "compute/gpu/cuda/shapes.h"

DEVICE uint32_t lane_index()
{
    return threadIdx.x % WARP;
}

DEVICE uint32_t warp_index()
{
    return threadIdx.x / WARP;
}

DEVICE uint32_t least(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

DEVICE uint32_t most(uint32_t a, uint32_t b)
{
    return a > b ? a : b;
}

DEVICE float *row_at(const view &rows, uint32_t row)
{
    return pointer<float>(rows.at) + static_cast<size_t>(row) * rows.stride;
}

/* Element i of a uint4 or a float4. */
template <typename V> DEVICE auto &element_of(V &v, uint32_t i)
{
    return i == 0 ? v.x : i == 1 ? v.y : i == 2 ? v.z : v.w;
}

DEVICE float4 four_of(float x)
{
    return {x, x, x, x};
}

DEVICE float4 operator*(float4 a, float4 b)
{
    return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w};
}

DEVICE float4 operator+(float4 a, float4 b)
{
    return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
}

DEVICE float4 multiply_add(float4 a, float4 b, float4 c)
{
    return {fmaf(a.x, b.x, c.x), fmaf(a.y, b.y, c.y), fmaf(a.z, b.z, c.z), fmaf(a.w, b.w, c.w)};
}

DEVICE float add_four(float4 x)
{
    return (x.x + x.y) + (x.z + x.w);
}

/* x[i] to x[i + 3], of which those from x[n] on count as zeros. Any alignment will do. */
DEVICE float4 load_four(const float *x, uint32_t i, uint32_t n)
{
    if (i + 4 <= n && reinterpret_cast<uintptr_t>(x + i) % sizeof(float4) == 0)
        return *reinterpret_cast<const float4 *>(x + i);
    return {i < n ? x[i] : 0, i + 1 < n ? x[i + 1] : 0, i + 2 < n ? x[i + 2] : 0,
            i + 3 < n ? x[i + 3] : 0};
}

/* The sum over each run of LANES threads of the warp. They all get the same bits. */
template <uint32_t LANES = WARP, typename T> DEVICE T warp_sum(T x)
{
    UNROLL
    for (uint32_t mask = 1; mask < LANES; mask *= 2)
        x += warp_exchange(x, mask);
    return x;
}

/* The sum over the block, in a fixed order. `room` is shared, holds a float for each warp, and must
 * not be written again before another sync_block. */
DEVICE float block_sum(float x, float *room)
{
    x = warp_sum(x);
    if (lane_index() == 0)
        room[warp_index()] = x;
    sync_block();
    float total = 0;
    ROLLED
    for (uint32_t first = 0; first < blockDim.x / WARP; first += 8) {
        UNROLL
        for (uint32_t i = first; i < first + 8; i++)
            total += i < blockDim.x / WARP ? room[i] : 0;
    }
    return total;
}

constexpr float LOG2_E = 1.44269504f;

DEVICE float exponential(float x)
{
    return power_of_two(x * LOG2_E);
}

DEVICE float sigmoid(float x)
{
    return reciprocal(1 + exponential(-x));
}

/* What an RMS norm multiplies n values by, given the sum of their squares. */
DEVICE float norm_factor(float squares, uint32_t n, float eps)
{
    return reciprocal_root(fmaf(squares, reciprocal(static_cast<float>(n)), eps));
}

#endif
