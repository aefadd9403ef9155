#include "compute/cpu/layout.h"

#include "base/lanes.h"
#include "format/codec.h"

struct slabs layout_measure(enum matrix_layout layout, size_t rows, size_t width)
{
    struct layout_info info = layout_info(layout);
    size_t per_tile = ceil_div(width, info.slab_columns);
    size_t per_bank = ceil_div(ceil_div(rows, info.tile_rows) * per_tile, BANKS);
    /* Banks start in different sets of the first-level cache. */
    return (struct slabs){NULL, round_up(per_bank * info.slab_bytes, 4096) + 4096 / BANKS,
                          per_tile};
}

/* Each round of interleaving rotates the eight bits of (vector, byte) by one place. */
static inline void transpose16(u8x16 v[16])
{
    UNROLL
    for (int round = 0; round < 4; round++) {
        u8x16 t[16];
        UNROLL
        for (size_t i = 0; i < 8; i++) {
            t[2 * i] = SHUFFLE(u8x16, v[i], v[i + 8], 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6,
                               22, 7, 23);
            t[2 * i + 1] = SHUFFLE(u8x16, v[i], v[i + 8], 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13,
                                   29, 14, 30, 15, 31);
        }
        UNROLL
        for (size_t i = 0; i < 16; i++)
            v[i] = t[i];
    }
}

/* Sixteen bytes of each row of a tile become sixteen lines. */
static void interleave(uint8_t (*lines)[TILE], const uint8_t *bytes, size_t row_bytes)
{
    for (size_t lane = 0; lane < TILE; lane += 16) {
        u8x16 v[16];
        UNROLL
        for (size_t i = 0; i < 16; i++)
            v[i] = u8x16_load(bytes + (plane_row(i) + lane / 4) * row_bytes);
        transpose16(v);
        UNROLL
        for (size_t i = 0; i < 16; i++)
            u8x16_store(&lines[i][lane], v[i]);
    }
}

static void gather_halves(half *out, const uint8_t *first, size_t row_bytes)
{
    for (size_t r = 0; r < TILE; r++)
        out[r] = half_load(first + r * row_bytes);
}

static void pack_bits1(struct slab_bits1 *slab, const uint8_t *blocks, size_t row_bytes)
{
    gather_halves(slab->scales, blocks, row_bytes);
    interleave(slab->codes, blocks + 2, row_bytes);
}

/* Swaps the bits under `mask` with those `distance` places above them. */
static inline u16x8 swap_bits(u16x8 x, uint16_t mask, int distance)
{
    u16x8 differ = (x ^ x >> distance) & mask;
    return x ^ differ ^ differ << distance;
}

static void pack_bits2(struct slab_bits2 *slab, const uint8_t *blocks, size_t row_bytes)
{
    gather_halves(slab->scales, blocks, row_bytes);
    interleave(slab->codes, blocks + 2, row_bytes);
    interleave(slab->codes + 16, blocks + 18, row_bytes);
    uint8_t *codes = (uint8_t *)slab->codes;
    for (size_t i = 0; i < sizeof slab->codes; i += 16) {
        u16x8 pairs = (u16x8)u8x16_load(codes + i);
        u8x16_store(codes + i, (u8x16)swap_bits(swap_bits(pairs, 0x2222, 1), 0x0c0c, 2));
    }
}

/* From a byte of slab_bits2 without a code 3, to plane 0 (low) and a step number (high). */
static void trit_spellings(uint8_t spelling[256])
{
    memset(spelling, 0, 256);
    for (unsigned step = 0; step < 8; step++)
        for (unsigned p0 = 0; p0 < 16; p0++) {
            unsigned p1 = (p0 + TRIT_STEPS[step]) % 16;
            spelling[(p0 ^ p1) | (p0 & p1) << 4] = (uint8_t)(p0 | step << 4);
        }
}

static void pack_trits(struct slab_trits *slab, const uint8_t *blocks, size_t row_bytes,
                       const uint8_t spelling[256])
{
    struct slab_bits2 wide;
    pack_bits2(&wide, blocks, row_bytes);
    memcpy(slab->scales, wide.scales, sizeof wide.scales);
    for (size_t q = 0; q < QUADS; q++) {
        UNROLL
        for (size_t lane = 0; lane < TILE; lane++)
            wide.codes[q][lane] = spelling[wide.codes[q][lane]];
    }
    for (size_t o = 0; o < QUADS / 8; o++)
        for (size_t lane = 0; lane < TILE; lane += 16) {
            u8x16 steps[4];
            for (size_t i = 0; i < 4; i++) {
                u8x16 even = u8x16_load(&wide.codes[8 * o + 2 * i][lane]);
                u8x16 odd = u8x16_load(&wide.codes[8 * o + 2 * i + 1][lane]);
                u8x16_store(&slab->octets[o].planes[i][lane], (even & 15) | odd << 4);
                steps[i] = even >> 4 | (odd & 0x70);
            }
            for (int j = 0; j < 3; j++) {
                u8x16 spare = (u8x16)((u16x8)steps[3] << (3 - j)) & 0x88;
                u8x16_store(&slab->octets[o].steps[j][lane], steps[j] | spare);
            }
        }
}

