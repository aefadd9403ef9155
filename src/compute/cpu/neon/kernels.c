/* Products with many tokens by smmla, which multiplies two tokens by two rows over eight columns.
 * That is two instructions where sdot needs four, and look-up three for each plane. */
#include "compute/cpu/armv8/vec.h"

#include "compute/cpu/simd/quads.h"

/* Two pairs of tokens meet four vectors of rows, in sixteen sums. */
enum { PAIRS = 2, VECTORS = 4, PER_PAIR = 2 * VECTORS };

/* The cells of two tokens, eight columns of each in turn. */
struct pair {
    alignas(VEC_BYTES) int8_t octets[QUADS / 2][VEC_BYTES];
    vi start; /* what the sums start from, as a weight of zero is not the byte 0 */
    struct operand x[2];
};

/* Where quads 2i and 2i + 1 of four rows would lie, there lie both of two rows, then of two more.
 */
INLINE void store_by_rows(uint8_t *to, vb first, vb second)
{
    vb_store(to, (vb)vzip1q_u32((vu)first, (vu)second));
    vb_store(to + QUAD_LINE, (vb)vzip2q_u32((vu)first, (vu)second));
}

INLINE vi zip_halves(vi a, vi b, size_t upper)
{
    return (vi)(upper ? vzip2q_s64((int64x2_t)a, (int64x2_t)b)
                      : vzip1q_s64((int64x2_t)a, (int64x2_t)b));
}

INLINE void make_pair(struct pair *pair, enum matrix_layout layout, struct operand a,
                      struct operand b)
{
    UNROLL
    for (size_t i = 0; i < quad_count(layout) / 2; i++) {
        vi x = (vi)vb_load(a.values + i / 2 * 16), y = (vi)vb_load(b.values + i / 2 * 16);
        vb_store(pair->octets[i], (vb)zip_halves(x, y, i % 2));
    }
    pair->start = (vi){a.sum, a.sum, b.sum, b.sum} * -zero_code(layout);
    pair->x[0] = a;
    pair->x[1] = b;
}

/* out[tokens][rows] += the rows from `row` . the pairs. Each sum is two tokens by two rows. */
INLINE void mmla_rows(float *restrict out, enum matrix_layout layout, const struct expanded *e,
                      size_t row, const struct pair *pairs, size_t tokens)
{
    const size_t n_sums = ceil_div(tokens, 2) * PER_PAIR;
    const size_t octets = quad_count(layout) / 2;
    const uint8_t *from = opaque((const uint8_t *)e->quads + 4 * row);
    vi sums[PAIRS * PER_PAIR];
    UNROLL
    for (size_t i = 0; i < n_sums; i++)
        sums[i] = zero_code(layout) ? pairs[i / PER_PAIR].start : (vi){0};

    UNROLL
    for (size_t o = 0; o < octets; o++) {
        UNROLL
        for (size_t i = 0; i < n_sums; i++) {
            vb x = vb_load(pairs[i / PER_PAIR].octets[o]);
            vb w = vb_load(from + (2 * o + i % 2) * QUAD_LINE + i % PER_PAIR / 2 * VEC_BYTES);
            sums[i] = vmmlaq_s32(sums[i], (int8x16_t)x, (int8x16_t)w);
        }
        settle(sums, n_sums);
    }

    UNROLL
    for (size_t i = 0; i < tokens * VECTORS; i++) {
        const size_t t = i / VECTORS, at = row + i % VECTORS * LANES;
        const vi *two = &sums[t / 2 * PER_PAIR + i % VECTORS * 2];
        add_scaled(out + t * PANEL_ROWS + at, layout, zip_halves(two[0], two[1], t % 2),
                   vf_load(e->scales + at),
                   layout_has_offsets(layout) ? vf_load(e->offsets + at) : (vf){0},
                   pairs[t / 2].x[t % 2]);
    }
}

/* A lone token pairs with itself. */
INLINE void mmla_tokens(float *out, struct meeting m, size_t first, size_t tokens)
{
    struct pair pairs[PAIRS];
    prefetch_parts(m.ahead, m.layout, first, first + tokens, m.n_tokens);
    UNROLL
    for (size_t t = 0; t < tokens; t += 2)
        make_pair(&pairs[t / 2], m.layout, operand_at(m.layout, m.cells, first + t),
                  operand_at(m.layout, m.cells, first + t + (tokens > 1)));
    for (size_t row = 0; row < TILE; row += VECTORS * LANES)
        mmla_rows(out + first * PANEL_ROWS, m.layout, m.expanded, row, opaque(pairs), tokens);
}

INLINE void mmla_many(const struct panel *p, enum matrix_layout layout)
{
    multiply_panel(p, layout, store_by_rows, mmla_tokens, 2 * PAIRS);
}

DEFINE_PLANE_KERNELS(mmla_many)
DEFINE_BLOCK_KERNELS(mmla_many)

void kernels_init_neon(struct kernels *k)
{
    k->name = "neon";
    SET_PLANE_KERNELS(k->many, mmla_many, FORM_GROUP);
    SET_BLOCK_KERNELS(k->many, mmla_many);
}
