#include "compute/cpu/armv8/vec.h"

#define DOT_NATIVE 0

static_assert(2 * -INT8_MIN * VALUE_LIMIT <= INT16_MAX, "a pair of products overflows");

INLINE vi vi_dot(vi sums, vb weights, const int8_t *values, size_t quad)
{
    int32_t four;
    memcpy(&four, values + 4 * quad, sizeof four);
    int8x16_t w = (int8x16_t)weights, x = (int8x16_t)vdupq_n_s32(four);
    int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(w), vget_low_s8(x)), vmull_high_s8(w, x));
    return vpadalq_s16(sums, pairs);
}

#include "compute/cpu/simd/attention.h"
#include "compute/cpu/simd/elementwise.h"
#include "compute/cpu/simd/encode.h"
#include "compute/cpu/simd/matmul_dot.h"
#include "compute/cpu/simd/matmul_float.h"
#include "compute/cpu/simd/matmul_k.h"
#include "compute/cpu/simd/matmul_lookup.h"
#include "compute/cpu/simd/recurrent.h"

void kernels_init_armv8(struct kernels *k)
{
    k->name = "armv8";
    set_attention_kernels(k);
    set_elementwise_kernels(k);
    set_encode_kernels(k);
    set_float_kernels(k);
    set_k_kernels(k);
    set_lookup_kernels(k);
    set_dot_kernels(k);
    set_recurrent_kernels(k);
}
