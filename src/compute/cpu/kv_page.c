#include "compute/cpu/kv_page.h"

#include <math.h>

#include "compute/cpu/kernels.h"

/* NaN becomes `low`. */
static float within(float x, float low, float high)
{
    x = x > low ? x : low;
    return x < high ? x : high;
}

/* Returns the scale. Codes are rounded against the scale as it is stored. */
static half quantise(int8_t *codes, enum trit_kv_type type, const float *x)
{
    float low = 0, high = 0;
    for (size_t i = 0; i < KV_BLOCK; i++) {
        low = x[i] < low ? x[i] : low;
        high = x[i] > high ? x[i] : high;
    }
    const float extreme = high > -low ? high : low;
    const float ideal = type == TRIT_KV_Q8_0 ? fabsf(extreme) / 127 : extreme / -8;
    const half scale = half_from_float(within(ideal, -HALF_MAX, HALF_MAX));
    const float step = half_to_float(scale), inverse = step != 0 ? 1 / step : 0;
    const int bias = type == TRIT_KV_Q8_0 ? 128 : 8;
    const float offset = (float)bias + 0.5f, last = (float)(2 * bias - 1);
    for (size_t i = 0; i < KV_BLOCK; i++)
        codes[i] = (int8_t)((int)within(x[i] * inverse + offset, 0, last) - bias);
    return scale;
}

/* The elements of a block are `step` apart. */
static void store_block(enum trit_kv_type type, uint8_t *elements, size_t first, size_t step,
                        half *scale, const float *x)
{
    int8_t codes[KV_BLOCK];
    *scale = quantise(codes, type, x);
    for (size_t i = 0, e = first; i < KV_BLOCK; i++, e += step) {
        if (type == TRIT_KV_Q8_0) {
            elements[e] = (uint8_t)codes[i];
        } else {
            uint8_t *byte = &elements[nibble_byte(e)];
            const unsigned shift = nibble_shift(e), code = (uint8_t)codes[i] & 15U;
            *byte = (uint8_t)((*byte & ~(15U << shift)) | code << shift);
        }
    }
}

void kv_store_key(const struct kernels *k, enum trit_kv_type type, uint8_t *keys, size_t position,
                  const float *x, size_t dim)
{
    if (type == TRIT_KV_F16) {
        half column[MAX_HEAD_DIM];
        k->to_half(column, x, dim);
        for (size_t j = 0; j < dim; j++)
            ((half *)keys)[key_element(dim, position, j)] = column[j];
        return;
    }
    for (size_t j = 0; j < dim; j += KV_BLOCK)
        store_block(type, keys, key_element(dim, position, j), STRIP,
                    (half *)(keys + kv_scales_offset(type, dim, j)) + position, x + j);
}

void kv_store_value(const struct kernels *k, enum trit_kv_type type, uint8_t *values,
                    size_t position, const float *x, size_t dim)
{
    for (size_t j = 0; j < dim; j += value_strip_width(dim, j)) {
        const size_t first = value_element(dim, position, j);
        if (type == TRIT_KV_F16)
            k->to_half((half *)values + first, x + j, value_strip_width(dim, j));
        else
            store_block(type, values, first, 1,
                        (half *)(values + kv_scales_offset(type, dim, j)) + position, x + j);
    }
}
