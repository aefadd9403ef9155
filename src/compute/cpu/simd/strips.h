/* Products of a few rows of floats with a strip of a KV page (see kv_page.h), read as it is stored.
 * Codes are multiplied as they are, without their scales. Each sum takes the strip's rows in order,
 * however many sums go together. */

enum { TILE_QUERIES = 6, STRIP_VECTORS = STRIP / LANES };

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

/* Does load_pair once for all the tiles that are to follow, and prefetches as much from `next`. */
INLINE void unpack_strip(float (*out)[STRIP], enum trit_kv_type type, const uint8_t *strip,
                         size_t depth, const uint8_t *next)
{
    for (size_t j = 0; j < depth; j++) {
        __builtin_prefetch(next + j * kv_bytes(type, STRIP));
        UNROLL
        for (size_t column = 0; column < STRIP / 2; column += LANES) {
            vf pair[2];
            load_pair(pair, type, strip + j * kv_bytes(type, STRIP), column);
            vf_store(out[j] + column, pair[0]);
            vf_store(out[j] + column + STRIP / 2, pair[1]);
        }
    }
}

/* How a tile is computed. All of it is constant where it is used. */
struct tiling {
    enum trit_kv_type type;
    size_t queries;
    bool unpacked; /* the strip comes from unpack_strip */
};

/* A row of factors for each query, and the strip's rows to go with them. */
struct strip_product {
    const float *factors;
    size_t stride, depth;
    const void *strip;
    size_t column; /* where the tile begins */
};

INLINE size_t tile_step(struct tiling tile)
{
    return tile_vectors(tile.queries) / 2 * LANES;
}

INLINE void add_row(vf *sums, struct tiling tile, struct strip_product p, size_t j)
{
    const size_t vectors = tile_vectors(tile.queries);
    UNROLL
    for (size_t v = 0; v < vectors; v += 2) {
        const size_t column = p.column + tile_column(v);
        vf pair[2];
        if (tile.unpacked) {
            pair[0] = vf_load((const float *)p.strip + j * STRIP + column);
            pair[1] = vf_load((const float *)p.strip + j * STRIP + column + STRIP / 2);
        } else {
            load_pair(pair, tile.type, (const uint8_t *)p.strip + j * kv_bytes(tile.type, STRIP),
                      column);
        }
        UNROLL
        for (size_t i = 0; i < tile.queries; i++) {
            const vf factor = vf_set(p.factors[i * p.stride + j]);
            vf_accumulate(&sums[i * vectors + v], factor, pair[0]);
            vf_accumulate(&sums[i * vectors + v + 1], factor, pair[1]);
        }
        RELOAD();
    }
}

/* Prefetches as much as it reads of a page, and moves `ahead` on by that. */
INLINE void add_rows(vf *sums, struct tiling tile, struct strip_product p, struct ahead *ahead)
{
    size_t j = 0;
    for (; j + BANKS <= p.depth; j += BANKS) {
        UNROLL
        for (size_t bank = 0; bank < BANKS; bank++) {
            if (!tile.unpacked)
                __builtin_prefetch(ahead->start + bank * ahead->stride);
            add_row(sums, tile, p, j + bank);
        }
        if (!tile.unpacked)
            ahead->start += kv_bytes(tile.type, 2 * tile_step(tile));
    }
    for (; j < p.depth; j++)
        add_row(sums, tile, p, j);
}
