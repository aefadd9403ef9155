/* Products with the K layouts. The dot product of each run is multiplied by the run's factor as an
 * integer, so a slab meets floats only once.
 *
 * Few tokens unfold the codes as they go. For many, a slab is first expanded into the first-level
 * cache, and what follows depends only on the length of a run and on whether there are mins.
 *
 * Before it includes this, an instruction set defines
 *     vi_dot_words(sums, a, b)              adds the products of a lane's two signed halves
 *     vi_dot(sums, weights, values, quad)   as for matmul_dot.h
 *     DOT_PAIRS                             1 if that leaves two sums of 16 bits in a lane
 */
enum { K_VECTORS = VEC_REGISTERS > 16 ? 4 : 2, K_TOKENS = 3 };

/* Each field has a vector for each LANES rows. */
struct expanded_k {
    vb codes[QUADS][TILE / LANES];
    vi factors[GROUP / 16][TILE / LANES];
    vi mins[GROUP / 32][TILE / LANES];
    vf scales[TILE / LANES], min_scales[TILE / LANES];
};

/* The slab that some tokens meet. All but the pointers is constant where it is used. */
struct k_slab {
    size_t bits;
    bool packed; /* whether to read `slab` rather than `expanded` */
    const struct slab_k *slab;
    const half *scales, *min_scales;
    const struct expanded_k *expanded;
};

INLINE struct k_slab k_slab_at(const struct slabs *s, enum matrix_layout layout, size_t number)
{
    return (struct k_slab){.bits = layout_k_bits(layout),
                           .packed = true,
                           .slab = slab_at(s, layout, number),
                           .scales = k_scales_at(s, layout, number, false),
                           .min_scales = k_scales_at(s, layout, number, true)};
}

/* The factors of runs 0 to 3, or of runs 4 to 7. */
INLINE vu factor_word(struct k_slab w, size_t upper, size_t v)
{
    const uint8_t *words =
        upper ? slab_more_factors(w.slab, w.bits) : (const void *)w.slab->factors;
    return (vu)vb_load(words + v * VEC_BYTES);
}

/* The next five read vector `v` of the slab's rows. */
INLINE vb k_codes(struct k_slab w, size_t quad, size_t v)
{
    if (!w.packed)
        return w.expanded->codes[quad][v];
    vb codes = {0};
    UNROLL
    for (size_t i = 0; i < 3; i++) {
        const size_t width = (size_t)4 >> i;
        const struct k_field f = k_field(w.bits, width, quad / 4);
        if (w.bits & width)
            codes |= vb_field(vb_load(w.slab->codes[4 * f.line + quad % 4][v * LANES]), width,
                              f.shift, f.place);
    }
    return codes;
}

/* With DOT_PAIRS, both halves of a lane have the factor. */
INLINE vi k_factors(struct k_slab w, size_t run, size_t v)
{
    if (!w.packed)
        return w.expanded->factors[run][v];
    const vu word = factor_word(w, run / 4, v);
    const vi factors = k_has_mins(w.bits) ? (vi)(word >> run % 4 * 8 & (w.bits == 2 ? 15 : 63))
                                          : (vi)(word << (24 - run % 4 * 8)) >> 24;
    return DOT_PAIRS ? (vi)((vu)factors << 16) | (factors & 0xffff) : factors;
}

/* The mins of the two runs at places 2 pair and 2 pair + 1, as the halves of a lane. Codes that are
 * centred have their factors for mins, since the zero comes off once for each factor. */
INLINE vi k_mins(struct k_slab w, size_t pair, size_t v)
{
    typedef int16_t vs __attribute__((vector_size(VEC_BYTES)));
    if (!w.packed)
        return w.expanded->mins[pair][v];
    if (k_run(w.bits) == 32) {
        const uint16_t *nibbles = slab_more_factors(w.slab, w.bits);
        const vu low = (vu)vf_load_bfloat(nibbles + v * LANES) >> 4 * pair; /* from bit 16 */
        const vu tops = factor_word(w, 0, v) >> (2 + 8 * pair) & 0x00300030;
        return (vi)(tops | (low >> 16 & 15) | (low >> 8 & 0x000f0000));
    }
    const vw word = (vw)factor_word(w, pair / 2, v), top = pair % 2 ? word : word << 8;
    return k_has_mins(w.bits) ? (vi)(top >> 12) : (vi)((vs)top >> 8);
}

