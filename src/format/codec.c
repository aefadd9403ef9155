#include "format/codec.h"

#include <assert.h>
#include <math.h>

#include "base/half.h"
#include "base/lanes.h"
#include "format/kquant.h"

enum { GROUP = 128, PQ2_BYTES = 34, FOUR_ZEROS = 0x55 };

/* Joins neighbouring bytes of a and b, each `bits` wide, into one. */
static inline u8x16 join_pairs(u8x16 a, u8x16 b, int bits)
{
    u16x8 x = (u16x8)a | (u16x8)a >> (8 - bits), y = (u16x8)b | (u16x8)b >> (8 - bits);
    return SHUFFLE(u8x16, x, y, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
}

/* One PQ2_0 block from 128 codes of a byte each. */
static void put_pq2(uint8_t *out, half scale, const uint8_t *codes)
{
    half_store(out, scale);
    for (size_t i = 0; i < 2; i++, codes += 64) {
        u8x16 low = join_pairs(u8x16_load(codes), u8x16_load(codes + 16), 2);
        u8x16 high = join_pairs(u8x16_load(codes + 32), u8x16_load(codes + 48), 2);
        u8x16_store(out + 2 + 16 * i, join_pairs(low, high, 4));
    }
}

/* A byte is a fraction in base 3. Digit p of byte i, of up to 16, goes to codes[p * stride + i]. */
static inline void split_trits(uint8_t *codes, size_t stride, const uint8_t *in, size_t bytes,
                               size_t digits)
{
    u8x16 x = {0};
    memcpy(&x, in, bytes);
    UNROLL
    for (size_t p = 0; p < digits; p++, x = x + x + x) {
        u8x16 digit = -((u8x16)(x > 85) + (u8x16)(x > 170));
        memcpy(codes + p * stride, &digit, bytes);
    }
}

static void from_ptq1(uint8_t *out, const uint8_t *in)
{
    uint8_t codes[GROUP];
    split_trits(codes, 16, in, 16, 5);
    split_trits(codes + 80, 8, in + 16, 8, 5);
    split_trits(codes + 120, 2, in + 24, 2, 4);
    put_pq2(out, half_load(in + 26), codes);
}

static void from_tq1(uint8_t *out, const uint8_t *in)
{
    uint8_t codes[2 * GROUP];
    split_trits(codes, 32, in, 16, 5);
    split_trits(codes + 16, 32, in + 16, 16, 5);
    split_trits(codes + 160, 16, in + 32, 16, 5);
    split_trits(codes + 240, 4, in + 48, 4, 4);
    put_pq2(out, half_load(in + 52), codes);
    put_pq2(out + PQ2_BYTES, half_load(in + 52), codes + GROUP);
}

static void from_tq2(uint8_t *out, const uint8_t *in)
{
    for (size_t g = 0; g < 2; g++) {
        uint8_t codes[GROUP];
        for (size_t j = 0; j < GROUP; j += 16)
            u8x16_store(codes + j, u8x16_load(in + 32 * g + j % 32) >> (int)(j / 32 * 2) & 3);
        put_pq2(out + g * PQ2_BYTES, half_load(in + 64), codes);
    }
}

/* A quantiser may give a Q2_0 block of zeros any scale, or a scale of zero any codes. */
static bool q2_is_zero(const uint8_t *block)
{
    bool zeros = true;
    for (size_t i = 0; i < 16; i++)
        zeros &= block[2 + i] == FOUR_ZEROS;
    return zeros || !(half_load(block) & 0x7fff);
}

static bool from_q2_pair(uint8_t *out, const uint8_t *in)
{
    const uint8_t *second = in + 18;
    memcpy(out, in, 18);
    memcpy(out + 18, second + 2, 16);
    if (half_load(in) == half_load(second))
        return true;
    if (q2_is_zero(second)) {
        memset(out + 18, FOUR_ZEROS, 16);
        return true;
    }
    half_store(out, half_load(second));
    memset(out + 2, FOUR_ZEROS, 16);
    return q2_is_zero(in);
}

bool codec_to_pq2(uint8_t *out, const uint8_t *in, enum packing from, size_t count)
{
    size_t step = max_size(packing_info(from)->block_values, GROUP);
    size_t in_bytes = packing_row_bytes(from, step), out_bytes = step / GROUP * PQ2_BYTES;
    for (size_t i = 0; i < count; i += step, in += in_bytes, out += out_bytes) {
        if (from == PACK_PTQ1_0)
            from_ptq1(out, in);
        else if (from == PACK_TQ1_0)
            from_tq1(out, in);
        else if (from == PACK_TQ2_0)
            from_tq2(out, in);
        else if (!from_q2_pair(out, in))
            return false;
    }
    return true;
}

static int two_bit_code(const uint8_t *codes, size_t j)
{
    return codes[j / 4] >> (j % 4 * 2) & 3;
}

void codec_q2_to_q4(uint8_t *out, const uint8_t *in, size_t count)
{
    for (size_t i = 0; i < count / 32; i++, out += 18) {
        const uint8_t *block = in + i / 2 * 18, *codes = block + 2 + i % 2 * 8;
        half_store(out, half_load(block));
        for (size_t j = 0; j < 16; j++)
            out[2 + j] =
                (uint8_t)(0x77 + two_bit_code(codes, j) + 16 * two_bit_code(codes, j + 16));
    }
}

void codec_tops_by_quad(uint8_t out[4], const uint8_t tops[4])
{
    uint32_t word = 0;
    /* The product copies a nibble's bit i to the start of byte i. */
    for (size_t q = 0; q < 8; q++)
        word |= ((tops[q / 2] >> q % 2 * 4 & 15U) * 0x204081 & 0x01010101) << q;
    memcpy(out, &word, sizeof word);
}

void codec_add_q5_offsets(uint8_t *out, const uint8_t *in, size_t count)
{
    for (size_t i = 0; i < count; i += 32, in += 22, out += 24) {
        half_store(out, half_load(in));
        half_store(out + 2, half_from_float(-16 * half_to_float(half_load(in))));
        memcpy(out + 4, in + 2, 20);
    }
}

static inline float float_at(const uint8_t *in, enum packing type, size_t i)
{
    if (type == PACK_F16)
        return half_to_float(half_load(in + 2 * i));
    if (type == PACK_BF16)
        return bfloat_to_float(half_load(in + 2 * i));
    float x;
    memcpy(&x, in + 4 * i, sizeof x);
    return x;
}

bool codec_from_mlx(uint8_t *out, enum packing to, const uint8_t *words, const uint8_t *scales,
                    const uint8_t *biases, enum packing scale_type, size_t count)
{
    size_t code_bytes = to == PACK_Q1_0 ? 16 : 32;
    float steps = to == PACK_Q1_0 ? 2 : 1;
    for (size_t g = 0; g < count / GROUP; g++, out += 2 + code_bytes) {
        float d = -float_at(biases, scale_type, g);
        half h = half_from_float(d);
        /* Halving a subnormal scale may have rounded it, by the last place of a half. */
        if (!(fabsf(float_at(scales, scale_type, g) - steps * d) <= 0x1p-24f &&
              fabsf(half_to_float(h) - d) <= 0x1p-24f))
            return false;
        half_store(out, h);
        memcpy(out + 2, words + g * code_bytes, code_bytes);
    }
    return true;
}

void codec_to_q8(uint8_t *out, const uint8_t *in, enum packing from, size_t count)
{
    assert(packing_is_float(from));
    for (size_t i = 0; i < count; i += 32, out += 34) {
        float x[32], top = 0;
        codec_to_floats(x, in + packing_row_bytes(from, i), from, 32);
        for (size_t j = 0; j < 32; j++)
            top = fabsf(x[j]) > top ? fabsf(x[j]) : top;
        /* Round against the scale as it is stored, which must not fall short. */
        half scale = half_from_float(top / 127);
        scale += half_to_float(scale) * 127.4f < top;
        float inverse = scale ? 1 / half_to_float(scale) : 0;
        half_store(out, scale);
        for (size_t j = 0; j < 32; j++)
            out[2 + j] = (uint8_t)lrintf(x[j] * inverse);
    }
}

/* An exponent is all ones only if adding one to it carries into the sign. `exponents` selects those
 * of the numbers in a 64-bit word. */
static uint64_t carries(uint64_t word, uint64_t exponents)
{
    const uint64_t ones = exponents & ~(exponents << 1), signs = exponents << 1 & ~exponents;
    return ((word & exponents) + ones) & signs;
}

static bool floats_are_finite(const uint8_t *in, size_t bytes, uint64_t exponents)
{
    uint64_t word, last = 0, found = 0;
    size_t at = 0;
    for (; at + sizeof word <= bytes; at += sizeof word) {
        memcpy(&word, in + at, sizeof word);
        found |= carries(word, exponents);
    }
    memcpy(&last, in + at, bytes - at);
    return !(found | carries(last, exponents));
}

bool codec_is_finite(const uint8_t *in, enum packing packing, size_t count)
{
    const struct packing_info *info = packing_info(packing);
    const size_t bytes = packing_row_bytes(packing, count), step = info->block_bytes;
    if (packing_is_float(packing))
        return floats_are_finite(in, bytes,
                                 packing == PACK_F32   ? 0x7f8000007f800000
                                 : packing == PACK_F16 ? 0x7c007c007c007c00
                                                       : 0x7f807f807f807f80);
    if (packing == PACK_U32)
        return true;
    uint64_t found = 0;
    for (size_t at = info->scale_at; at < bytes; at += step)
        found |= carries(half_load(in + at), 0x7c00);
    for (size_t at = info->scale_at + sizeof(half); info->has_offset && at < bytes; at += step)
        found |= carries(half_load(in + at), 0x7c00);
    return !found;
}

static float block_value(const uint8_t *block, enum packing from, size_t j)
{
    float d = half_to_float(half_load(block));
    int shift = j < 16 ? 0 : 4;
    switch (from) {
    case PACK_Q1_0:
        return block[2 + j / 8] >> j % 8 & 1 ? d : -d;
    case PACK_PQ2_0:
        return d * (float)(two_bit_code(block + 2, j) - 1);
    case PACK_Q4_0:
        return d * (float)((block[2 + j % 16] >> shift & 15) - 8);
    case PACK_Q4_1:
        return d * (float)(block[4 + j % 16] >> shift & 15) + half_to_float(half_load(block + 2));
    case PACK_Q5_0:
        return d * (float)(codec_five_bit_code(block + 2, j) - 16);
    case PACK_Q5_1:
        return d * (float)codec_five_bit_code(block + 4, j) + half_to_float(half_load(block + 2));
    default:
        return d * (float)(int8_t)block[2 + j];
    }
}

void codec_to_floats(float *out, const uint8_t *in, enum packing from, size_t count)
{
    const struct packing_info *info = packing_info(from);
    if (packing_is_float(from)) {
        for (size_t i = 0; i < count; i++)
            out[i] = float_at(in, from, i);
        return;
    }
    if (packing_is_k(from)) {
        for (size_t i = 0; i < count; i += K_GROUP) {
            struct k_group group;
            k_group_read(&group, in, from, i / K_GROUP);
            k_group_to_floats(out + i, &group, k_bits(from));
        }
        return;
    }
    for (size_t i = 0; i < count; i += info->block_values, in += info->block_bytes)
        for (size_t j = 0; j < info->block_values; j++)
            out[i + j] = block_value(in, from, j);
}
