/* Products with Q8 and Q4 blocks on AVX2, whose byte multiply saturates on full bytes: so it takes
 * a nibble at a time, and sums a whole block in 16 bits. */

static_assert(BLOCK / 2 * 15 * VALUE_LIMIT <= INT16_MAX, "lane overflow");

INLINE vw times_quad(vb nibbles, const int8_t *values)
{
    int32_t quad;
    memcpy(&quad, values, sizeof quad);
    return (vw)_mm256_maddubs_epi16((__m256i)nibbles, _mm256_set1_epi32(quad));
}

INLINE vi widen(vw pairs, int16_t weight)
{
    return (vi)_mm256_madd_epi16((__m256i)pairs, _mm256_set1_epi16(weight));
}

/* Eight rows of a slab, from `row`, times a few tokens. */
INLINE void block_rows(float (*out)[PANEL_ROWS], size_t at, enum layout layout, const void *slab,
                       size_t row, const struct cell_block *x, size_t tokens)
{
    const struct slab_q8 *q8 = slab;
    const struct slab_q4m *q4 = slab;
    const bool wide = layout == LAYOUT_Q8;
    const size_t lines = wide ? BLOCK / 4 : BLOCK / 8;
    vw low[4] = {0}, high[4] = {0};
    UNROLL
    for (size_t i = 0; i < lines; i++) {
        vb codes =
            vb_load(wide ? q8->codes[i][row] : ((const struct slab_q4 *)slab)->codes[i][row]);
        UNROLL
        for (size_t t = 0; t < tokens; t++) {
            low[t] += times_quad(vb_nibble(codes, 0), x[t].values + 4 * i);
            high[t] += times_quad(vb_nibble(codes, 1), x[t].values + 4 * i + (wide ? 0 : 16));
        }
    }
    vf d = vf_load_half((const half *)slab + row);
    UNROLL
    for (size_t t = 0; t < tokens; t++) {
        vi dot = wide ? widen(low[t], 1) + widen(high[t], 16) : widen(low[t] + high[t], 1);
        dot -= x[t].sum * (wide ? 128 : layout == LAYOUT_Q4 ? 8 : 0);
        vf sum = vf_fma(vf_from_int(dot), d * x[t].scale, vf_load(out[t] + at + row));
        if (layout == LAYOUT_Q4M)
            sum =
                vf_fma(vf_load_half(q4->offsets + row), vf_set((float)x[t].sum * x[t].scale), sum);
        vf_store(out[t] + at + row, sum);
    }
}

INLINE void block_slab(float (*out)[PANEL_ROWS], size_t at, enum layout layout, const void *slab,
                       const struct cell_block *x, size_t tokens, struct ahead ahead)
{
    const size_t steps = TILE / LANES, rounds = slab_lines(layout) / BANKS;
    for (size_t i = 0; i < steps; i++) {
        for (size_t round = i * rounds / steps; round < (i + 1) * rounds / steps; round++)
            prefetch_round(ahead, round);
        block_rows(out, at, layout, slab, i * LANES, x, tokens);
    }
}

INLINE void matmul_block(const struct panel *p, enum layout layout)
{
    memset(p->out, 0, p->n_tokens * sizeof *p->out);
    for (size_t tile = 0; tile < p->n_tiles; tile++)
        for (size_t s = 0; s < p->slabs.per_tile; s++) {
            const void *slab = slab_at(&p->slabs, layout, slab_number(p, tile, s));
            const struct ahead ahead = slab_ahead(&p->slabs, layout, slab_number(p, tile, s));
            const struct cell_block *x = (const struct cell_block *)p->cells + s * p->n_tokens;
            size_t t = 0;
            for (; t + 4 <= p->n_tokens; t += 4)
                block_slab(p->out + t, tile * TILE, layout, slab, x + t, 4, ahead);
            for (; t < p->n_tokens; t++)
                block_slab(p->out + t, tile * TILE, layout, slab, x + t, 1, ahead);
        }
}

DEFINE_BLOCK_KERNELS(matmul_block)
