/* Included before a file of kernels, this makes its AVX-512 and AVX-VNNI intrinsics run on AVX2.
 * SIMDe has most of them, and the others are here. */
#ifndef TRIT_TESTS_EMULATION_INTRINSICS_H
#define TRIT_TESTS_EMULATION_INTRINSICS_H

#include <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include "base/lanes.h"

/* Unrolled, the kernels would take minutes to compile. */
#undef UNROLL
#define UNROLL

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#undef _mm256_dpbusd_avx_epi32
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#undef _mm256_dpwssd_avx_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32

/* SIMDe 0.7.4 lacks these. Each is its 256-bit form on both halves. */

union halves {
    __m512 ps;
    __m512i si;
    __m256 ps256[2];
    __m256i si256[2];
};

#define LOW(x) _mm256_castsi256_si128(x)
#define HIGH(x) _mm256_extracti128_si256(x, 1)
#define HALF(x, i) ((union halves){.ps = (x)}.ps256[i])

#undef _mm512_cvtph_ps
#define _mm512_cvtph_ps(x) \
    ((union halves){.ps256 = {_mm256_cvtph_ps(LOW(x)), _mm256_cvtph_ps(HIGH(x))}}.ps)

#undef _mm512_cvtepu16_epi32
#define _mm512_cvtepu16_epi32(x) \
    ((union halves){.si256 = {_mm256_cvtepu16_epi32(LOW(x)), _mm256_cvtepu16_epi32(HIGH(x))}}.si)

#undef _mm512_cvtepi8_epi32
#define _mm512_cvtepi8_epi32(x)                                                         \
    ((union halves){                                                                    \
        .si256 = {_mm256_cvtepi8_epi32(x), _mm256_cvtepi8_epi32(_mm_srli_si128(x, 8))}} \
         .si)

#undef _mm512_cvtps_ph
#define _mm512_cvtps_ph(x, mode) \
    _mm256_setr_m128i(_mm256_cvtps_ph(HALF(x, 0), mode), _mm256_cvtps_ph(HALF(x, 1), mode))

#undef _mm512_permute_ps
#define _mm512_permute_ps(x, order)                                                            \
    ((union halves){                                                                           \
        .ps256 = {_mm256_permute_ps(HALF(x, 0), order), _mm256_permute_ps(HALF(x, 1), order)}} \
         .ps)

// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

#endif
