/* The product of one packed slab and eight tokens, on a warp's tensor core. Both product kernels
 * use this, so they give the same bits.
 *
 * Thread (g, t) holds a quarter of the slab's rows g, g + 8, g + 16 and g + 24, and a quarter of
 * token g. It gets the sums of those four rows for tokens 2t and 2t + 1. An operand is a word of
 * four codes, which one multiplication and one mask take from the slab as it is stored. */
#ifndef TRIT_COMPUTE_CUDA_SLAB_H
#define TRIT_COMPUTE_CUDA_SLAB_H

#include "compute/gpu/cuda/kernels/common.h"

template <uint32_t KIND> struct slab_traits {
    static constexpr uint32_t OPERANDS = SLAB_COLUMNS(KIND) / 16;
    /* A byte b of an operand stands for (b - ZERO) / UNIT. */
    static constexpr int UNIT = KIND < SLAB_TRITS ? -64 : 1;
    static constexpr uint32_t ZERO = KIND == SLAB_TRITS ? 1 : KIND == SLAB_Q4 ? 8 : 0;
};

/* A thread's part of a slab, as it is stored. Each vector has a word for each of the four rows. */
template <uint32_t KIND> struct stored_slab {
    uint4 codes[2], rest;
};

template <uint32_t KIND> struct unpacked_slab {
    uint32_t operands[4][slab_traits<KIND>::OPERANDS];
    float scales[4], offsets[4];
};

/* A thread's part of the tokens: the operands of token g, and the cells of tokens 2t and 2t + 1. */
struct slab_input {
    uint4 operands[2], cells;
};

/* The sums of a thread's four rows, for its two tokens, times the kind's UNIT. */
struct row_sums {
    float at[4][2];
};

/* An offset in bytes costs no instruction, where one in vectors has first to be scaled. */
template <typename T> DEVICE T *past(T *at, uint32_t bytes)
{
    return reinterpret_cast<T *>(const_cast<char *>(reinterpret_cast<const char *>(at)) + bytes);
}

/* Where a thread's part of a slab is. */
template <uint32_t KIND> struct slab_places {
    const uint4 *codes, *more, *rest; /* `more` is shared trits, or fifth bits */
};

template <uint32_t KIND> DEVICE void find_slab(slab_places<KIND> &at, const uint4 *slab, uint32_t)
{
    const uint4 *rest = slab + SLAB_VECTORS(KIND) * WARP;
    const uint32_t lane = lane_index(), g = lane / 4;
    at = {slab + lane, rest + (KIND == SLAB_Q5M ? 8 : lane % 2 * 8) + g,
          KIND == SLAB_TRITS ? rest + 16 + g : past(rest, g * (SLAB_HAS_OFFSETS(KIND) ? 16 : 8))};
}

/* Reads the slab that lies `offset` bytes past those places. `load` reads one vector. */
template <uint32_t KIND, typename F>
DEVICE stored_slab<KIND> load_slab(slab_places<KIND> at, uint32_t offset, F load)
{
    stored_slab<KIND> s = {};
    s.codes[0] = load(past(at.codes, offset));
    if (SLAB_VECTORS(KIND) == 2 || SLAB_REST(KIND) > 4)
        s.codes[1] = load(past(SLAB_REST(KIND) > 4 ? at.more : at.codes + WARP, offset));
    if (SLAB_REST(KIND) > 2) {
        s.rest = load(past(at.rest, offset));
    } else {
        const uint2 scales = *reinterpret_cast<const uint2 *>(past(at.rest, offset));
        s.rest = {scales.x, scales.y, 0, 0};
    }
    return s;
}

/* A byte is a fraction in base 3. Times 3^k, the byte above it holds the number that its first k
 * digits spell, and a digit is what one such number adds to three times the one before. The digits
 * that are taken start after the first log3(skip). */
template <uint32_t COUNT> DEVICE void take_trits(uint32_t *operands, uint32_t word, uint32_t skip)
{
    uint32_t even = (word & 0x00ff00ff) * skip, odd = pick_bytes(word, 0, 0x4341) * skip;
    uint32_t before = COUNT < 5 ? pick_bytes(even, odd, 0x7351) : 0;
    UNROLL
    for (uint32_t i = 0; i < COUNT; i++) {
        even *= 3;
        odd *= 3;
        const uint32_t numbers = pick_bytes(even, odd, 0x7351);
        operands[i] = numbers - 3 * before;
        before = numbers;
    }
}

/* matrix.c says which digits are whose. */
DEVICE void unpack_trits(uint32_t *operands, uint32_t own, uint32_t shared, uint32_t last)
{
    const bool late = lane_index() & 2;
    take_trits<5>(operands, own, 1);
    take_trits<3>(operands + 5, shared,
                  late ? 27 : 1); /* a sixth digit is noise, and is replaced */
    const uint32_t pairs = last >> lane_index() % 2 * 2;
    operands[7] = late ? pick_bytes(pairs, pairs >> 4, 0x5410) & 0x03030303 : operands[7];
}

/* The operands of a word of BITS-bit codes. At the top of a byte, with bit 6 flipped, either kind
 * of code is a signed multiple of its weight. Shifts compete with the masks for the integer unit,
 * while the multiplier is idle. The compiler would turn a constant factor back into a shift, so it
 * is hidden in the grid's depth, which is 1. */
