/* Attention on one page: scores, weights, and the weighted values.
 *
 * Both products read a strip (see kv_page.h) as it is stored, for a few queries at a time. Codes
 * are multiplied as they are: the scale of a key goes into its block's sum, and that of a value
 * into its weight. Every sum runs in one order however the queries are grouped.
 */
#include <math.h>

enum { TILE_QUERIES = 6, STRIP_VECTORS = STRIP / LANES };

typedef float page_row[KV_PAGE];

/* A tile is the sums of some queries over some vectors of a strip. Vectors go in pairs, half a
 * strip apart, since those share their bytes in Q4_0. */
INLINE size_t tile_vectors(size_t queries)
{
    return queries * STRIP_VECTORS <= VEC_REGISTERS * 3 / 4 ? STRIP_VECTORS : STRIP_VECTORS / 2;
}

INLINE size_t tile_column(size_t vector)
{
    return vector / 2 * LANES + vector % 2 * (STRIP / 2);
}

/* What load_pair leaves a vector multiplied by. Being a power of two, it changes no rounding. */
INLINE float tile_gain(enum trit_kv_type type, size_t vector)
{
    return type == TRIT_KV_Q4_0 && vector % 2 == 0 ? 0x1p28f : 1;
}

INLINE void load_pair(vf *pair, enum trit_kv_type type, const uint8_t *row, size_t column)
{
    if (type == TRIT_KV_F16) {
        pair[0] = vf_load_half((const half *)row + column);
        pair[1] = vf_load_half((const half *)row + column + STRIP / 2);
    } else if (type == TRIT_KV_Q8_0) {
        pair[0] = vf_from_int(vi_load_bytes(row + column));
        pair[1] = vf_from_int(vi_load_bytes(row + column + STRIP / 2));
    } else {
        const vi both = vi_load_bytes(row + column);
        pair[0] = vf_from_int((vi)((vu)both << 28));
        pair[1] = vf_from_int(both >> 4);
    }
}

/* One side of a product: a row of factors for each query, and the strip's rows to go with them. */
struct strip_product {
    const float *factors;
    size_t stride, depth;
    const uint8_t *strip;
    size_t column; /* where the tile begins */
};

INLINE void add_row(vf *sums, size_t queries, enum trit_kv_type type, struct strip_product p,
                    size_t j)
{
    const size_t vectors = tile_vectors(queries);
    UNROLL
    for (size_t v = 0; v < vectors; v += 2) {
        vf pair[2];
        load_pair(pair, type, p.strip + j * kv_bytes(type, STRIP), p.column + tile_column(v));
        UNROLL
        for (size_t i = 0; i < queries; i++) {
            const vf factor = vf_set(p.factors[i * p.stride + j]);
            sums[i * vectors + v] = vf_fma(factor, pair[0], sums[i * vectors + v]);
            sums[i * vectors + v + 1] = vf_fma(factor, pair[1], sums[i * vectors + v + 1]);
        }
        RELOAD();
    }
}

/* Prefetches as much as it reads, and moves `ahead` on by that. */
INLINE void add_rows(vf *sums, size_t queries, enum trit_kv_type type, struct strip_product p,
                     struct ahead *ahead)
{
    size_t j = 0;
    for (; j + BANKS <= p.depth; j += BANKS) {
        UNROLL
        for (size_t bank = 0; bank < BANKS; bank++) {
            __builtin_prefetch(ahead->start + bank * ahead->stride);
            add_row(sums, queries, type, p, j + bank);
        }
        ahead->start += kv_bytes(type, tile_vectors(queries) * LANES);
    }
    for (; j < p.depth; j++)
        add_row(sums, queries, type, p, j);
}

/* The first queries find the page in memory, and prefetch the same part of the next one. */
INLINE struct ahead part_ahead(const struct page_attention *a, enum trit_kv_type type,
                               const uint8_t *part, size_t first)
{
    const uint8_t *next = first ? part : a->next + (part - a->keys);
    return (struct ahead){(const char *)next, kv_bytes(type, KV_PAGE * a->dim) / BANKS};
}

