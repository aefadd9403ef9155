/* Products with bit planes, by table look-up.
 *
 * A nibble of weights picks a byte from its quad's table of sums, so one shuffle does four
 * multiply-adds in every byte of a vector. The 32 bytes that a row picks in a group are never
 * widened. They are added modulo 256, and also averaged in a tree of five levels, each of which
 * rounds up by at most a half. So 32 times that mean exceeds the true sum by 0 to 80, and the sum
 * modulo 256 says by exactly how much. That is three instructions for each look-up.
 */
#include "compute/cpu/simd/planes.h"

enum {
    LEVELS = 5,
    /* A stream is one plane of a vector's worth of rows. Streams run together to share a table. */
    STREAMS = VEC_REGISTERS / 8,
};

static_assert(1 << LEVELS == QUADS && LEVELS * QUADS / 2 <= UINT8_MAX, "the excess is ambiguous");
static_assert(3 * QUADS * UINT8_MAX <= INT16_MAX, "a group's weighted planes overflow");

struct stream {
    vb wrapped;
    vb means[LEVELS + 1]; /* of the unfinished subtrees */
};

/* A slab's nibbles, one to a byte, for when many tokens will use them. */
struct unpacked {
    alignas(CACHE_LINE) uint8_t nibbles[QUADS][2][TILE];
    float scales[TILE];
};

INLINE void stream_add(struct stream *s, size_t quad, vb picked)
{
    s->wrapped = quad ? s->wrapped + picked : picked;
    size_t level = (size_t)__builtin_ctzl(~quad);
    UNROLL
    for (size_t below = 0; below < level; below++)
        picked = vb_mean(s->means[below], picked);
    s->means[level] = picked;
}

/* The exact sums of half the rows, times `weight`. */
INLINE vw stream_sum(const struct stream *s, int8_t weight, int upper)
{
    vb mean = s->means[LEVELS];
    vb excess = ((vb)((vw)mean << LEVELS) & (uint8_t)(UINT8_MAX << LEVELS)) - s->wrapped;
    return vw_weigh(mean, (int8_t)(weight * QUADS), excess, (int8_t)-weight, upper);
}

/* Scales the finished planes of the rows from `lane` into `out`. */
INLINE void accumulate(float *out, enum layout layout, const struct stream *planes,
                       const void *slab, const struct unpacked *unpacked, size_t lane,
                       const struct cell_tables *x)
{
    /* A table entry exceeds the sum of its chosen values by the magnitude of the negative ones,
     * and each weight is one less than its planes say. */
    int32_t surplus = x->positive + x->negative * (layout == LAYOUT_BITS2 ? 2 : 1);
    /* Under these upper bits, a word is the float 2^23 + word. */
    const vw exponent = (vw){0} + 0x4b00;
    vf zero = vf_set((float)(surplus + (1 << 23))), scale = vf_set(x->scale);
    UNROLL
    for (int upper = 0; upper < 2; upper++) {
        vw sums = stream_sum(&planes[0], layout == LAYOUT_BITS1 ? 2 : 1, upper);
        if (layout != LAYOUT_BITS1)
            sums += stream_sum(&planes[1], layout == LAYOUT_BITS2 ? 2 : 1, upper);
        UNROLL
        for (int i = 0; i < 2; i++) {
            size_t row = plane_row(lane + 8 * upper + 4 * i);
            vf d =
                unpacked ? vf_load(unpacked->scales + row) : vf_load_half((const half *)slab + row);
            vf dot = (vf)vi_zip(sums, exponent, i) - zero;
            vf_store(out + row, vf_fma(dot, d * scale, vf_load(out + row)));
        }
    }
}