template <uint32_t BITS> DEVICE void spread_codes(uint32_t *operands, uint32_t word)
{
    constexpr uint32_t MASK = BITS == 1 ? 0x80808080 : 0xc0c0c0c0;
    UNROLL
    for (uint32_t i = 8 / BITS; i > 0; i--, word *= gridDim.z << BITS)
        operands[i - 1] = mask_and_flip(word, MASK, 0x40404040);
}

template <uint32_t KIND> DEVICE unpacked_slab<KIND> unpack_slab(const stored_slab<KIND> &s)
{
    unpacked_slab<KIND> w = {};
    UNROLL
    for (uint32_t row = 0; row < 4; row++) {
        const uint32_t words[] = {element_of(s.codes[0], row), element_of(s.codes[1], row)};
        uint32_t scale = element_of(s.rest, row / 2) >> row % 2 * 16;
        if constexpr (KIND == SLAB_TRITS) {
            unpack_trits(w.operands[row], words[0], words[1], element_of(s.rest, row));
            scale = element_of(s.rest, row) >> 16;
        } else if constexpr (KIND == SLAB_BITS1) {
            spread_codes<1>(w.operands[row], words[0]);
        } else if constexpr (KIND == SLAB_BITS2) {
            spread_codes<2>(w.operands[row], words[0]);
            spread_codes<2>(w.operands[row] + 4, words[1]);
        } else {
            w.operands[row][0] = KIND == SLAB_Q8 ? words[0] : words[0] & 0x0f0f0f0f;
            w.operands[row][1] = KIND == SLAB_Q8 ? words[1] : words[0] >> 4 & 0x0f0f0f0f;
        }
        if (KIND == SLAB_Q5M) {
            const uint32_t tops = words[1] >> lane_index() % 4;
            w.operands[row][0] |= tops << 4 & 0x10101010;
            w.operands[row][1] |= tops & 0x10101010;
        }
        if (SLAB_HAS_OFFSETS(KIND)) {
            scale = element_of(s.rest, row);
            w.offsets[row] = float_of_half(scale >> 16);
        }
        w.scales[row] = float_of_half(scale);
    }
    return w;
}

/* The integer sums start from the bits of a float whose last place is 1, so that they end as that
 * float plus the sum, and need no conversion. They stay below 2^22 in size, and the float times a
 * half is exact, so taking it off again loses nothing. */
template <uint32_t KIND>
DEVICE void add_slab(row_sums &sums, const unpacked_slab<KIND> &w, const slab_input &x)
{
    constexpr float START = 0x1.8p23f;
    const uint32_t input_sums[] = {x.cells.z, x.cells.w};
    const float input_scales[] = {float_of_bits(x.cells.x), float_of_bits(x.cells.y)};
    const int first = static_cast<int>(bits_of_float(START) - slab_traits<KIND>::ZERO * x.cells.z);
    const int second = static_cast<int>(bits_of_float(START) - slab_traits<KIND>::ZERO * x.cells.w);
    UNROLL
    for (uint32_t top = 0; top < 4; top += 2) {
        int4 exact = {first, second, first, second};
        UNROLL
        for (uint32_t i = 0; i < slab_traits<KIND>::OPERANDS; i += 2)
            warp_multiply_bytes(
                exact,
                {w.operands[top][i], w.operands[top + 1][i], w.operands[top][i + 1],
                 w.operands[top + 1][i + 1]},
                {element_of(x.operands[i / 4], i % 4), element_of(x.operands[i / 4], i % 4 + 1)});
        const int results[] = {exact.x, exact.y, exact.z, exact.w};
        UNROLL
        for (uint32_t i = 0; i < 4; i++) {
            const uint32_t row = top + i / 2, token = i % 2;
            float y = fmaf(float_of_bits(static_cast<uint32_t>(results[i])), w.scales[row],
                           -START * w.scales[row]);
            if (SLAB_HAS_OFFSETS(KIND))
                y = fmaf(w.offsets[row], static_cast<float>(static_cast<int>(input_sums[token])),
                         y);
            sums.at[row][token] = fmaf(y, input_scales[token], sums.at[row][token]);
        }
    }
}

/* In shared memory, odd tokens of 128 columns have their halves swapped, so that two neighbours are
 * read from different banks. This is what flips the number of a vector. */
template <uint32_t KIND> DEVICE uint32_t swap_for(uint32_t token)
{
    return slab_traits<KIND>::OPERANDS == 8 ? token % 2 * 4 : 0;
}

/* Where a thread's operands are in a slab of input in shared memory. */
struct operand_places {
    const uint4 *at[2];
};

template <uint32_t KIND> DEVICE operand_places places_in(const uint4 *tokens, uint32_t token)
{
    const uint4 *own = tokens + token * slab_traits<KIND>::OPERANDS;
    const uint32_t t = lane_index() % 4;
    if (slab_traits<KIND>::OPERANDS == 8)
        return {{own + (t ^ swap_for<KIND>(token)), own + ((4 + t) ^ swap_for<KIND>(token))}};
    return {{own + t / 2, nullptr}};
}

/* Reads the operands that lie `offset` bytes past those places. */
template <uint32_t KIND>
DEVICE slab_input load_input(operand_places places, uint32_t offset, uint4 cells)
{
    if (slab_traits<KIND>::OPERANDS == 8)
        return {{*past(places.at[0], offset), *past(places.at[1], offset)}, cells};
    const uint2 words =
        reinterpret_cast<const uint2 *>(past(places.at[0], offset))[lane_index() % 2];
    return {{{words.x, words.y, 0, 0}, {}}, cells};
}

#endif