/* The scales of a block, whose like in the next page are prefetched. */
INLINE const half *scales_at(const struct page_attention *a, enum trit_kv_type type,
                             const uint8_t *part, size_t channel, size_t position)
{
    const uint8_t *scales =
        part + kv_scales_offset(type, a->dim, channel) + position * sizeof(half);
    __builtin_prefetch(a->next + (scales - a->keys));
    return (const half *)scales;
}

INLINE void score_tile(const struct page_attention *a, page_row *scores, size_t first,
                       size_t queries, enum trit_kv_type type, size_t t, size_t column,
                       struct ahead *ahead)
{
    const size_t dim = a->dim, vectors = tile_vectors(queries);
    const size_t run = type == TRIT_KV_F16 ? dim : KV_BLOCK;
    for (size_t j = 0; j < dim; j += run) {
        vf sums[TILE_QUERIES * STRIP_VECTORS] = {0};
        const uint8_t *strip = a->keys + kv_bytes(type, key_element(dim, t, j));
        add_rows(sums, queries, type,
                 (struct strip_product){a->queries + first * dim + j, dim, run, strip, column},
                 ahead);
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            const size_t at = t + column + tile_column(v);
            vf scale = {0};
            if (type != TRIT_KV_F16)
                scale = vf_load_half(scales_at(a, type, a->keys, j, at)) * (1 / tile_gain(type, v));
            UNROLL
            for (size_t i = 0; i < queries; i++) {
                float *score = scores[first + i] + at;
                const vf sum = sums[i * vectors + v];
                vf_store(score, type == TRIT_KV_F16 ? sum
                                : j                 ? vf_fma(sum, scale, vf_load(score))
                                                    : sum * scale);
            }
        }
    }
}

INLINE void score(const struct page_attention *a, page_row *scores, size_t first, size_t queries,
                  enum trit_kv_type type)
{
    const size_t begin = a->visible[first].begin, end = a->visible[first + queries - 1].end;
    struct ahead ahead = part_ahead(a, type, a->keys, first);
    for (size_t t = begin / STRIP * STRIP; t < end; t += STRIP)
        for (size_t column = 0; column < STRIP / 2; column += tile_vectors(queries) / 2 * LANES)
            score_tile(a, scores, first, queries, type, t, column, &ahead);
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
        vf_store(fade + i, vf_exp(vf_load(fade + i)));
    for (size_t i = 0; i < n; i++) {
        const vf top = vf_set(a->top[i]);
        vf sum = {0};
        UNROLL
        for (size_t t = 0; t < KV_PAGE; t += LANES) {
            const vf weight = vf_exp(vf_load(scores[i] + t) - top);
            vf_store(scores[i] + t, weight);
            sum += weight;
        }
        a->total[i] = a->total[i] * fade[i] + vf_sum(sum);
    }
}

