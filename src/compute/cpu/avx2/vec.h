/* The primitives of simd/vec.h on AVX2, with FMA and F16C. */
#ifndef TRIT_COMPUTE_CPU_AVX2_VEC_H
#define TRIT_COMPUTE_CPU_AVX2_VEC_H

#include <immintrin.h>

#define VEC_BYTES 32
#define VEC_REGISTERS 16

#include "compute/cpu/simd/vec.h"

INLINE vf vf_set(float x)
{
    return _mm256_set1_ps(x);
}

INLINE vf vf_fma(vf a, vf b, vf c)
{
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vf vf_max(vf a, vf b)
{
    return _mm256_max_ps(a, b);
}

INLINE vf vf_min(vf a, vf b)
{
    return _mm256_min_ps(a, b);
}

INLINE vf vf_load_half(const half *p)
{
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)p));
}

INLINE vf vf_load_bfloat(const uint16_t *p)
{
    return (vf)_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i *)p)), 16);
}

INLINE vi vi_load_bytes(const uint8_t *p)
{
    return (vi)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *)p));
}

INLINE void vf_store_half(half *p, vf x)
{
    _mm_storeu_si128((__m128i *)p, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vf vf_swap(vf x, int distance)
{
    return distance == 1   ? _mm256_permute_ps(x, 0xb1)
           : distance == 2 ? _mm256_permute_ps(x, 0x4e)
                           : _mm256_permute2f128_ps(x, x, 1);
}

INLINE vb vb_narrow(vi a, vi b, vi c, vi d)
{
    __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32((__m256i)a, (__m256i)b),
                                       _mm256_packs_epi32((__m256i)c, (__m256i)d));
    return (vb)_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

INLINE vb vb_table(const uint8_t *p)
{
    return (vb)_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)p));
}

INLINE vb vb_lookup(vb table, vb index)
{
    return (vb)_mm256_shuffle_epi8((__m256i)table, (__m256i)index);
}

INLINE vb vb_wrap_index(vb index)
{
    return index;
}

INLINE vb vb_mean(vb a, vb b)
{
    return (vb)_mm256_avg_epu8((__m256i)a, (__m256i)b);
}

INLINE vw vw_weigh(vb a, int8_t ka, vb b, int8_t kb, int upper)
{
    __m256i pairs = upper ? _mm256_unpackhi_epi8((__m256i)a, (__m256i)b)
                          : _mm256_unpacklo_epi8((__m256i)a, (__m256i)b);
    return (vw)_mm256_maddubs_epi16(pairs, _mm256_set1_epi16((int16_t)(kb * 256 + (uint8_t)ka)));
}

INLINE vi vi_zip(vw low, vw high, int upper)
{
    return (vi)(upper ? _mm256_unpackhi_epi16((__m256i)low, (__m256i)high)
                      : _mm256_unpacklo_epi16((__m256i)low, (__m256i)high));
}

#endif
