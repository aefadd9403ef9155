#include "format/encode.h"

#include <math.h>

#include "base/half.h"
#include "base/lanes.h"
#include "format/codec.h"

enum { RUN = 32, PIECE = 256 }; /* the smallest block of integers, and the largest */

/* A piece of a row as integers, with a scale for each run. */
struct levels {
    int8_t values[PIECE];
    half scales[PIECE / RUN];
};

bool encode_supports(enum packing to)
{
    return packing_is_float(to) || packing_is_low_bit(to) || to == PACK_Q8_0;
}

/* Reading integers */

static void read_run(int8_t *out, const uint8_t *codes, enum packing from)
{
    if (from == PACK_Q8_0) {
        memcpy(out, codes, RUN);
    } else if (from == PACK_Q4_0) {
        for (size_t j = 0; j < RUN; j++)
            out[j] = (int8_t)((codes[j % 16] >> (j / 16 * 4) & 15) - 8);
    } else if (from == PACK_Q5_0) {
        for (size_t j = 0; j < RUN; j++)
            out[j] = (int8_t)(codec_five_bit_code(codes, j) - 16);
    } else if (from == PACK_Q1_0) {
        for (size_t j = 0; j < RUN; j++)
            out[j] = (int8_t)((codes[j / 8] >> j % 8 & 1) * 2 - 1);
    } else {
        for (size_t j = 0; j < RUN; j += 4) {
            uint32_t b = codes[j / 4], four = (b | b << 6 | b << 12 | b << 18) & 0x03030303;
            four = (four + 0x7f7f7f7f) ^ 0x80808080; /* each byte less one */
            memcpy(out + j, &four, sizeof four);
        }
    }
}

/* False if the packing is not integers times a scale. */
static bool read_levels(struct levels *out, const uint8_t *in, enum packing from, size_t count)
{
    const struct packing_info *info = packing_info(from);
    if (packing_is_float(from) || packing_is_k(from) || info->has_offset)
        return false;
    size_t runs = info->block_values / RUN, run_bytes = (info->block_bytes - 2) / runs;
    for (size_t i = 0; i < count / RUN; in += info->block_bytes) {
        for (size_t j = 0; j < runs; j++, i++) {
            out->scales[i] = half_load(in);
            read_run(out->values + i * RUN, in + 2 + j * run_bytes, from);
        }
    }
    return true;
}

static bool within(const int8_t *values, size_t count, int least, int most)
{
    u8x16 outside = {0};
    for (size_t j = 0; j < count; j += 16)
        outside |= (u8x16)(u8x16_load(values + j) - (uint8_t)least > (uint8_t)(most - least));
    uint64_t halves[2];
    u8x16_store(halves, outside);
    return !(halves[0] | halves[1]);
}

static bool run_is_zero(const int8_t *values, half scale)
{
    return !(scale & 0x7fff) || within(values, RUN, 0, 0);
}

/* Finds one scale for the runs of a block. A run of zeros can take any. */
static bool join_runs(half *scale, int8_t *values, const half *scales, size_t runs)
{
    *scale = scales[0];
    for (size_t i = 1; i < runs; i++)
        if (scales[i] != *scale && !run_is_zero(values + i * RUN, scales[i]))
            *scale = scales[i];
    for (size_t i = 0; i < runs; i++) {
        if (scales[i] == *scale)
            continue;
        if (!run_is_zero(values + i * RUN, scales[i]))
            return false;
        memset(values + i * RUN, 0, RUN);
    }
    return true;
}

static bool has_codes_for(enum packing to, const int8_t *values, size_t count)
{
    if (to == PACK_Q8_0)
        return true;
    if (to == PACK_Q1_0)
        return within(values, count, -1, 1) && !memchr(values, 0, count);
    return within(values, count, -1, to == PACK_PTQ1_0 || to == PACK_TQ1_0 ? 1 : 2);
}

/* Writing integers */

/* Consecutive values go to consecutive bytes, each of which is a fraction in base 3. */
static inline void put_trits(uint8_t *restrict out, const int8_t *restrict values, size_t bytes,
                             size_t digits)
{
    for (size_t i = 0; i < bytes; i++) {
        uint16_t number = 0;
        UNROLL
        for (size_t p = 0; p < 5; p++)
            number = (uint16_t)(3 * number + (p < digits ? values[p * bytes + i] + 1 : 0));
        out[i] = (uint8_t)((uint16_t)(number * 256 + 242) / 243);
    }
}

static inline uint8_t four_codes(const int8_t *values, size_t stride)
{
    return (uint8_t)(0x55 + values[0] + 4 * values[stride] + 16 * values[2 * stride] +
                     64 * values[3 * stride]);
}

