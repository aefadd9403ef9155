/* The second half of preparing the input of products: from floats to a prepared form. Two kernels
 * end with it, and give the same bits. Thread i of a block holds columns 4i to 4i + 3 of its run.
 *
 * A form is laid out as [slab][token], with the tokens padded to its pitch. Within one token's
 * part of a slab, the values stand in the order in which a warp's threads load them (slab.h). The
 * cells of two tokens are a vector: their scales, and then their sums. */
#ifndef TRIT_COMPUTE_CUDA_PREPARE_H
#define TRIT_COMPUTE_CUDA_PREPARE_H

#include "compute/gpu/cuda/kernels/common.h"

/* The normalised Walsh-Hadamard transform of each block of the run. Every thread must call it.
 * Blocks of more than 128 need `room`, which is shared, holds a float4 for each thread, and must
 * not be written again before another sync_block. */
DEVICE float4 hadamard(float4 x, uint32_t block, float4 *room)
{
    if (block < 2)
        return x;
    x = x * four_of(reciprocal_root(static_cast<float>(block)));
    x = {x.x + x.y, x.x - x.y, x.z + x.w, x.z - x.w};
    if (block > 2)
        x = {x.x + x.z, x.y + x.w, x.x - x.z, x.y - x.w};
    UNROLL
    for (uint32_t mask = 1; mask < WARP; mask *= 2)
        if (4 * mask < block) {
            const float4 other = {warp_exchange(x.x, mask), warp_exchange(x.y, mask),
                                  warp_exchange(x.z, mask), warp_exchange(x.w, mask)};
            x = multiply_add(x, four_of(threadIdx.x & mask ? -1.0f : 1.0f), other);
        }
    const uint32_t warps = block / (4 * WARP);
    if (warps < 2)
        return x;

    /* The stages between warps are one product with a row of the Hadamard matrix. */
    room[threadIdx.x] = x;
    sync_block();
    const float4 *column = room + (warp_index() & ~(warps - 1)) * WARP + lane_index();
    x = four_of(0);
    ROLLED
    for (uint32_t first = 0; first < warps; first += 8) {
        UNROLL
        for (uint32_t i = first; i < first + 8; i++)
            x = multiply_add(i < warps ? column[i * WARP] : four_of(0),
                             four_of(count_ones(i & warp_index()) % 2 ? -1.0f : 1.0f), x);
    }
    return x;
}

/* Where a column of a slab stands among its bytes. */
DEVICE uint32_t byte_place(uint32_t spread, uint32_t column)
{
    if (spread == 1)
        return column / 4 % 4 * 8 + column / 16 * 4 + column % 4;
    if (spread == 4)
        return column / 16 * 16 + column % 4 * 4 + column / 4 % 4;
    return column / 4 % 2 * 64 + column / 32 * 16 + column % 4 * 4 + column / 8 % 4;
}

/* LANES threads share a slab. */
template <uint32_t LANES>
DEVICE void store_bytes(const prepared &form, uint32_t row, uint32_t column, float4 x)
{
    /* Compared as integers, a NaN is the largest, so a broken input cannot pass for zeros. */
    const float values[] = {x.x, x.y, x.z, x.w};
    uint32_t top = 0;
    UNROLL
    for (uint32_t i = 0; i < 4; i++)
        top = most(top, bits_of_float(values[i]) & 0x7fffffff);
    /* A block of 32 takes the CPU's scale, which also bounds the sums of pairs, and so its codes.
     */
    if (4 * LANES == 32)
        top = most(top, most(bits_of_float(x.x + x.y) & 0x7fffffff,
                             bits_of_float(x.z + x.w) & 0x7fffffff));
    UNROLL
    for (uint32_t mask = 1; mask < LANES; mask *= 2)
        top = most(top, warp_exchange(top, mask));
    const float scale = float_of_bits(top) * (1.0f / 127),
                inverse = scale > 1e-37f ? reciprocal(scale) : 0;

    const uint32_t slab = column / (4 * LANES), place = slab * form.pitch + row;
    int8_t *bytes = pointer<int8_t>(form.values) + static_cast<size_t>(place) * (4 * LANES);
    int32_t sum = 0;
    UNROLL
    for (uint32_t i = 0; i < 4; i++) {
        /* The addend leaves the nearest integer in the low bits. */
        const int8_t code = static_cast<int8_t>(bits_of_float(values[i] * inverse + 0x1.8p23f));
        sum += code;
        if (slab < form.slabs)
            bytes[byte_place(form.spread, column % (4 * LANES) + i)] = code;
    }
    sum = warp_sum<LANES>(sum);
    if (slab < form.slabs && threadIdx.x % LANES == 0) {
        uint32_t *cell = pointer<uint32_t>(form.cells) + place / 2 * 4 + place % 2;
        cell[0] = bits_of_float(scale);
        cell[2] = static_cast<uint32_t>(sum);
    }
}

/* The signs of the form's rotation for a thread's columns, in a row of `width`. They may be loaded
 * before wait_for_earlier_kernels. */
DEVICE float4 load_signs(const prepared &form, uint32_t column, uint32_t width)
{
    return form.block ? load_four(pointer<const float>(form.signs), column, width) : four_of(1);
}

/* `x` is four values of a row from `column` on, with zeros past the row's end, times their signs.
 * Every thread must call it. `room` is hadamard's. */
DEVICE void store_prepared(const prepared &form, uint32_t row, uint32_t column, float4 x,
                           float4 *room)
{
    x = hadamard(x, form.block, room);
    if (form.spread == 1)
        store_bytes<8>(form, row, column, x);
    else if (form.spread)
        store_bytes<WARP>(form, row, column, x);
    else if (column / 32 < form.slabs)
        pointer<float4>(form.values)[(column / 32 * form.pitch + row) * 8 + column / 4 % 8] = x;
}

#endif