/* out += slab . x, with the nibbles from `unpacked` unless that is NULL. */
INLINE void multiply_slab(float *out, enum layout layout, const void *slab,
                          const struct unpacked *unpacked, const struct cell_tables *x)
{
    const size_t planes = plane_count(layout), bytes = layout_info(layout).slab_bytes;
    const size_t vectors = min_size(STREAMS / planes, TILE / VEC_BYTES),
                 width = vectors * VEC_BYTES;
    for (size_t lane = 0; lane < TILE; lane += width) {
        struct stream streams[STREAMS];
        UNROLL
        for (size_t q = 0; q < QUADS; q++) {
            /* Spread evenly over the work, or the prefetches wait for each other. */
            const size_t lines = bytes / CACHE_LINE * width / TILE;
            for (size_t i = lines * q / QUADS; !unpacked && i < lines * (q + 1) / QUADS; i++)
                prefetch(slab, PF_DIST + lane * (bytes / TILE) + i * CACHE_LINE);
            vb table = vb_table(x->sums[q]);
            UNROLL
            for (size_t s = 0; s < vectors * planes; s++) {
                size_t at = lane + s / planes * VEC_BYTES;
                vb index = unpacked ? vb_load(&unpacked->nibbles[q][s % planes][at])
                                    : plane_nibbles(layout, slab, s % planes, q, at);
                stream_add(&streams[s], q, vb_lookup(table, index));
            }
        }
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            accumulate(out, layout, &streams[v * planes], slab, unpacked, lane + v * VEC_BYTES, x);
    }
}

INLINE void lookup_few(const struct panel *p, enum layout layout)
{
    const uint8_t *slab = p->weights;
    memset(p->out, 0, p->n_tokens * sizeof *p->out);
    for (size_t tile = 0; tile < p->n_tiles; tile++) {
        const struct cell_tables *x = p->cells;
        for (size_t s = 0; s < p->n_slabs; s++, slab += layout_info(layout).slab_bytes)
            for (size_t t = 0; t < p->n_tokens; t++)
                multiply_slab(p->out[t] + tile * TILE, layout, slab, NULL, x++);
    }
}

INLINE void unpack(struct unpacked *restrict u, enum layout layout, const void *restrict slab)
{
    for (size_t lane = 0; lane < TILE; lane += VEC_BYTES) {
        UNROLL
        for (size_t q = 0; q < QUADS; q++) {
            UNROLL
            for (size_t plane = 0; plane < plane_count(layout); plane++)
                vb_store(&u->nibbles[q][plane][lane], plane_nibbles(layout, slab, plane, q, lane));
        }
    }
    for (size_t row = 0; row < TILE; row += LANES)
        vf_store(u->scales + row, vf_load_half((const half *)slab + row));
}

INLINE void lookup_many(const struct panel *p, enum layout layout)
{
    const size_t bytes = layout_info(layout).slab_bytes;
    const size_t lines = ceil_div(bytes / CACHE_LINE, p->n_tokens);
    struct unpacked unpacked[PANEL_ROWS / TILE];
    const struct cell_tables *x = p->cells;
    memset(p->out, 0, p->n_tokens * sizeof *p->out);
    for (size_t s = 0; s < p->n_slabs; s++) {
        const uint8_t *slab = (const uint8_t *)p->weights + s * bytes;
        for (size_t tile = 0; tile < p->n_tiles; tile++)
            unpack(&unpacked[tile], layout, slab + tile * p->n_slabs * bytes);
        for (size_t t = 0; t < p->n_tokens; t++, x++)
            for (size_t tile = 0; tile < p->n_tiles; tile++) {
                for (size_t i = t * lines; i < (t + 1) * lines; i++)
                    prefetch(slab, (tile * p->n_slabs + 1) * bytes + i * CACHE_LINE);
                multiply_slab(p->out[t] + tile * TILE, layout, NULL, &unpacked[tile], x);
            }
    }
}

DEFINE_PLANE_KERNELS(lookup_few)
DEFINE_PLANE_KERNELS(lookup_many)

static void set_lookup_kernels(struct kernels *k)
{
    SET_PLANE_KERNELS(k->few, lookup_few, FORM_TABLES);
    SET_PLANE_KERNELS(k->many, lookup_many, FORM_TABLES);
}