/* `out` is at the strip's first channel. */
INLINE void weigh_tile(float *out, size_t dim, const float *fade, size_t queries,
                       enum trit_kv_type type, struct strip_product p, struct ahead *ahead)
{
    const size_t vectors = tile_vectors(queries);
    vf sums[TILE_QUERIES * STRIP_VECTORS];
    UNROLL
    for (size_t i = 0; i < queries * vectors; i++)
        sums[i] = fade[i / vectors] * tile_gain(type, i) *
                  vf_load(out + i / vectors * dim + p.column + tile_column(i % vectors));
    add_rows(sums, queries, type, p, ahead);
    UNROLL
    for (size_t i = 0; i < queries * vectors; i++)
        vf_store(out + i / vectors * dim + p.column + tile_column(i % vectors),
                 sums[i] * (1 / tile_gain(type, i)));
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

/* Reads only positions that one of the queries sees: a weight of 0 would not hide a NaN. */
INLINE void weigh(const struct page_attention *a, page_row *weights, const float *fade,
                  size_t first, size_t queries, enum trit_kv_type type)
{
    const size_t begin = a->visible[first].begin, end = a->visible[first + queries - 1].end;
    const size_t dim = a->dim;
    struct ahead ahead = part_ahead(a, type, a->values, first);
    alignas(VEC_BYTES) page_row scaled[TILE_QUERIES];
    struct strip_product p = {.factors = (type == TRIT_KV_F16 ? weights[first] : scaled[0]) + begin,
                              .stride = KV_PAGE,
                              .depth = end - begin};

    for (size_t j = 0; j < dim; j += value_strip_width(dim, j)) {
        float *out = a->out + first * dim + j;
        p.strip = a->values + kv_bytes(type, value_element(dim, begin, j));
        if (type == TRIT_KV_F16 && value_strip_width(dim, j) < STRIP) {
            weigh_narrow(out, dim, fade + first, queries, p);
            continue;
        }
        for (size_t t = 0; type != TRIT_KV_F16 && t < KV_PAGE; t += LANES) {
            const vf scale = vf_load_half(scales_at(a, type, a->values, j, t));
            UNROLL
            for (size_t i = 0; i < queries; i++)
                vf_store(scaled[i] + t, vf_load(weights[first + i] + t) * scale);
        }
        for (p.column = 0; p.column < STRIP / 2; p.column += tile_vectors(queries) / 2 * LANES)
            weigh_tile(out, dim, fade + first, queries, type, p, &ahead);
    }
}

/* Both products are compiled for each type and each number of queries. */
struct attention_tiles {
    void (*score)(const struct page_attention *a, page_row *scores, size_t first);
    void (*weigh)(const struct page_attention *a, page_row *weights, const float *fade,
                  size_t first);
};

#define DEFINE_TILES(type, n)                                                                      \
    static void score_##type##_##n(const struct page_attention *a, page_row *scores, size_t first) \
    {                                                                                              \
        score(a, scores, first, n, TRIT_KV_##type);                                                \
    }                                                                                              \
    static void weigh_##type##_##n(const struct page_attention *a, page_row *weights,              \
                                   const float *fade, size_t first)                                \
    {                                                                                              \
        weigh(a, weights, fade, first, n, TRIT_KV_##type);                                         \
    }
#define LIST_TILES(type, n) [TRIT_KV_##type][(n)-1] = {score_##type##_##n, weigh_##type##_##n},
#define FOR_COUNTS(f, type) f(type, 1) f(type, 2) f(type, 3) f(type, 4) f(type, 5) f(type, 6)
#define FOR_TILES(f) FOR_COUNTS(f, F16) FOR_COUNTS(f, Q8_0) FOR_COUNTS(f, Q4_0)

FOR_TILES(DEFINE_TILES)

/* Full tiles, but two middling ones in place of a full one and a small one. */
static size_t tile_queries(size_t left)
{
    return left <= TILE_QUERIES ? left : left <= TILE_QUERIES + 2 ? 4 : TILE_QUERIES;
}

static void attend(const struct page_attention *a)
{
    static const struct attention_tiles tiles[][TILE_QUERIES] = {FOR_TILES(LIST_TILES)};
    static_assert(MAX_QUERIES % LANES == 0, "fades are worked on in whole vectors");
    alignas(VEC_BYTES) page_row scores[MAX_QUERIES];
    alignas(VEC_BYTES) float fade[MAX_QUERIES] = {0};
    const size_t n = a->n_queries;

    for (size_t i = 0; i < n; i += tile_queries(n - i))
        tiles[a->format.keys][tile_queries(n - i) - 1].score(a, scores, i);
    soften(a, scores, fade);
    for (size_t i = 0; i < n; i += tile_queries(n - i))
        tiles[a->format.values][tile_queries(n - i) - 1].weigh(a, scores, fade, i);
}

static void set_attention_kernels(struct kernels *k)
{
    k->attend = attend;
}