static void gather_quads(uint8_t (*lines)[TILE][4], size_t n_lines, const uint8_t *codes,
                         size_t row_bytes, uint32_t flip)
{
    for (size_t r = 0; r < TILE; r++)
        for (size_t i = 0; i < n_lines; i++) {
            uint32_t quad;
            memcpy(&quad, codes + r * row_bytes + 4 * i, sizeof quad);
            quad ^= flip;
            memcpy(lines[i][r], &quad, sizeof quad);
        }
}

static void pack_q8(struct slab_q8 *slab, const uint8_t *blocks, size_t row_bytes)
{
    gather_halves(slab->scales, blocks, row_bytes);
    gather_quads(slab->codes, BLOCK / 4, blocks + 2, row_bytes, 0x80808080);
}

static void pack_q4(struct slab_q4 *slab, const uint8_t *blocks, size_t codes_at, size_t row_bytes)
{
    gather_halves(slab->scales, blocks, row_bytes);
    gather_quads(slab->codes, BLOCK / 8, blocks + codes_at, row_bytes, 0);
}

static void pack_q4m(struct slab_q4m *slab, const uint8_t *blocks, size_t codes_at,
                     size_t row_bytes)
{
    pack_q4(&slab->q4, blocks, codes_at, row_bytes);
    gather_halves(slab->offsets, blocks + 2, row_bytes);
}

static void pack_q5m(struct slab_q5m *slab, const uint8_t *blocks, size_t row_bytes)
{
    pack_q4m(&slab->q4m, blocks, 8, row_bytes);
    for (size_t r = 0; r < TILE; r++)
        codec_tops_by_quad(slab->tops[r], blocks + r * row_bytes + 4);
}

static void pack_k_factors(struct slab_k *slab, size_t bits, size_t row, const uint8_t *factors)
{
    if (k_run(bits) == 16) {
        memcpy(slab->factors[row], factors, 4);
        memcpy((uint8_t *)slab_more_factors(slab, bits) + 4 * row, factors + 4, 4);
        return;
    }
    unsigned nibbles = 0;
    for (size_t run = 0; run < 4; run++) {
        const unsigned min = factors[4 + run];
        slab->factors[row][run] = (uint8_t)(factors[run] | min >> 4 << 6);
        nibbles |= (min & 15) << 4 * run;
    }
    ((uint16_t *)slab_more_factors(slab, bits))[row] = (uint16_t)nibbles;
}

static void pack_k(struct slab_k *slab, enum matrix_layout layout, const uint8_t *rows,
                   size_t row_bytes, size_t index)
{
    const size_t bits = layout_k_bits(layout);
    uint8_t folded[TILE][GROUP];
    for (size_t r = 0; r < TILE; r++) {
        struct k_group group;
        k_group_read(&group, rows + r * row_bytes, layout_k_packing(layout), index);
        k_fold_codes(folded[r], group.codes, bits);
        pack_k_factors(slab, bits, r, group.factors);
        slab->scales[r] = index % 2 ? group.min_scale : group.scale;
    }
    gather_quads(slab->codes, 4 * bits, (uint8_t *)folded, sizeof *folded, 0);
}

static inline void pack_floats(uint8_t *slab, const uint8_t *values, size_t row_bytes,
                               size_t columns, size_t size)
{
    for (size_t j = 0; j < columns; j++)
        for (size_t r = 0; r < FLOAT_TILE; r++, slab += size)
            memcpy(slab, values + r * row_bytes + j * size, size);
    memset(slab, 0, (BLOCK - columns) * FLOAT_TILE * size);
}

void layout_pack_tile(enum matrix_layout layout, const struct slabs *slabs, size_t tile,
                      const uint8_t *rows, size_t row_bytes, size_t width)
{
    const size_t columns = layout_info(layout).slab_columns;
    uint8_t spelling[256];
    trit_spellings(spelling);
    for (size_t i = 0; i < slabs->per_tile; i++) {
        void *slab = slab_at(slabs, layout, tile * slabs->per_tile + i);
        const uint8_t *blocks = rows + i * columns * row_bytes / width;
        if (layout == LAYOUT_BITS1)
            pack_bits1(slab, blocks, row_bytes);
        else if (layout == LAYOUT_BITS2)
            pack_bits2(slab, blocks, row_bytes);
        else if (layout == LAYOUT_TRITS)
            pack_trits(slab, blocks, row_bytes, spelling);
        else if (layout == LAYOUT_Q8)
            pack_q8(slab, blocks, row_bytes);
        else if (layout == LAYOUT_Q4)
            pack_q4(slab, blocks, 2, row_bytes);
        else if (layout == LAYOUT_Q4M)
            pack_q4m(slab, blocks, 4, row_bytes);
        else if (layout == LAYOUT_Q5M)
            pack_q5m(slab, blocks, row_bytes);
        else if (layout_is_k(layout))
            pack_k(slab, layout, rows, row_bytes, i);
        else if (layout == LAYOUT_F32)
            pack_floats(slab, blocks, row_bytes, min_size(BLOCK, width - i * BLOCK), sizeof(float));
        else
            pack_floats(slab, blocks, row_bytes, min_size(BLOCK, width - i * BLOCK), sizeof(half));
    }
}