static void put_block(uint8_t *restrict out, enum packing to, half scale,
                      const int8_t *restrict values)
{
    const struct packing_info *info = packing_info(to);
    half_store(out + info->scale_at, scale);
    switch (to) {
    case PACK_Q8_0:
        memcpy(out + 2, values, RUN);
        break;
    case PACK_Q1_0:
        memset(out + 2, 0, 16);
        for (size_t j = 0; j < 128; j++)
            out[2 + j / 8] |= (uint8_t)((values[j] > 0) << j % 8);
        break;
    case PACK_PTQ1_0:
        put_trits(out, values, 16, 5);
        put_trits(out + 16, values + 80, 8, 5);
        put_trits(out + 24, values + 120, 2, 4);
        break;
    case PACK_TQ1_0:
        put_trits(out, values, 32, 5);
        put_trits(out + 32, values + 160, 16, 5);
        put_trits(out + 48, values + 240, 4, 4);
        break;
    case PACK_TQ2_0:
        for (size_t i = 0; i < 64; i++)
            out[i] = four_codes(values + i / 32 * 128 + i % 32, 32);
        break;
    default:
        for (size_t i = 0; i < info->block_values / 4; i++)
            out[2 + i] = four_codes(values + 4 * i, 1);
    }
}

/* From floats */

static half saturated_half(float x)
{
    return half_from_float(isfinite(x) ? fmaxf(-HALF_MAX, fminf(x, HALF_MAX)) : x);
}

/* Rounds to nearest, ties to even. */
static uint16_t bfloat_from_float(float x)
{
    uint32_t bits = float_bits(x);
    return (uint16_t)((isnan(x) ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static bool put_floats(uint8_t *out, enum packing to, const float *x, size_t count)
{
    if (to == PACK_F32) {
        memcpy(out, x, count * sizeof *x);
        return true;
    }
    bool exact = true;
    for (size_t i = 0; i < count; i++) {
        uint16_t bits = to == PACK_F16 ? saturated_half(x[i]) : bfloat_from_float(x[i]);
        exact &= x[i] == (to == PACK_F16 ? half_to_float(bits) : bfloat_to_float(bits));
        half_store(out + 2 * i, bits);
    }
    return exact;
}

static bool put_q8(uint8_t *out, const float *x)
{
    float back[RUN];
    codec_to_q8(out, (const uint8_t *)x, PACK_F32, RUN);
    codec_to_floats(back, out, PACK_Q8_0, RUN);
    bool exact = true;
    for (size_t j = 0; j < RUN; j++)
        exact &= back[j] == x[j];
    return exact;
}

/* Keeps the signs of the values above 0.7 of the mean magnitude, or of all for one bit, and scales
 * them by their own mean. Values that are already of that form come through unchanged. */
static bool put_signs(uint8_t *out, enum packing to, const float *x, size_t count)
{
    double total = 0, kept_total = 0, kept = 0;
    for (size_t j = 0; j < count; j++)
        total += fabsf(x[j]);
    double threshold = to == PACK_Q1_0 ? -1 : 0.7 * total / (double)count;
    int8_t values[PIECE] = {0};
    for (size_t j = 0; j < count; j++) {
        bool keep = fabsf(x[j]) > threshold;
        values[j] = (int8_t)(!keep ? 0 : x[j] > 0 ? 1 : -1);
        kept_total += keep ? fabsf(x[j]) : 0;
        kept += keep;
    }
    half scale = saturated_half((float)(kept_total / fmax(kept, 1)));
    put_block(out, to, scale, values);
    bool exact = true;
    for (size_t j = 0; j < count; j++)
        exact &= x[j] == half_to_float(scale) * (float)values[j];
    return exact;
}

/* `count` is at most PIECE. */
static bool encode_piece(uint8_t *out, enum packing to, const uint8_t *in, enum packing from,
                         size_t count)
{
    float x[PIECE];
    if (packing_is_float(to)) {
        codec_to_floats(x, in, from, count);
        return put_floats(out, to, x, count);
    }
    struct levels levels = {0};
    const struct packing_info *info = packing_info(to);
    bool integers = read_levels(&levels, in, from, count), decoded = false, exact = true;
    for (size_t i = 0, n = info->block_values; i < count; i += n, out += info->block_bytes) {
        half scale;
        if (integers && join_runs(&scale, levels.values + i, levels.scales + i / RUN, n / RUN) &&
            has_codes_for(to, levels.values + i, n)) {
            put_block(out, to, scale, levels.values + i);
            continue;
        }
        if (!decoded)
            codec_to_floats(x, in, from, count);
        decoded = true;
        exact &= to == PACK_Q8_0 ? put_q8(out, x + i) : put_signs(out, to, x + i, n);
    }
    return exact;
}

bool encode_values(uint8_t *out, enum packing to, const uint8_t *in, enum packing from,
                   size_t count)
{
    if (to == from || (to == PACK_Q2_0_LEGACY && from == PACK_PQ2_0)) {
        memcpy(out, in, packing_row_bytes(from, count));
        return true;
    }
    size_t in_bytes = packing_row_bytes(from, PIECE), out_bytes = packing_row_bytes(to, PIECE);
    bool exact = true;
    for (size_t i = 0; i * PIECE < count; i++)
        exact &= encode_piece(out + i * out_bytes, to, in + i * in_bytes, from,
                              min_size(PIECE, count - i * PIECE));
    return exact;
}