INLINE vf k_scales(struct k_slab w, size_t v)
{
    return w.packed ? vf_load_half(w.scales + v * LANES) : w.expanded->scales[v];
}

/* These are negated. */
INLINE vf k_min_scales(struct k_slab w, size_t v)
{
    return w.packed ? -vf_load_half(w.min_scales + v * LANES) : w.expanded->min_scales[v];
}

INLINE void expand_k(struct expanded_k *restrict e, struct k_slab w)
{
    const size_t runs = GROUP / k_run(w.bits);
    for (size_t v = 0; v < TILE / LANES; v++) {
        for (size_t column = 0; column < 4; column++) {
            UNROLL
            for (size_t i = 0; i < QUADS / 4; i++)
                e->codes[4 * i + column][v] = k_codes(w, 4 * i + column, v);
        }
        UNROLL
        for (size_t run = 0; run < runs; run++) {
            e->factors[run][v] = k_factors(w, run, v);
            if (run < runs / 2)
                e->mins[run][v] = k_mins(w, run, v);
        }
        e->scales[v] = k_scales(w, v);
        if (k_has_mins(w.bits))
            e->min_scales[v] = k_min_scales(w, v);
    }
}

/* The quads that can be summed before their factor is applied. */
INLINE size_t k_span(size_t bits)
{
    const size_t largest_sum = DOT_PAIRS ? INT16_MAX : INT32_MAX;
    return min_size(k_run(bits) / 4, largest_sum / ((size_t)2 * VALUE_LIMIT << bits));
}

INLINE vi times_factors(vi totals, vi sums, vi factors)
{
#if DOT_PAIRS
    return vi_dot_words(totals, sums, factors);
#else
    return totals + sums * factors;
#endif
}

/* K_VECTORS of rows from vector `first`, and some tokens. Their sums stay in registers. */
struct k_tile {
    size_t first, tokens;
    const struct cell_runs *x;
};

/* totals += factor * (k_span quads from `quad` . their inputs) */
INLINE void add_span(vi (*totals)[K_TOKENS], struct k_slab w, struct k_tile tile, size_t quad)
{
    const size_t span = k_span(w.bits);
    vi sums[K_VECTORS][K_TOKENS] = {0};
    UNROLL
    for (size_t q = quad; q < quad + span; q++) {
        UNROLL
        for (size_t v = 0; v < K_VECTORS; v++) {
            vb codes = k_codes(w, q, tile.first + v);
            HOLD(codes);
            UNROLL
            for (size_t t = 0; t < tile.tokens; t++)
                sums[v][t] = vi_dot(sums[v][t], codes, tile.x[t].values + q / 4 * 16, q % 4);
        }
    }
    UNROLL
    for (size_t v = 0; v < K_VECTORS; v++) {
        vi factors = k_factors(w, 4 * quad / k_run(w.bits), tile.first + v);
        HOLD(factors);
        UNROLL
        for (size_t t = 0; t < tile.tokens; t++) {
            totals[v][t] = times_factors(totals[v][t], sums[v][t], factors);
            HOLD(totals[v][t]);
        }
    }
}

/* Adds one vector of totals to `out`, in the way that struct panel prescribes. */
INLINE void add_total(float *out, vi total, struct k_slab w, size_t v, const struct cell_runs *x)
{
    const size_t pairs = GROUP / k_run(w.bits) / 2;
    vi mins = {0};
    UNROLL
    for (size_t pair = 0; pair < pairs; pair++) {
        int32_t two;
        memcpy(&two, run_sums(x, w.bits) + 2 * pair, sizeof two);
        mins = vi_dot_words(mins, k_mins(w, pair, v), (vi){0} + two);
    }
    const vf y = k_has_mins(w.bits) ? vf_fma(vf_from_int(total), k_scales(w, v),
                                             vf_from_int(mins) * k_min_scales(w, v))
                                    : vf_from_int(total - mins * k_zero(w.bits)) * k_scales(w, v);
    vf_store(out, vf_fma(y, vf_set(x->scale), vf_load(out)));
}

