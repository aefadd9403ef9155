/* Products with integer weights, by an instruction that adds a quad's dot product to each lane.
 *
 * Few tokens read a block layout as it lies. For many, a slab of any layout is first expanded into
 * the first-level cache. Two planes then cost four instructions where look-up needs six, and one
 * plane four where it needs three.
 *
 * Before it includes this, an instruction set defines what quads.h needs, and
 *     vi_dot(sums, weights, values, quad)   adds weights . one of the four quads at `values`
 *     DOT_NATIVE                            whether that is one instruction
 */
#include "compute/cpu/simd/quads.h"

/* Two of these instructions start in a cycle and take up to five, so they need ten sums. */
enum { DOT_SUMS = VEC_REGISTERS > 16 ? 16 : 12, DOT_TOKENS = VEC_REGISTERS > 16 ? 4 : 6 };

/* out[tokens][rows] += the slab's rows from `row` . its cells from `first` */
INLINE void dot_rows(float *restrict out, struct meeting m, size_t row, size_t vectors,
                     size_t first, size_t tokens)
{
    const void *cells = opaque(operand_at(m.layout, m.cells, first).values);
    const size_t quads = quad_count(m.layout);
    const uint8_t *from = opaque((const uint8_t *)(m.packed ? m.slab : m.expanded) + 4 * row);
    vi sums[DOT_SUMS];
    UNROLL
    for (size_t i = 0; i < tokens * vectors; i++)
        sums[i] = (vi){0} - zero_code(m.layout) * operand_at(m.layout, cells, i / vectors).sum;

    UNROLL
    for (size_t q = 0; q < quads; q++) {
        UNROLL
        for (size_t i = 0; i < tokens * vectors; i++) {
            const size_t at = i % vectors * LANES;
            const int8_t *values = operand_at(m.layout, cells, i / vectors).values;
            vb weights = m.packed ? block_quads(m.layout, from, q, at)
                                  : vb_load(from + q * QUAD_LINE + 4 * at);
            sums[i] = vi_dot(sums[i], weights, values + q / 4 * 16, q % 4);
        }
        if (q % 4 == 3)
            settle(sums, tokens * vectors);
    }

    UNROLL
    for (size_t i = 0; i < tokens * vectors; i++) {
        const size_t at = row + i / tokens * LANES, t = i % tokens;
        vf scales =
            m.packed ? vf_load_half((const half *)m.slab + at) : vf_load(m.expanded->scales + at);
        vf offsets = m.packed || !layout_has_offsets(m.layout) ? slab_offsets(m.layout, m.slab, at)
                                                               : vf_load(m.expanded->offsets + at);
        add_scaled(out + t * PANEL_ROWS + at, m.layout, sums[t * vectors + i / tokens], scales,
                   offsets, operand_at(m.layout, cells, t));
    }
}

/* The fewer the tokens, the more rows go together. */
INLINE void dot_tokens(float *out, struct meeting m, size_t first, size_t tokens)
{
    const size_t vectors = min_size(tokens == 1 ? 8 : 4 * tokens <= DOT_SUMS ? 4 : 2, TILE / LANES);
    const size_t steps = TILE / LANES / vectors;
    if (!m.packed)
        prefetch_parts(m.ahead, m.layout, first, first + tokens, m.n_tokens);
    for (size_t i = 0; i < steps; i++) {
        if (m.packed && !first)
            prefetch_parts(m.ahead, m.layout, i, i + 1, steps);
        dot_rows(out + first * PANEL_ROWS, m, i * vectors * LANES, vectors, first, tokens);
    }
}

INLINE void store_in_order(uint8_t *to, vb first, vb second)
{
    vb_store(to, first);
    vb_store(to + QUAD_LINE, second);
}

/* For the block layouts only. */
INLINE void dot_few(const struct panel *p, enum matrix_layout layout)
{
    multiply_panel(p, layout, NULL, dot_tokens, 2);
}

INLINE void dot_many(const struct panel *p, enum matrix_layout layout)
{
    multiply_panel(p, layout, store_in_order, dot_tokens, DOT_TOKENS);
}

DEFINE_BLOCK_KERNELS(dot_few)
DEFINE_BLOCK_KERNELS(dot_many)

#if DOT_NATIVE
DEFINE_KERNEL(dot_many, BITS2)
DEFINE_KERNEL(dot_many, TRITS)
#endif

static void set_dot_kernels(struct kernels *k)
{
    SET_BLOCK_KERNELS(k->few, dot_few);
    SET_BLOCK_KERNELS(k->many, dot_many);
#if DOT_NATIVE
    SET_KERNEL(k->many, dot_many, BITS2, FORM_GROUP);
    SET_KERNEL(k->many, dot_many, TRITS, FORM_GROUP);
#endif
}
