#include "compute/cpu/avx2/vec.h"

#include "compute/cpu/avx2/matmul_block.h"

#define DOT_PAIRS 1

INLINE vi vi_dot(vi sums, vb weights, const int8_t *values, size_t quad)
{
    return (vi)((vw)sums + times_quad(weights, values + 4 * quad));
}

INLINE vi vi_dot_words(vi sums, vi a, vi b)
{
    return sums + (vi)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

#include "compute/cpu/simd/attention.h"
#include "compute/cpu/simd/elementwise.h"
#include "compute/cpu/simd/encode.h"
#include "compute/cpu/simd/matmul_float.h"
#include "compute/cpu/simd/matmul_k.h"
#include "compute/cpu/simd/matmul_lookup.h"
#include "compute/cpu/simd/recurrent.h"

void kernels_init_avx2(struct kernels *k)
{
    k->name = "avx2";
    set_attention_kernels(k);
    set_elementwise_kernels(k);
    set_encode_kernels(k);
    set_float_kernels(k);
    set_k_kernels(k);
    set_lookup_kernels(k);
    set_recurrent_kernels(k);
    SET_BLOCK_KERNELS(k->few, matmul_block);
    SET_BLOCK_KERNELS(k->many, matmul_block);
}
