/* The primitives of the kernels in simd/ on AVX-512 (F, BW, DQ, VL and VNNI). */
#ifndef TRIT_COMPUTE_CPU_AVX512_VEC_H
#define TRIT_COMPUTE_CPU_AVX512_VEC_H

#include <immintrin.h>

#define VEC_BYTES 64
#define VEC_REGISTERS 32
#define DOT_NATIVE 1
#define DOT_PAIRS 0
#define DOT_SIGNED 0

#include "compute/cpu/simd/vec.h"

INLINE vf vf_set(float x)
{
    return _mm512_set1_ps(x);
}

INLINE vf vf_fma(vf a, vf b, vf c)
{
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vf vf_max(vf a, vf b)
{
    return _mm512_max_ps(a, b);
}

INLINE vf vf_min(vf a, vf b)
{
    return _mm512_min_ps(a, b);
}

INLINE vf vf_load_half(const half *p)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)p));
}

INLINE vf vf_load_bfloat(const uint16_t *p)
{
    return (vf)((vu)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)p)) << 16);
}

INLINE vi vi_load_bytes(const uint8_t *p)
{
    return (vi)_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i *)p));
}

INLINE void vf_store_half(half *p, vf x)
{
    _mm256_storeu_si256((__m256i *)p, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE vf vf_swap(vf x, int distance)
{
    return distance == 1   ? (vf)_mm512_permute_ps(x, 0xb1)
           : distance == 2 ? (vf)_mm512_permute_ps(x, 0x4e)
           : distance == 4 ? (vf)_mm512_shuffle_i32x4((__m512i)x, (__m512i)x, 0xb1)
                           : (vf)_mm512_shuffle_i32x4((__m512i)x, (__m512i)x, 0x4e);
}

INLINE vb vb_narrow(vi a, vi b, vi c, vi d)
{
    const vi order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    __m512i bytes = _mm512_packs_epi16(_mm512_packs_epi32((__m512i)a, (__m512i)b),
                                       _mm512_packs_epi32((__m512i)c, (__m512i)d));
    return (vb)_mm512_permutexvar_epi32((__m512i)order, bytes);
}

INLINE vb vb_table(const uint8_t *p)
{
    return (vb)_mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)p));
}

INLINE vb vb_lookup(vb table, vb index)
{
    return (vb)_mm512_shuffle_epi8((__m512i)table, (__m512i)index);
}

INLINE vb vb_wrap_index(vb index)
{
    return index;
}

INLINE vb vb_mean(vb a, vb b)
{
    return (vb)_mm512_avg_epu8((__m512i)a, (__m512i)b);
}

INLINE vb vb_zip(vb a, vb b, int upper)
{
    return (vb)(upper ? _mm512_unpackhi_epi8((__m512i)a, (__m512i)b)
                      : _mm512_unpacklo_epi8((__m512i)a, (__m512i)b));
}

INLINE vw vw_weigh(vb a, int8_t ka, vb b, int8_t kb, int upper)
{
    return (vw)_mm512_maddubs_epi16((__m512i)vb_zip(a, b, upper),
                                    _mm512_set1_epi16((int16_t)(kb * 256 + (uint8_t)ka)));
}

INLINE vi vi_zip(vw low, vw high, int upper)
{
    return (vi)(upper ? _mm512_unpackhi_epi16((__m512i)low, (__m512i)high)
                      : _mm512_unpacklo_epi16((__m512i)low, (__m512i)high));
}

INLINE vi vi_dot(vi sums, vb weights, const int8_t *values, size_t quad)
{
    int32_t four;
    memcpy(&four, values + 4 * quad, sizeof four);
    return (vi)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)weights, _mm512_set1_epi32(four));
}

INLINE vi vi_dot_words(vi sums, vi a, vi b)
{
    return (vi)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
}

#endif
