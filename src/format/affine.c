#include "format/affine.h"

#include "base/half.h"
#include "format/codec.h"

enum { BLOCK = 32 };

static unsigned code_at(const struct affine *a, size_t index)
{
    const size_t bit = index * a->bits, last = bit + a->bits - 1;
    const unsigned pair = a->codes[bit / 8] | (unsigned)a->codes[last / 8] << 8;
    return pair >> bit % 8 & ((1U << a->bits) - 1);
}

static float group_value(const struct affine *a, const uint8_t *values, size_t index)
{
    float value;
    codec_to_floats(&value, values + packing_row_bytes(a->scale_type, index / a->group),
                    a->scale_type, 1);
    return value;
}

static void to_q4_1(uint8_t *block, const struct affine *a, size_t first)
{
    half_store(block, half_from_float(group_value(a, a->scales, first)));
    half_store(block + 2, half_from_float(group_value(a, a->biases, first)));
    for (size_t j = 0; j < BLOCK / 2; j++)
        block[4 + j] = (uint8_t)(code_at(a, first + j) | code_at(a, first + BLOCK / 2 + j) << 4);
}

static void to_q8_0(uint8_t *block, const struct affine *a, size_t first)
{
    const float scale = group_value(a, a->scales, first), bias = group_value(a, a->biases, first);
    float weights[BLOCK];
    for (size_t j = 0; j < BLOCK; j++)
        weights[j] = scale * (float)code_at(a, first + j) + bias;
    codec_to_q8(block, (const uint8_t *)weights, PACK_F32, BLOCK);
}

void affine_convert(uint8_t *out, const struct affine *from, size_t count)
{
    const enum packing to = affine_packing(from->bits);
    for (size_t first = 0; first < count; first += BLOCK)
        (to == PACK_Q4_1 ? to_q4_1 : to_q8_0)(out + packing_row_bytes(to, first), from, first);
}
