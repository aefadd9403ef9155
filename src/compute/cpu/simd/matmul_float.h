/* Products in floating point: with float weights, and the two of attention. */
#include <math.h>

/* Accumulators that fit beside their operands. */
enum { SUMS = VEC_REGISTERS * 3 / 4 };

INLINE vf load_as(enum layout type, const void *p, size_t i)
{
    return type == LAYOUT_F32   ? vf_load((const float *)p + i)
           : type == LAYOUT_F16 ? vf_load_half((const half *)p + i)
                                : vf_load_bfloat((const uint16_t *)p + i);
}

/* sums[rows][vectors] += a[rows][depth] . b[depth][vectors], one step of depth after another, so
 * that a row's result does not depend on how many go together. Prefetches as much from `ahead` as
 * it reads from b. */
INLINE void multiply_add(vf *sums, size_t rows, size_t vectors, size_t depth, const float *a,
                         size_t a_stride, enum layout type, const void *b, size_t b_stride,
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

INLINE void float_tile(const struct panel *p, enum layout layout, size_t tile, size_t first,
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

INLINE void matmul_float(const struct panel *p, enum layout layout)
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

/* Turns a query's scores into weights, and returns the factor by which its earlier sums fade. */
INLINE float soften(float *scores, uint32_t visible, float *top, float *total)
{
    for (size_t t = visible; t < KV_PAGE; t++)
        scores[t] = -INFINITY;
    vf largest = vf_set(*top), sum = {0};
    UNROLL
    for (size_t t = 0; t < KV_PAGE; t += LANES)
        largest = vf_max(largest, vf_load(scores + t));
    float new_top = vf_largest(largest), fade = vf_exp(vf_set(*top - new_top))[0];
    for (size_t t = 0; t < KV_PAGE; t += LANES) {
        vf weight = vf_exp(vf_load(scores + t) - new_top);
        vf_store(scores + t, weight);
        sum += weight;
    }
    *top = new_top;
    *total = *total * fade + vf_sum(sum);
    return fade;
}

/* The first queries find the page in memory, and prefetch what is needed next. */
INLINE void attend_some(const struct page_attention *a, size_t first, size_t count)
{
    const size_t vectors = HEAD_UNIT / LANES, dim = a->dim, depth = a->visible[first + count - 1];
    const size_t quarter = 2 * KV_PAGE * dim / BANKS;
    const half *next = first ? a->keys : a->next;
    alignas(VEC_BYTES) float scores[SUMS][KV_PAGE];
    float fade[SUMS], *out = a->out + first * dim;

    for (size_t t = 0; t < depth; t += HEAD_UNIT) {
        vf sums[SUMS] = {0};
        multiply_add(
            sums, count, vectors, dim, a->queries + first * dim, dim, LAYOUT_F16, a->keys + t,
            KV_PAGE,
            (struct ahead){(const char *)(next + t * dim / BANKS), quarter * sizeof(half)});
        store_sums(scores[0] + t, KV_PAGE, sums, count, vectors);
    }
    for (size_t i = 0; i < count; i++)
        fade[i] =
            soften(scores[i], a->visible[first + i], &a->top[first + i], &a->total[first + i]);
    for (size_t j = 0; j < dim; j += HEAD_UNIT) {
        vf sums[SUMS] = {0};
        UNROLL
        for (size_t i = 0; i < count * vectors; i++)
            sums[i] =
                fade[i / vectors] * vf_load(out + i / vectors * dim + j + i % vectors * LANES);
        multiply_add(sums, count, vectors, depth, scores[0], KV_PAGE, LAYOUT_F16, a->values + j,
                     dim,
                     (struct ahead){(const char *)(next + (dim + j) * KV_PAGE / BANKS),
                                    quarter * sizeof(half)});
        store_sums(out + j, dim, sums, count, vectors);
    }
}

static void attend(const struct page_attention *a)
{
    const size_t most = min_size(SUMS * LANES / HEAD_UNIT, 6);
    size_t i = 0;
    for (; i + most <= a->n_queries && a->n_queries - i != 4; i += most)
        attend_some(a, i, most);
    for (; i + 2 <= a->n_queries; i += 2)
        attend_some(a, i, 2);
    if (i < a->n_queries)
        attend_some(a, i, 1);
}

static void set_float_kernels(struct kernels *k)
{
    SET_FLOAT_KERNELS(k->few, matmul_float);
    SET_FLOAT_KERNELS(k->many, matmul_float);
    k->attend = attend;
}
