/* Products with the block layouts on AVX2, whose byte multiply adds pairs in 16 bits. */

enum { ROW_VECTORS = TILE / LANES };

static_assert(UINT8_MAX * (VALUE_LIMIT + 1) <= INT16_MAX, "a pair overflows with Q8");
static_assert(BLOCK / 4 * 31 * (VALUE_LIMIT + 1) <= INT16_MAX, "a lane overflows with Q5M");

INLINE vw times_quad(vb codes, const int8_t *values)
{
    int32_t quad;
    memcpy(&quad, values, sizeof quad);
    return (vw)_mm256_maddubs_epi16((__m256i)codes, _mm256_set1_epi32(quad));
}

INLINE vi widen(vw pairs)
{
    return (vi)_mm256_madd_epi16((__m256i)pairs, _mm256_set1_epi16(1));
}

INLINE void dot_q8(vi *dots, const struct slab_q8 *slab, const int8_t *x, const struct ahead *ahead)
{
    UNROLL
    for (size_t i = 0; i < BLOCK / 4; i++) {
        const uint8_t *line = slab->codes[i][0];
        UNROLL
        for (size_t v = 0; v < ROW_VECTORS; v++) {
            if (ahead && v % 2 == 0)
                prefetch_line((struct ahead){ahead->start + i * CACHE_LINE, ahead->stride}, v / 2);
            dots[v] += widen(times_quad(vb_load(line + v * VEC_BYTES), x + 4 * i));
            SETTLE(dots[v]);
        }
    }
}

/* For Q4, Q4M and Q5M, which begin alike. */
INLINE void dot_nibbles(vi *dots, enum matrix_layout layout, const void *slab, const int8_t *x,
                        const struct ahead *ahead)
{
    const struct slab_q4 *q4 = slab;
    const struct slab_q5m *q5 = slab;
    vw sums[ROW_VECTORS] = {0};
    for (size_t i = 0; i < BLOCK / 8; i++) {
        const uint8_t *line = q4->codes[i][0];
        if (ahead)
            prefetch_round(*ahead, i);
        UNROLL
        for (size_t v = 0; v < ROW_VECTORS; v++) {
            const vb codes = vb_load(line + v * VEC_BYTES);
            vb low = vb_nibble(codes, 0), high = vb_nibble(codes, 1);
            if (layout == LAYOUT_Q5M) {
                const vb tops = (vb)((vu)vb_load(q5->tops[v * LANES]) >> i);
                low |= vb_field(tops, 1, 0, 4);
                high |= vb_field(tops, 1, 4, 4);
            }
            sums[v] += times_quad(low, x + 4 * i) + times_quad(high, x + 4 * i + BLOCK / 2);
        }
    }
    UNROLL
    for (size_t v = 0; v < ROW_VECTORS; v++)
        dots[v] += widen(sums[v]);
}

/* out += slab . x. `ahead` may be NULL. */
INLINE void block_slab(float *out, enum matrix_layout layout, const void *slab,
                       const struct cell_block *x, const struct ahead *ahead)
{
    const float scale = x->scale, total = (float)x->sum * scale;
    vi dots[ROW_VECTORS];
    RELOAD();
    UNROLL
    for (size_t v = 0; v < ROW_VECTORS; v++)
        dots[v] = (vi){0} - x->sum * (layout == LAYOUT_Q8 ? 128 : layout == LAYOUT_Q4 ? 8 : 0);
    if (layout == LAYOUT_Q8)
        dot_q8(dots, slab, x->values, ahead);
    else
        dot_nibbles(dots, layout, slab, x->values, ahead);
    if (ahead && layout == LAYOUT_Q5M)
        prefetch_round(*ahead, slab_lines(layout) / BANKS - 2);
    if (ahead)
        prefetch_round(*ahead, slab_lines(layout) / BANKS - 1);
    UNROLL
    for (size_t row = 0; row < TILE; row += LANES) {
        vf d = vf_load_half((const half *)slab + row) * scale;
        vf sum = vf_fma(vf_from_int(dots[row / LANES]), d, vf_load(out + row));
        if (layout_has_offsets(layout))
            sum = vf_fma(vf_load_half(((const struct slab_q4m *)slab)->offsets + row),
                         vf_set(total), sum);
        vf_store(out + row, sum);
    }
}

INLINE void matmul_block(const struct panel *p, enum matrix_layout layout)
{
    memset(p->out, 0, p->n_tokens * sizeof *p->out);
    for (size_t tile = 0; tile < p->n_tiles; tile++) {
        const struct cell_block *x = p->cells;
        for (size_t n = slab_number(p, tile, 0), end = n + p->slabs.per_tile; n < end; n++) {
            const void *slab = slab_at(&p->slabs, layout, n);
            const struct ahead ahead = slab_ahead(&p->slabs, layout, n);
            block_slab(p->out[0] + tile * TILE, layout, slab, x++, &ahead);
            for (size_t t = 1; t < p->n_tokens; t++)
                block_slab(p->out[t] + tile * TILE, layout, slab, x++, NULL);
        }
    }
}

DEFINE_BLOCK_KERNELS(matmul_block)
