/* What the products by dot-product instructions share: weights as a byte each with a row's quad in
 * each lane, and the walk over a panel.
 *
 * Before it includes this, an instruction set defines
 *     DOT_SIGNED            whether those bytes are signed
 *     vb_zip(a, b, upper)   a and b in turn, for the lower or upper eight bytes of every 128 bits
 */
#ifndef TRIT_COMPUTE_CPU_SIMD_QUADS_H
#define TRIT_COMPUTE_CPU_SIMD_QUADS_H

#include "compute/cpu/simd/planes.h"

enum { QUAD_LINE = 4 * TILE };

/* A slab of any integer layout, for when many tokens will use it. */
struct expanded {
    alignas(CACHE_LINE) uint8_t quads[QUADS][TILE][4];
    float scales[TILE], offsets[TILE];
};

/* A cell_group or a cell_block. */
struct operand {
    const int8_t *values;
    float scale;
    int32_t sum;
};

INLINE void settle(vi *sums, size_t count)
{
    UNROLL
    for (size_t i = 0; i < count; i++)
        SETTLE(sums[i]);
}

INLINE size_t quad_count(enum matrix_layout layout)
{
    return layout_info(layout).slab_columns / 4;
}

/* The byte that stands for a weight of zero. */
INLINE int32_t zero_code(enum matrix_layout layout)
{
    return layout < LAYOUT_Q8    ? 1
           : layout == LAYOUT_Q8 ? (DOT_SIGNED ? 0 : 128)
           : layout == LAYOUT_Q4 ? 8
                                 : 0;
}

INLINE struct operand operand_at(enum matrix_layout layout, const void *cells, size_t i)
{
    if (layout < LAYOUT_Q8) {
        const struct cell_group *x = (const struct cell_group *)cells + i;
        return (struct operand){x->values, x->scale, x->sum};
    }
    const struct cell_block *x = (const struct cell_block *)cells + i;
    return (struct operand){x->values, x->scale, x->sum};
}

/* One quad of the rows from `row`, in a block layout. */
INLINE vb block_quads(enum matrix_layout layout, const void *slab, size_t quad, size_t row)
{
    const struct slab_q8 *q8 = slab;
    const struct slab_q4 *q4 = slab;
    if (layout == LAYOUT_Q8)
        return vb_load(q8->codes[quad][row]) ^ (DOT_SIGNED ? 0x80 : 0);
    const vb nibbles = vb_nibble(vb_load(q4->codes[quad % 4][row]), quad / 4);
    if (layout != LAYOUT_Q5M)
        return nibbles;
    return nibbles | vb_field(vb_load(((const struct slab_q5m *)slab)->tops[row]), 1, (int)quad, 4);
}

/* The same in a plane layout, for the first lanes: vector i has the rows from plane_row(4 i). */
INLINE void plane_quads(vb out[4], enum matrix_layout layout, const void *slab, size_t quad)
{
    /* Bit j of a nibble moves to bit 2j, once or doubled, so the planes add up to four codes. */
    static const uint8_t spread[2][16] = {
        {0, 1, 4, 5, 16, 17, 20, 21, 64, 65, 68, 69, 80, 81, 84, 85},
        {0, 2, 8, 10, 32, 34, 40, 42, 128, 130, 136, 138, 160, 162, 168, 170},
    };
    vb codes = vb_lookup(vb_table(spread[layout == LAYOUT_BITS1]),
                         plane_nibbles(layout, slab, 0, quad, 0));
    if (layout != LAYOUT_BITS1)
        codes += vb_lookup(vb_table(spread[layout == LAYOUT_BITS2]),
                           plane_nibbles(layout, slab, 1, quad, 0));
    UNROLL
    for (int i = 0; i < 4; i++) {
        vw pairs = (vw)vb_zip(codes, (vb)((vw)codes >> 2), i / 2);
        out[i] = (vb)vi_zip(pairs, pairs >> 4, i % 2) & 3;
    }
}

INLINE vf slab_offsets(enum matrix_layout layout, const void *slab, size_t row)
{
    return layout_has_offsets(layout) ? vf_load_half(((const struct slab_q4m *)slab)->offsets + row)
                                      : (vf){0};
}

/* Stores two quads of a vector's worth of rows: an even one at `to`, and the next a line on. */
typedef void store_quads_fn(uint8_t *to, vb first, vb second);

