/* Attention on one page: scores, weights, and the weighted values.
 *
 * Both products run in tiles of a few queries. The scale of a quantised key goes into its block's
 * sum, and that of a value into its weight. Many queries share the unpacking of each strip, which
 * leaves the arithmetic as it is.
 */
#include <math.h>

#include "compute/cpu/simd/strips.h"

enum { MANY_QUERIES = 2 * TILE_QUERIES };

typedef float page_row[KV_PAGE];

/* What one of these queries sees. */
INLINE struct visible seen_by(const struct page_attention *a, size_t first, size_t count)
{
    return (struct visible){a->visible[first].begin, a->visible[first + count - 1].end};
}

INLINE const uint8_t *in_next_page(const struct page_attention *a, const uint8_t *p)
{
    return a->next + (p - a->keys);
}

/* The first queries find the keys or values in memory, and prefetch those of the next page. */
INLINE struct ahead part_ahead(const struct page_attention *a, enum trit_kv_type type,
                               const uint8_t *part, size_t first)
{
    return (struct ahead){(const char *)(first ? part : in_next_page(a, part)),
                          kv_bytes(type, KV_PAGE * a->dim) / BANKS};
}

INLINE vf load_scales(const struct page_attention *a, enum trit_kv_type type, const uint8_t *part,
                      size_t channel, size_t position)
{
    const uint8_t *p = part + kv_scales_offset(type, a->dim, channel) + position * sizeof(half);
    __builtin_prefetch(in_next_page(a, p));
    return vf_load_half((const half *)p);
}

/* The part of the scores at the strip from position t that comes from channel j on: one block, or
 * in F16 all of the head. */
INLINE void score_strip(const struct page_attention *a, page_row *scores, size_t first,
                        struct tiling tile, size_t t, size_t j, const void *strip,
                        struct ahead *ahead)
{
    const bool scaled = tile.type != TRIT_KV_F16;
    const size_t dim = a->dim, vectors = tile_vectors(tile.queries);
    struct strip_product p = {a->queries + first * dim + j, dim, scaled ? KV_BLOCK : dim, strip, 0};
    for (; p.column < STRIP / 2; p.column += tile_step(tile)) {
        vf sums[TILE_QUERIES * STRIP_VECTORS] = {0};
        add_rows(sums, tile, p, ahead);
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            const size_t at = t + p.column + tile_column(v);
            vf scale = {0};
            if (scaled)
                scale = load_scales(a, tile.type, a->keys, j, at) * (1 / tile_gain(tile.type, v));
            UNROLL
            for (size_t i = 0; i < tile.queries; i++) {
                float *score = scores[first + i] + at;
                const vf sum = sums[i * vectors + v];
                vf_store(score, scaled ? vf_fma(sum, scale, vf_load(score)) : sum);
            }
        }
    }
}

INLINE void score_few(const struct page_attention *a, page_row *scores, size_t first,
                      struct tiling tile)
{
    const struct visible seen = seen_by(a, first, tile.queries);
    struct ahead ahead = part_ahead(a, tile.type, a->keys, first);
    for (size_t t = (size_t)seen.begin / STRIP * STRIP; t < seen.end; t += STRIP)
        for (size_t j = 0; j < a->dim; j += tile.type == TRIT_KV_F16 ? a->dim : KV_BLOCK)
            score_strip(a, scores, first, tile, t, j,
                        a->keys + kv_bytes(tile.type, key_element(a->dim, t, j)), &ahead);
}

/* The first `count` queries, which are whole tiles. */
INLINE void score_many(const struct page_attention *a, page_row *scores, size_t count,
                       struct tiling tile)
{
    const struct visible seen = seen_by(a, 0, count);
    alignas(CACHE_LINE) float unpacked[KV_BLOCK][STRIP];
    for (size_t t = (size_t)seen.begin / STRIP * STRIP; t < seen.end; t += STRIP)
        for (size_t j = 0; j < a->dim; j += KV_BLOCK) {
            const uint8_t *strip = a->keys + kv_bytes(tile.type, key_element(a->dim, t, j));
            unpack_strip(unpacked, tile.type, strip, KV_BLOCK, in_next_page(a, strip));
            for (size_t first = 0; first < count; first += tile.queries)
                score_strip(a, scores, first, tile, t, j, unpacked, NULL);
        }
}

