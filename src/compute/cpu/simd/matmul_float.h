/* Products with float weights. */

/* Accumulators that fit beside their operands. */
enum { SUMS = VEC_REGISTERS * 3 / 4 };

INLINE vf load_as(enum matrix_layout type, const void *p, size_t i)
{
    return type == LAYOUT_F32   ? vf_load((const float *)p + i)
           : type == LAYOUT_F16 ? vf_load_half((const half *)p + i)
                                : vf_load_bfloat((const uint16_t *)p + i);
}

/* sums[rows][vectors] += a[rows][depth] . b[depth][vectors], one step of depth after another, so
 * that a row's result does not depend on how many go together. Prefetches as much from `ahead` as
 * it reads from b. */
INLINE void multiply_add(vf *sums, size_t rows, size_t vectors, size_t depth, const float *a,
                         size_t a_stride, enum matrix_layout type, const void *b, size_t b_stride,
                         struct ahead ahead)
{
    const size_t step_bytes = vectors * LANES * (type == LAYOUT_F32 ? sizeof(float) : sizeof(half));
    for (size_t j = 0; j < depth; j++) {
        prefetch_line(ahead, j * step_bytes / CACHE_LINE);
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            vf w = load_as(type, b, j * b_stride + v * LANES);
            UNROLL
            for (size_t r = 0; r < rows; r++)
                sums[r * vectors + v] =
                    vf_fma(vf_set(a[r * a_stride + j]), w, sums[r * vectors + v]);
        }
    }
}

INLINE void store_sums(float *out, size_t stride, const vf *sums, size_t rows, size_t vectors)
{
    UNROLL
    for (size_t i = 0; i < rows * vectors; i++)
        vf_store(out + i / vectors * stride + i % vectors * LANES, sums[i]);
}

INLINE void float_tile(const struct panel *p, enum matrix_layout layout, size_t tile, size_t first,
                       size_t tokens)
{
    const size_t vectors = FLOAT_TILE / LANES;
    const float *x = (const float *)p->cells + first * BLOCK;
    vf sums[SUMS] = {0};
    for (size_t s = 0; s < p->slabs.per_tile; s++, x += p->n_tokens * BLOCK) {
        size_t n = slab_number(p, tile, s);
        multiply_add(sums, tokens, vectors, BLOCK, x, BLOCK, layout, slab_at(&p->slabs, layout, n),
                     FLOAT_TILE, slab_ahead(&p->slabs, layout, n));
    }
    store_sums(p->out[first] + tile * FLOAT_TILE, PANEL_ROWS, sums, tokens, vectors);
}

INLINE void matmul_float(const struct panel *p, enum matrix_layout layout)
{
    const size_t most = min_size(SUMS * LANES / FLOAT_TILE, 8);
    for (size_t tile = 0; tile < p->n_tiles; tile++) {
        size_t t = 0;
        for (; t + most <= p->n_tokens; t += most)
            float_tile(p, layout, tile, t, most);
        for (; t + 2 <= p->n_tokens; t += 2)
            float_tile(p, layout, tile, t, 2);
        if (t < p->n_tokens)
            float_tile(p, layout, tile, t, 1);
    }
}

DEFINE_FLOAT_KERNELS(matmul_float)

enum { ADDEND_VECTORS = 4 };

/* It prefetches the same strip of the next tile, which keeps the memory busy meanwhile. */
INLINE void add_strip(const struct addend_tile *a, size_t row, size_t first, size_t tokens)
{
    vf sums[SUMS] = {0};
    const half *weights = a->weights + row;
    const float *in = a->in + first * a->stride;
    for (size_t j = 0; j < a->width; j++, weights += ADDEND_TILE) {
        UNROLL
        for (size_t v = 0; v < ADDEND_VECTORS; v++) {
            if (!first && v * LANES * sizeof(half) % CACHE_LINE == 0)
                __builtin_prefetch(weights + a->width * ADDEND_TILE + v * LANES);
            const vf w = vf_load_half(weights + v * LANES);
            UNROLL
            for (size_t t = 0; t < tokens; t++)
                sums[t * ADDEND_VECTORS + v] =
                    vf_fma(vf_set(in[t * a->stride + j]), w, sums[t * ADDEND_VECTORS + v]);
        }
    }
    UNROLL
    for (size_t i = 0; i < tokens * ADDEND_VECTORS; i++) {
        float *out =
            a->out + (first + i / ADDEND_VECTORS) * PANEL_ROWS + row + i % ADDEND_VECTORS * LANES;
        vf_store(out, vf_fma(vf_set(a->scale), sums[i], vf_load(out)));
    }
}

static void add_tile(const struct addend_tile *a)
{
    const size_t most = VEC_REGISTERS / 2 / ADDEND_VECTORS;
    for (size_t row = 0; row < ADDEND_TILE; row += ADDEND_VECTORS * LANES) {
        size_t t = 0;
        if (a->n_tokens == 1) /* with constant arguments, since decoding waits for this */
            add_strip(a, row, t++, 1);
        for (; t + most <= a->n_tokens; t += most)
            add_strip(a, row, t, most);
        for (; t < a->n_tokens; t++)
            add_strip(a, row, t, 1);
    }
}

static void set_float_kernels(struct kernels *k)
{
    k->add_tile = add_tile;
    SET_FLOAT_KERNELS(k->few, matmul_float);
    SET_FLOAT_KERNELS(k->many, matmul_float);
}
