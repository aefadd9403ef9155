/* NEON with sdot. */
#include "compute/cpu/armv8/vec.h"

#define DOT_NATIVE 1

INLINE vi vi_dot(vi sums, vb weights, const int8_t *values, size_t quad)
{
    int8x16_t w = (int8x16_t)weights, x = (int8x16_t)vb_load(values);
    return quad == 0   ? vdotq_laneq_s32(sums, w, x, 0)
           : quad == 1 ? vdotq_laneq_s32(sums, w, x, 1)
           : quad == 2 ? vdotq_laneq_s32(sums, w, x, 2)
                       : vdotq_laneq_s32(sums, w, x, 3);
}

#include "compute/cpu/simd/matmul_dot.h"
#include "compute/cpu/simd/matmul_k.h"

void kernels_init_dotprod(struct kernels *k)
{
    k->name = "dotprod";
    set_dot_kernels(k);
    set_k_kernels(k);
}