/* Turns scores into weights, and gives the factor by which each query's earlier sums fade. */
static void soften(const struct page_attention *a, page_row *scores, float *fade)
{
    const size_t n = a->n_queries;
    for (size_t i = 0; i < n; i++) {
        for (size_t t = 0; t < a->visible[i].begin; t++)
            scores[i][t] = -INFINITY;
        for (size_t t = a->visible[i].end; t < KV_PAGE; t++)
            scores[i][t] = -INFINITY;
        vf largest = vf_set(a->top[i]);
        UNROLL
        for (size_t t = 0; t < KV_PAGE; t += LANES)
            largest = vf_max(largest, vf_load(scores[i] + t));
        const float top = vf_largest(largest);
        fade[i] = a->top[i] - top;
        a->top[i] = top;
    }
    for (size_t i = 0; i < n; i += LANES)
        vf_store(fade + i, vf_exp_unchecked(vf_load(fade + i)));
    for (size_t i = 0; i < n; i++) {
        const vf top = vf_set(a->top[i]);
        vf sum = {0};
        UNROLL
        for (size_t t = 0; t < KV_PAGE; t += LANES) {
            const vf weight = vf_exp_unchecked(vf_load(scores[i] + t) - top);
            vf_store(scores[i] + t, weight);
            sum += weight;
        }
        a->total[i] = a->total[i] * fade[i] + vf_sum(sum);
    }
}

/* `out` is at the strip's first channel. */
INLINE void weigh_tile(float *out, size_t dim, const float *fade, struct tiling tile,
                       struct strip_product p, struct ahead *ahead)
{
    const size_t vectors = tile_vectors(tile.queries);
    vf sums[TILE_QUERIES * STRIP_VECTORS];
    UNROLL
    for (size_t i = 0; i < tile.queries * vectors; i++)
        sums[i] = fade[i / vectors] * tile_gain(tile.type, i) *
                  vf_load(out + i / vectors * dim + p.column + tile_column(i % vectors));
    add_rows(sums, tile, p, ahead);
    UNROLL
    for (size_t i = 0; i < tile.queries * vectors; i++)
        vf_store(out + i / vectors * dim + p.column + tile_column(i % vectors),
                 sums[i] * (1 / tile_gain(tile.type, i)));
}

/* The same for a narrow strip, which may not fill a vector. */
INLINE void weigh_narrow(float *out, size_t dim, const float *fade, size_t queries,
                         struct strip_product p)
{
    const size_t n = min_size(LANES, NARROW_STRIP);
    for (size_t column = 0; column < NARROW_STRIP; column += n) {
        vf sums[TILE_QUERIES];
        UNROLL
        for (size_t i = 0; i < queries; i++)
            sums[i] = fade[i] * load_some(out + i * dim + column, n);
        for (size_t j = 0; j < p.depth; j++) {
            const vf values = load_few_halves((const half *)p.strip + j * NARROW_STRIP + column, n);
            UNROLL
            for (size_t i = 0; i < queries; i++)
                sums[i] = vf_fma(vf_set(p.factors[i * p.stride + j]), values, sums[i]);
        }
        UNROLL
        for (size_t i = 0; i < queries; i++)
            store_some(out + i * dim + column, sums[i], n);
    }
}

/* The strip from channel j, given from the first position that one of the queries sees. No others
 * are read: a weight of 0 would not hide a NaN. */
INLINE void weigh_strip(const struct page_attention *a, page_row *weights, const float *fade,
                        size_t first, struct tiling tile, size_t j, const void *strip,
                        struct ahead *ahead)
{
    const struct visible seen = seen_by(a, first, tile.queries);
    struct strip_product p = {weights[first] + seen.begin, KV_PAGE, (size_t)(seen.end - seen.begin),
                              strip, 0};
    float *out = a->out + first * a->dim + j;
    alignas(VEC_BYTES) page_row scaled[TILE_QUERIES];

    if (tile.type != TRIT_KV_F16) {
        for (size_t t = 0; t < KV_PAGE; t += LANES) {
            const vf scale = load_scales(a, tile.type, a->values, j, t);
            UNROLL
            for (size_t i = 0; i < tile.queries; i++)
                vf_store(scaled[i] + t, vf_load(weights[first + i] + t) * scale);
        }
        p.factors = scaled[0] + seen.begin;
    } else if (value_strip_width(a->dim, j) < STRIP) {
        weigh_narrow(out, a->dim, fade + first, tile.queries, p);
        return;
    }
    for (; p.column < STRIP / 2; p.column += tile_step(tile))
        weigh_tile(out, a->dim, fade + first, tile, p, ahead);
}

INLINE void weigh_few(const struct page_attention *a, page_row *weights, const float *fade,
                      size_t first, struct tiling tile)
{
    const size_t begin = a->visible[first].begin;
    struct ahead ahead = part_ahead(a, tile.type, a->values, first);
    for (size_t j = 0; j < a->dim; j += value_strip_width(a->dim, j))
        weigh_strip(a, weights, fade, first, tile, j,
                    a->values + kv_bytes(tile.type, value_element(a->dim, begin, j)), &ahead);
}

