/* The layouts are those of the PTX manual's "Matrix Fragments" for mma.m16n8k32 and mma.m16n8k16.
 * Lane 4g + t holds parts of rows g and g + 8 of A, and of column g of B. Its part of either is at
 * the same depths in both, in a low word and a high one. */
#include "operations.h"

#include <immintrin.h>

#include "settings.h"
#include "threads.h"

namespace emulator
{

void shuffle(uint32_t *outputs, const uint64_t *inputs)
{
    for (uint32_t lane = 0; lane < warp_size; lane++)
        outputs[lane] = static_cast<uint32_t>(inputs[(inputs[lane] >> 32) % warp_size]);
}

/* Word i of the result is the low or high word of B that lane 4i + t holds. */
template <typename Sums>
static __m256i words_of_b(const multiply_input<Sums> *inputs, uint32_t t, uint32_t uint2::*word)
{
    const auto of = [&](uint32_t g) { return static_cast<int>(inputs[4 * g + t].b.*word); };
    return _mm256_setr_epi32(of(0), of(1), of(2), of(3), of(4), of(5), of(6), of(7));
}

/* Adds rows g and g + 8 of a product to the sums of the four lanes that hold them. */
template <typename Sums, typename Row>
static void add_rows(Sums *outputs, const multiply_input<Sums> *inputs, Row upper, Row lower)
{
    for (uint32_t t = 0; t < 4; t++) {
        const Sums &before = inputs[t].sums;
        outputs[t] = {before.x + upper[2 * t], before.y + upper[2 * t + 1], before.z + lower[2 * t],
                      before.w + lower[2 * t + 1]};
    }
}

using eight_ints = int32_t __attribute__((vector_size(32)));

/* The even and the odd bytes of eight words, widened to 16 bits. */
struct wide_bytes {
    __m256i even, odd;
};

static wide_bytes widen(__m256i words)
{
    return {_mm256_srai_epi16(_mm256_slli_epi16(words, 8), 8), _mm256_srai_epi16(words, 8)};
}

static eight_ints dot_bytes(uint32_t word, const wide_bytes &b)
{
    const wide_bytes a = widen(_mm256_set1_epi32(static_cast<int>(word)));
    return reinterpret_cast<eight_ints>(
        _mm256_add_epi32(_mm256_madd_epi16(a.even, b.even), _mm256_madd_epi16(a.odd, b.odd)));
}

void multiply_bytes(int4 *outputs, const multiply_input<int4> *inputs)
{
    wide_bytes low[4], high[4];
    for (uint32_t t = 0; t < 4; t++) {
        low[t] = widen(words_of_b(inputs, t, &uint2::x));
        high[t] = widen(words_of_b(inputs, t, &uint2::y));
    }
    for (uint32_t first = 0; first < warp_size; first += 4) {
        eight_ints upper = {}, lower = {};
        for (uint32_t t = 0; t < 4; t++) {
            const uint4 &a = inputs[first + t].a;
            upper += dot_bytes(a.x, low[t]) + dot_bytes(a.z, high[t]);
            lower += dot_bytes(a.y, low[t]) + dot_bytes(a.w, high[t]);
        }
        /* This is what a card would do if its layout had the two rows the other way round. */
        if (tensor_cores_are_wrong)
            add_rows(outputs + first, inputs + first, lower, upper);
        else
            add_rows(outputs + first, inputs + first, upper, lower);
    }
}

/* The low and the high halves of eight words, as floats. */
struct wide_halves {
    __m256 even, odd;
};

static __m256 floats_of_halves(__m256i words)
{
    return _mm256_cvtph_ps(
        _mm_packus_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
}

static wide_halves widen_halves(__m256i words)
{
    return {floats_of_halves(_mm256_and_si256(words, _mm256_set1_epi32(0xffff))),
            floats_of_halves(_mm256_srli_epi32(words, 16))};
}

/* The product of two halves is exact as a float. */
static __m256 dot_halves(uint32_t word, const wide_halves &b)
{
    const __m256 a = _mm256_cvtph_ps(_mm_set1_epi32(static_cast<int>(word)));
    return _mm256_moveldup_ps(a) * b.even + _mm256_movehdup_ps(a) * b.odd;
}

void multiply_halves(float4 *outputs, const multiply_input<float4> *inputs)
{
    wide_halves low[4], high[4];
    for (uint32_t t = 0; t < 4; t++) {
        low[t] = widen_halves(words_of_b(inputs, t, &uint2::x));
        high[t] = widen_halves(words_of_b(inputs, t, &uint2::y));
    }
    for (uint32_t first = 0; first < warp_size; first += 4) {
        __m256 upper = {}, lower = {};
        for (uint32_t t = 0; t < 4; t++) {
            const uint4 &a = inputs[first + t].a;
            upper += dot_halves(a.x, low[t]) + dot_halves(a.z, high[t]);
            lower += dot_halves(a.y, low[t]) + dot_halves(a.w, high[t]);
        }
        add_rows(outputs + first, inputs + first, upper, lower);
    }
}

} // namespace emulator