INLINE void expand_planes(struct expanded *e, enum matrix_layout layout, const void *slab,
                          size_t lane, store_quads_fn *store)
{
    const size_t octet_bytes = (layout_info(layout).slab_bytes - sizeof(half[TILE])) / (QUADS / 8);
    /* Every eight quads lie as the first eight do, and so does every vector's worth of lanes. */
    for (size_t o = 0; o < QUADS / 8; o++) {
        const uint8_t *from = (const uint8_t *)slab + o * octet_bytes + lane;
        uint8_t *to = opaque(e->quads[8 * o][lane / 4]);
        UNROLL
        for (size_t q = 0; q < 8; q += 2) {
            vb first[4], second[4];
            plane_quads(first, layout, from, q);
            plane_quads(second, layout, from, q + 1);
            UNROLL
            for (size_t i = 0; i < 4; i++)
                store(to + q * QUAD_LINE + 4 * plane_row(4 * i), first[i], second[i]);
        }
    }
}

INLINE void expand_block(struct expanded *e, enum matrix_layout layout, const void *slab,
                         size_t row, store_quads_fn *store)
{
    UNROLL
    for (size_t q = 0; q < BLOCK / 4; q += 2)
        store((uint8_t *)e->quads + q * QUAD_LINE + 4 * row, block_quads(layout, slab, q, row),
              block_quads(layout, slab, q + 1, row));
}

INLINE void expand(struct expanded *restrict e, enum matrix_layout layout,
                   const void *restrict slab, store_quads_fn *store)
{
    for (size_t lane = 0; layout < LAYOUT_Q8 && lane < TILE; lane += VEC_BYTES)
        expand_planes(e, layout, slab, lane, store);
    for (size_t row = 0; row < TILE; row += LANES) {
        if (layout >= LAYOUT_Q8)
            expand_block(e, layout, slab, row, store);
        vf_store(e->scales + row, vf_load_half((const half *)slab + row));
        if (layout_has_offsets(layout))
            vf_store(e->offsets + row, slab_offsets(layout, slab, row));
    }
}

/* Adds a slab's exact products to `out`, in the way that struct panel prescribes. */
INLINE void add_scaled(float *out, enum matrix_layout layout, vi dots, vf scales, vf offsets,
                       struct operand x)
{
    vf sum = vf_fma(vf_from_int(dots), scales * x.scale, vf_load(out));
    if (layout_has_offsets(layout))
        sum = vf_fma(offsets, vf_set((float)x.sum * x.scale), sum);
    vf_store(out, sum);
}

/* A slab, and the cells that it meets. */
struct meeting {
    enum matrix_layout layout;
    bool packed; /* whether to read `slab` rather than `expanded` */
    const void *slab;
    const struct expanded *expanded;
    const void *cells;
    size_t n_tokens;
    struct ahead ahead;
};

/* Adds the products of `tokens` of the cells, from `first`, to out[token][row of the slab]. */
typedef void multiply_tokens_fn(float *out, struct meeting m, size_t first, size_t tokens);

/* Tokens go `most` at a time, then two, then one. With `store` NULL, slabs are not expanded. */
INLINE void multiply_panel(const struct panel *panel, enum matrix_layout layout,
                           store_quads_fn *store, multiply_tokens_fn *multiply_tokens, size_t most)
{
    const struct panel p = *panel; /* a copy, which the stores cannot alias */
    struct expanded expanded;
    memset(p.out, 0, p.n_tokens * sizeof *p.out);
    for (size_t tile = 0; tile < p.n_tiles; tile++)
        for (size_t s = 0; s < p.slabs.per_tile; s++) {
            const struct meeting m = {
                .layout = layout,
                .packed = !store,
                .slab = slab_at(&p.slabs, layout, slab_number(&p, tile, s)),
                .expanded = &expanded,
                .cells = operand_at(layout, p.cells, s * p.n_tokens).values,
                .n_tokens = p.n_tokens,
                .ahead = slab_ahead(&p.slabs, layout, slab_number(&p, tile, s)),
            };
            float *out = (float *)p.out + tile * TILE;
            size_t t = 0;
            if (store)
                expand(&expanded, layout, m.slab, store);
            for (; t + most <= p.n_tokens; t += most)
                multiply_tokens(out, m, t, most);
            if (most > 2)
                for (; t + 2 <= p.n_tokens; t += 2)
                    multiply_tokens(out, m, t, 2);
            if (t < p.n_tokens)
                multiply_tokens(out, m, t, 1);
        }
}

#endif