INLINE void weigh_many(const struct page_attention *a, page_row *weights, const float *fade,
                       size_t count, struct tiling tile)
{
    alignas(CACHE_LINE) float unpacked[KV_PAGE][STRIP];
    for (size_t j = 0; j < a->dim; j += STRIP) {
        const uint8_t *strip = a->values + kv_bytes(tile.type, value_element(a->dim, 0, j));
        unpack_strip(unpacked, tile.type, strip, seen_by(a, 0, count).end, in_next_page(a, strip));
        for (size_t first = 0; first < count; first += tile.queries)
            weigh_strip(a, weights, fade, first, tile, j, unpacked[a->visible[first].begin], NULL);
    }
}

/* Both products are compiled for each tiling. `i` is the first of a few queries, or the number of
 * many. */
struct attention_products {
    void (*score)(const struct page_attention *a, page_row *scores, size_t i);
    void (*weigh)(const struct page_attention *a, page_row *weights, const float *fade, size_t i);
};

#define DEFINE_PRODUCTS(name, kind, ...)                                                           \
    static void score_##name(const struct page_attention *a, page_row *scores, size_t i)           \
    {                                                                                              \
        score_##kind(a, scores, i, (struct tiling){__VA_ARGS__});                                  \
    }                                                                                              \
    static void weigh_##name(const struct page_attention *a, page_row *weights, const float *fade, \
                             size_t i)                                                             \
    {                                                                                              \
        weigh_##kind(a, weights, fade, i, (struct tiling){__VA_ARGS__});                           \
    }
#define DEFINE_FEW(type, n) DEFINE_PRODUCTS(type##_##n, few, TRIT_KV_##type, n, false)
#define LIST_FEW(type, n) [TRIT_KV_##type][n] = {score_##type##_##n, weigh_##type##_##n},
#define FOR_COUNTS(f, type) f(type, 1) f(type, 2) f(type, 3) f(type, 4) f(type, 5) f(type, 6)
#define FOR_FEW(f) FOR_COUNTS(f, F16) FOR_COUNTS(f, Q8_0) FOR_COUNTS(f, Q4_0)

FOR_FEW(DEFINE_FEW)
DEFINE_PRODUCTS(Q8_0, many, TRIT_KV_Q8_0, TILE_QUERIES, true)
DEFINE_PRODUCTS(Q4_0, many, TRIT_KV_Q4_0, TILE_QUERIES, true)

static const struct attention_products FEW[][TILE_QUERIES + 1] = {FOR_FEW(LIST_FEW)};
static const struct attention_products MANY[] = {
    [TRIT_KV_Q8_0] = {score_Q8_0, weigh_Q8_0},
    [TRIT_KV_Q4_0] = {score_Q4_0, weigh_Q4_0},
};

/* How many of the queries share the unpacking. F16 needs next to none. */
static size_t sharing(enum trit_kv_type type, size_t n)
{
    return type == TRIT_KV_F16 || n < MANY_QUERIES ? 0 : n - n % TILE_QUERIES;
}

/* Full tiles, but two middling ones in place of a full one and a small one. */
static size_t tile_queries(size_t left)
{
    return left <= TILE_QUERIES ? left : left <= TILE_QUERIES + 2 ? 4 : TILE_QUERIES;
}

static void score_page(const struct page_attention *a, page_row *scores)
{
    const enum trit_kv_type type = a->format.keys;
    const size_t n = a->n_queries, many = sharing(type, n);
    if (type != TRIT_KV_F16)
        memset(scores, 0, n * sizeof *scores);
    if (many)
        MANY[type].score(a, scores, many);
    for (size_t i = many; i < n; i += tile_queries(n - i))
        FEW[type][tile_queries(n - i)].score(a, scores, i);
}

static void weigh_page(const struct page_attention *a, page_row *weights, const float *fade)
{
    const enum trit_kv_type type = a->format.values;
    const size_t n = a->n_queries, many = sharing(type, n);
    if (many)
        MANY[type].weigh(a, weights, fade, many);
    for (size_t i = many; i < n; i += tile_queries(n - i))
        FEW[type][tile_queries(n - i)].weigh(a, weights, fade, i);
}

static void attend(const struct page_attention *a)
{
    static_assert(MAX_QUERIES % LANES == 0, "fades are worked on in whole vectors");
    alignas(CACHE_LINE) page_row scores[MAX_QUERIES];
    alignas(CACHE_LINE) float fade[MAX_QUERIES] = {0};
    score_page(a, scores);
    soften(a, scores, fade);
    weigh_page(a, scores, fade);
}

static void set_attention_kernels(struct kernels *k)
{
    k->attend = attend;
}