/* out[tokens][rows] += the tile. With `ahead`, it prefetches its rows' share of a slab. */
INLINE void multiply_k_tile(float *restrict out, struct k_slab w, struct k_tile tile,
                            const struct ahead *ahead)
{
    const size_t span = k_span(w.bits), spans = QUADS / span;
    vi totals[K_VECTORS][K_TOKENS] = {0};
    UNROLL
    for (size_t i = 0; i < spans; i++) {
        if (ahead)
            prefetch_share(*ahead, LAYOUT_K2 + w.bits - 2, K_VECTORS * LANES, i, spans);
        add_span(totals, w, tile, i * span);
        RELOAD();
    }
    UNROLL
    for (size_t i = 0; i < K_VECTORS * tile.tokens; i++) {
        const size_t v = tile.first + i / tile.tokens, t = i % tile.tokens;
        add_total(out + t * PANEL_ROWS + v * LANES, totals[i / tile.tokens][t], w, v, tile.x + t);
    }
}

INLINE void multiply_k_tokens(float *out, struct k_slab w, const struct cell_runs *x, size_t tokens,
                              const struct ahead *ahead)
{
    const size_t share = layout_info(LAYOUT_K2 + w.bits - 2).slab_bytes / BANKS / (TILE / LANES);
    for (size_t v = 0; v < TILE / LANES; v += K_VECTORS) {
        const struct ahead own = {ahead ? ahead->start + v * share : NULL,
                                  ahead ? ahead->stride : 0};
        multiply_k_tile(out, w, (struct k_tile){v, tokens, opaque(x)}, ahead ? &own : NULL);
    }
}

INLINE void k_few(const struct panel *panel, enum matrix_layout layout)
{
    const struct panel p = *panel; /* a copy, which the stores cannot alias */
    memset(p.out, 0, p.n_tokens * sizeof *p.out);
    for (size_t tile = 0; tile < p.n_tiles; tile++)
        for (size_t s = 0; s < p.slabs.per_tile; s++) {
            const size_t number = slab_number(&p, tile, s);
            const struct k_slab w = k_slab_at(&p.slabs, layout, number);
            const struct ahead ahead = slab_ahead(&p.slabs, layout, number);
            const struct cell_runs *x = (const struct cell_runs *)p.cells + s * p.n_tokens;
            for (size_t t = 0; t < p.n_tokens; t++)
                multiply_k_tokens(p.out[t] + tile * TILE, w, x + t, 1, &ahead);
        }
}

INLINE void k_many(const struct panel *panel, enum matrix_layout layout)
{
    const struct panel p = *panel;
    struct expanded_k expanded, *room = &expanded;
    const struct k_slab w = {.bits = layout_k_bits(layout), .expanded = opaque(room)};
    memset(p.out, 0, p.n_tokens * sizeof *p.out);
    for (size_t tile = 0; tile < p.n_tiles; tile++)
        for (size_t s = 0; s < p.slabs.per_tile; s++) {
            const size_t number = slab_number(&p, tile, s);
            const struct ahead ahead = slab_ahead(&p.slabs, layout, number);
            const struct cell_runs *x = (const struct cell_runs *)p.cells + s * p.n_tokens;
            expand_k(&expanded, k_slab_at(&p.slabs, layout, number));
            size_t t = 0;
            for (; t + K_TOKENS <= p.n_tokens; t += K_TOKENS) {
                prefetch_parts(ahead, layout, t / K_TOKENS, t / K_TOKENS + 1,
                               p.n_tokens / K_TOKENS);
                multiply_k_tokens(p.out[t] + tile * TILE, w, x + t, K_TOKENS, NULL);
            }
            if (t + 2 == p.n_tokens)
                multiply_k_tokens(p.out[t] + tile * TILE, w, x + t, 2, NULL);
            else if (t < p.n_tokens)
                multiply_k_tokens(p.out[t] + tile * TILE, w, x + t, 1, NULL);
        }
}

DEFINE_K_KERNELS(k_few)
DEFINE_K_KERNELS(k_many)

static void set_k_kernels(struct kernels *k)
{
    SET_K_KERNELS(k->few, k_few);
    SET_K_KERNELS(k->many, k_many);
}
