/* AVX2 with the 256-bit vpdpbusd, as on Intel's laptops. */
#include "compute/cpu/avx2/vec.h"

#define DOT_NATIVE 1
#define DOT_PAIRS 0
#define DOT_SIGNED 0

INLINE vb vb_zip(vb a, vb b, int upper)
{
    return (vb)(upper ? _mm256_unpackhi_epi8((__m256i)a, (__m256i)b)
                      : _mm256_unpacklo_epi8((__m256i)a, (__m256i)b));
}

INLINE vi vi_dot(vi sums, vb weights, const int8_t *values, size_t quad)
{
    int32_t four;
    memcpy(&four, values + 4 * quad, sizeof four);
    return (vi)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)weights, _mm256_set1_epi32(four));
}

INLINE vi vi_dot_words(vi sums, vi a, vi b)
{
    return (vi)_mm256_dpwssd_avx_epi32((__m256i)sums, (__m256i)a, (__m256i)b);
}

#include "compute/cpu/simd/matmul_dot.h"
#include "compute/cpu/simd/matmul_k.h"

void kernels_init_avxvnni(struct kernels *k)
{
    k->name = "avxvnni";
    set_dot_kernels(k);
    set_k_kernels(k);
}
