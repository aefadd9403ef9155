#include "format/kquant.h"

#include "base/lanes.h"

/* The fields of `width` bits that start at bit `shift` of 16 bytes. */
static inline u8x16 fields(const uint8_t *bytes, size_t shift, int width)
{
    return (u8x16)((u16x8)u8x16_load(bytes) >> (int)shift) & (uint8_t)((1 << width) - 1);
}

/* The next three give the fields of columns j to j + 15 of a block. */
static inline u8x16 single_bits(const uint8_t *bytes, size_t j)
{
    return fields(bytes + j % 32, j / 32, 1);
}

static inline u8x16 bit_pairs(const uint8_t *bytes, size_t j)
{
    return fields(bytes + j / 128 * 32 + j % 32, j % 128 / 32 * 2, 2);
}

/* Low and high nibbles take turns every `span` columns. */
static inline u8x16 nibbles(const uint8_t *bytes, size_t span, size_t j)
{
    return fields(bytes + j / (2 * span) * span + j % span, j / span % 2 * 4, 4);
}

static inline u8x16 codes_at(const uint8_t *block, enum packing from, size_t j)
{
    switch (from) {
    case PACK_Q2_K:
        return bit_pairs(block + 16, j);
    case PACK_Q3_K:
        return bit_pairs(block + 32, j) | single_bits(block, j) << 2;
    case PACK_Q4_K:
        return nibbles(block + 16, 32, j);
    case PACK_Q5_K:
        return nibbles(block + 48, 32, j) | single_bits(block + 16, j) << 4;
    default:
        return nibbles(block, 64, j) | bit_pairs(block + 128, j) << 4;
    }
}

/* Sixteen factors of six bits, centred on 32: their nibbles, and then their pairs of top bits. */
static void read_q3_factors(uint8_t *factors, const uint8_t *bytes, size_t upper)
{
    for (size_t i = 0; i < K_FACTOR_BYTES; i++) {
        const int top = bytes[8 + i % 4] >> (4 * upper + i / 4 * 2) & 3;
        factors[i] = (uint8_t)((bytes[i] >> 4 * upper & 15) + 16 * top - 32);
    }
}

/* Eight bytes hold the first group's factors and mins, of six bits each. Their spare bits top up
 * the nibbles of the second group, which are in four more bytes. */
static void read_q4_factors(uint8_t *factors, const uint8_t *bytes, size_t upper)
{
    for (size_t i = 0; i < K_FACTOR_BYTES; i++) {
        const int nibble = bytes[8 + i % 4] >> i / 4 * 4 & 15;
        factors[i] = (uint8_t)(upper ? nibble | bytes[i] >> 6 << 4 : bytes[i] & 63);
    }
}

void k_group_read(struct k_group *g, const uint8_t *in, enum packing from, size_t index)
{
    const struct packing_info *info = packing_info(from);
    const uint8_t *block = in + index / 2 * info->block_bytes;
    const size_t upper = index % 2;
    UNROLL
    for (size_t j = 0; j < K_GROUP; j += 16)
        u8x16_store(g->codes + j, codes_at(block, from, upper * K_GROUP + j));
    if (from == PACK_Q2_K || from == PACK_Q6_K)
        memcpy(g->factors, block + (from == PACK_Q6_K ? 192 : 0) + upper * K_FACTOR_BYTES,
               K_FACTOR_BYTES);
    else if (from == PACK_Q3_K)
        read_q3_factors(g->factors, block + 96, upper);
    else
        read_q4_factors(g->factors, block + 4, upper);
    g->scale = half_load(block + info->scale_at);
    g->min_scale = info->has_offset ? half_load(block + info->scale_at + sizeof(half)) : 0;
}

void k_group_to_floats(float out[K_GROUP], const struct k_group *g, size_t bits)
{
    for (size_t j = 0; j < K_GROUP; j += 16) {
        const size_t run = j / k_run(bits);
        const float step = half_to_float(g->scale) * (float)k_factor(g->factors, bits, run);
        const float min = half_to_float(g->min_scale) * (float)k_min(g->factors, bits, run);
        for (size_t i = j; i < j + 16; i++)
            out[i] = step * (float)(g->codes[i] - k_zero(bits)) - min;
    }
}

void k_fold_codes(uint8_t *lines, const uint8_t codes[K_GROUP], size_t bits)
{
    UNROLL
    for (size_t width = 4; width; width /= 2) {
        u8x16 line = {0};
        if (!(bits & width))
            continue;
        UNROLL
        for (size_t i = 0; i < K_GROUP / 16; i++) {
            const struct k_field f = k_field(bits, width, i);
            const u8x16 part = fields(codes + 16 * i, (size_t)f.place, (int)width);
            line = f.shift ? line | (u8x16)((u16x8)part << f.shift) : part;
            u8x16_store(lines + 16 * f.line, line);
        }
    }
}
