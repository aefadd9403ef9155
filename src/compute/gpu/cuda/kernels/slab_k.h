/* The functions of slab.h for the K-quants. One compilation serves all five, and is told the bits
 * of a code when it runs.
 *
 * A tensor core sums across runs that have different factors. So each code is multiplied by its
 * factor beforehand, and the two bytes of that product go through the core apart. The mins go
 * through it as a third matrix. All three sums are exact. */
#ifndef TRIT_COMPUTE_CUDA_SLAB_K_H
#define TRIT_COMPUTE_CUDA_SLAB_K_H

#include "compute/gpu/cuda/kernels/slab.h"

constexpr uint32_t ANY_K = SLAB_K6; /* as a template's argument; it has the largest slab */

/* Of a matrix of `kind`, which is KIND unless that is ANY_K. */
template <uint32_t KIND> DEVICE uint32_t slab_bytes_of(uint32_t kind)
{
    return KIND == ANY_K ? SLAB_BYTES(SLAB_K2) + (kind - SLAB_K2) * WARP * sizeof(uint4)
                         : SLAB_BYTES(KIND);
}

template <> struct slab_places<ANY_K> {
    const uint4 *codes, *rest;
    uint32_t bits;
};

template <> struct stored_slab<ANY_K> {
    uint4 codes[6], factors[2], scales; /* as many of the codes as there are bits */
    uint32_t bits;
};

/* A thread's operands 0 to 3 are 16 columns of one run, and so are 4 to 7. */
template <> struct unpacked_slab<ANY_K> {
    uint32_t low[4][8], high[4][8], mins[4][2];
    float scales[4], min_scales[4]; /* the latter are negated */
    bool has_mins;
};

DEVICE void find_slab(slab_places<ANY_K> &at, const uint4 *slab, uint32_t kind)
{
    const uint32_t bits = SLAB_K_BITS(kind);
    at = {slab + lane_index(), slab + bits * WARP + lane_index() / 4, bits};
}

template <typename F>
DEVICE stored_slab<ANY_K> load_slab(slab_places<ANY_K> at, uint32_t offset, F load)
{
    const uint4 *codes = past(at.codes, offset), *rest = past(at.rest, offset);
    stored_slab<ANY_K> s = {};
    s.bits = at.bits;
    UNROLL
    for (uint32_t i = 0; i < 6; i++)
        if (i < 2 || i < at.bits)
            s.codes[i] = load(codes + i * WARP);
    s.factors[0] = load(rest);
    s.factors[1] = load(rest + 8);
    s.scales = load(rest + 16);
    return s;
}

/* Operand i of a row. The planes are joined from the top of a code down. */
DEVICE uint32_t k_codes(const stored_slab<ANY_K> &s, uint32_t bits, uint32_t row, uint32_t i)
{
    uint32_t codes = bits & 1 ? element_of(s.codes[bits - 1], row) >> i & 0x01010101 : 0;
    if (bits & 2)
        codes =
            codes << 2 | (element_of(s.codes[(bits & 4) + i / 4], row) >> i % 4 * 2 & 0x03030303);
    if (bits & 4)
        codes = codes << 4 | (element_of(s.codes[i / 2], row) >> i % 2 * 4 & 0x0f0f0f0f);
    return codes;
}

template <uint32_t BITS>
DEVICE void unpack_run(unpacked_slab<ANY_K> &w, const stored_slab<ANY_K> &s, uint32_t row,
                       uint32_t upper)
{
    const uint32_t t = lane_index() % 4, long_runs = SLAB_K_LONG_RUNS(BITS);
    const uint32_t shift = 8 * (long_runs ? 2 * upper + t / 2 : t);
    const uint32_t own = element_of(s.factors[long_runs ? 0 : upper], row) >> shift;
    const uint32_t factor = BITS == 2 ? own & 15 : static_cast<uint32_t>(static_cast<int8_t>(own));
    const uint32_t min = long_runs ? element_of(s.factors[1], row) >> shift & 63 : own >> 4 & 15;
    w.mins[row][upper] = min * 0x01010101;

    /* Each half of a word becomes a weight plus 0x8080, whose bytes are signed once 0x80 is off. */
    const uint32_t start = (0x8080 - SLAB_K_ZERO(BITS) * factor) * 0x00010001;
    UNROLL
    for (uint32_t i = 4 * upper; i < 4 * upper + 4; i++) {
        const uint32_t codes = k_codes(s, BITS, row, i);
        const uint32_t even = (codes & 0x00ff00ff) * factor + start;
        const uint32_t odd = pick_bytes(codes, 0, 0x4341) * factor + start;
        w.low[row][i] = pick_bytes(even, odd, 0x6240) ^ 0x80808080;
        w.high[row][i] = pick_bytes(even, odd, 0x7351) ^ 0x80808080;
    }
}

template <uint32_t BITS = 2>
DEVICE void unpack_runs(unpacked_slab<ANY_K> &w, const stored_slab<ANY_K> &s)
{
    if constexpr (BITS < 6) {
        if (s.bits != BITS)
            return unpack_runs<BITS + 1>(w, s);
    }
    UNROLL
    for (uint32_t i = 0; i < 8; i++)
        unpack_run<BITS>(w, s, i / 2, i % 2);
}

DEVICE unpacked_slab<ANY_K> unpack_slab(const stored_slab<ANY_K> &s)
{
    unpacked_slab<ANY_K> w = {};
    unpack_runs(w, s);
    UNROLL
    for (uint32_t row = 0; row < 4; row++) {
        w.scales[row] = float_of_half(element_of(s.scales, row));
        w.min_scales[row] = -float_of_half(element_of(s.scales, row) >> 16);
    }
    w.has_mins = !SLAB_K_ZERO(s.bits);
    return w;
}

/* Two rows' operands times the input. Operand i is at [i / REPEAT]. */
template <uint32_t REPEAT>
DEVICE int4 multiply_rows(const uint32_t *first, const uint32_t *second, const slab_input &x)
{
    int4 exact = {0, 0, 0, 0};
    UNROLL
    for (uint32_t i = 0; i < 8; i += 2)
        warp_multiply_bytes(
            exact,
            {first[i / REPEAT], second[i / REPEAT], first[(i + 1) / REPEAT],
             second[(i + 1) / REPEAT]},
            {element_of(x.operands[i / 4], i % 4), element_of(x.operands[i / 4], i % 4 + 1)});
    return exact;
}

DEVICE void add_slab(row_sums &sums, const unpacked_slab<ANY_K> &w, const slab_input &x)
{
    UNROLL
    for (uint32_t top = 0; top < 4; top += 2) {
        const int4 low = multiply_rows<1>(w.low[top], w.low[top + 1], x);
        const int4 high = multiply_rows<1>(w.high[top], w.high[top + 1], x);
        const int4 mins =
            w.has_mins ? multiply_rows<4>(w.mins[top], w.mins[top + 1], x) : int4{0, 0, 0, 0};
        UNROLL
        for (uint32_t i = 0; i < 4; i++) {
            const uint32_t row = top + i / 2, token = i % 2;
            const float y =
                fmaf(static_cast<float>(256 * element_of(high, i) + element_of(low, i)),
                     w.scales[row], static_cast<float>(element_of(mins, i)) * w.min_scales[row]);
            sums.at[row][token] =
                fmaf(y, float_of_bits(element_of(x.cells, token)), sums.at[row][token]);
        }
    }
}

#endif
