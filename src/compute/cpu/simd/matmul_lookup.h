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

struct lookup_stream {
    vb wrapped;
    vb means[LEVELS + 1]; /* of the unfinished subtrees */
};

/* A slab's nibbles, one to a byte, for when many tokens will use them. */
struct unpacked {
    alignas(CACHE_LINE) uint8_t nibbles[2][QUADS][TILE];
    float scales[TILE];
};

INLINE void stream_add(struct lookup_stream *s, size_t quad, vb picked)
{
    s->wrapped = quad ? s->wrapped + picked : picked;
    size_t level = (size_t)__builtin_ctzl(~quad);
    UNROLL
    for (size_t below = 0; below < level; below++)
        picked = vb_mean(s->means[below], picked);
    s->means[level] = picked;
}

/* Clang reuses no load across this or a prefetch. So both come only between the pairs of quads that
 * share a byte. */
INLINE void stream_settle(struct lookup_stream *s, size_t quad)
{
    SETTLE(s->wrapped);
    SETTLE(s->means[__builtin_ctzl(~quad)]);
}

/* The exact sums of half the rows, times `weight`. */
INLINE vw stream_sum(const struct lookup_stream *s, int8_t weight, int upper)
{
    vb mean = s->means[LEVELS];
    vb excess = ((vb)((vw)mean << LEVELS) & (uint8_t)(UINT8_MAX << LEVELS)) - s->wrapped;
    return vw_weigh(mean, (int8_t)(weight * QUADS), excess, (int8_t)-weight, upper);
}

/* Scales the finished planes of the rows from `lane` into `out`. */
INLINE void accumulate(float *out, enum matrix_layout layout, const struct lookup_stream *plane0,
                       const struct lookup_stream *plane1, const void *slab, bool packed,
                       size_t lane, const struct cell_tables *x)
{
    /* A table entry exceeds the sum of its chosen values by the magnitude of the negative ones,
     * and each weight is one less than its planes say. */
    int32_t surplus = x->positive + x->negative * (layout == LAYOUT_BITS2 ? 2 : 1);
    /* Under these upper bits, a word is the float 2^23 + word. */
    const vw exponent = (vw){0} + 0x4b00;
    vf zero = vf_set((float)(surplus + (1 << 23))), scale = vf_set(x->scale);
    UNROLL
    for (int upper = 0; upper < 2; upper++) {
        vw sums = stream_sum(plane0, layout == LAYOUT_BITS1 ? 2 : 1, upper);
        if (layout != LAYOUT_BITS1)
            sums += stream_sum(plane1, layout == LAYOUT_BITS2 ? 2 : 1, upper);
        UNROLL
        for (int i = 0; i < 2; i++) {
            size_t row = plane_row(8 * upper + 4 * i) + lane / 4; /* plane_row of their sum */
            vf d = packed ? vf_load_half((const half *)slab + row)
                          : vf_load(((const struct unpacked *)slab)->scales + row);
            vf dot = (vf)vi_zip(sums, exponent, i) - zero;
            vf_store(out + row, vf_fma(dot, d * scale, vf_load(out + row)));
        }
    }
}

/* out += slab . x. The slab is in its layout if `packed`, and otherwise a struct unpacked. */
INLINE void multiply_slab(float *out, enum matrix_layout layout, const void *slab, bool packed,
                          const struct cell_tables *x, struct ahead ahead)
{
    const size_t planes = plane_count(layout),
                 vectors = min_size(STREAMS / planes, TILE / VEC_BYTES);
    const size_t width = vectors * VEC_BYTES;
    for (size_t lane = 0; lane < TILE; lane += width) {
        struct lookup_stream streams[STREAMS];
        /* Clang would keep each of these 64 addresses in a stack slot of its own. */
        const uint8_t *nibbles =
            packed ? NULL : opaque(&((const struct unpacked *)slab)->nibbles[0][0][lane]);
        RELOAD();
        UNROLL
        for (size_t q = 0; q < QUADS; q++) {
            if (packed && q % 2 == 0)
                prefetch_share(ahead, layout, width, q / 2, QUADS / 2);
            vb table = vb_table(x->sums[q]);
            UNROLL
            for (size_t s = 0; s < STREAMS; s++) { /* a constant bound keeps them in registers */
                if (s >= vectors * planes)
                    continue;
                size_t plane = s % planes, at = s / planes * VEC_BYTES;
                vb index = packed ? plane_nibbles(layout, slab, plane, q, lane + at)
                                  : vb_load(nibbles + (plane * QUADS + q) * TILE + at);
                stream_add(&streams[s], q, vb_lookup(table, index));
            }
            UNROLL
            for (size_t s = 0; s < STREAMS; s++)
                if (q % 2 && s < vectors * planes)
                    stream_settle(&streams[s], q);
        }
        UNROLL
        for (size_t s = 0; s < STREAMS; s++)
            if (s % planes == 0 && s < vectors * planes)
                accumulate(out, layout, &streams[s], &streams[s | 1], slab, packed,
                           lane + s / planes * VEC_BYTES, x);
        ahead.start += layout_info(layout).slab_bytes / BANKS * width / TILE;
    }
}

INLINE void lookup_few(const struct panel *p, enum matrix_layout layout)
{
    memset(p->out, 0, p->n_tokens * sizeof *p->out);
    for (size_t tile = 0; tile < p->n_tiles; tile++) {
        const struct cell_tables *x = p->cells;
        for (size_t n = slab_number(p, tile, 0), end = n + p->slabs.per_tile; n < end; n++)
            for (size_t t = 0; t < p->n_tokens; t++)
                multiply_slab(p->out[t] + tile * TILE, layout, slab_at(&p->slabs, layout, n), true,
                              x++, slab_ahead(&p->slabs, layout, n));
    }
}

INLINE void unpack(struct unpacked *restrict u, enum matrix_layout layout,
                   const void *restrict slab)
{
    for (size_t lane = 0; lane < TILE; lane += VEC_BYTES) {
        UNROLL
        for (size_t q = 0; q < QUADS; q++) {
            UNROLL
            for (size_t plane = 0; plane < plane_count(layout); plane++)
                vb_store(&u->nibbles[plane][q][lane], plane_nibbles(layout, slab, plane, q, lane));
        }
    }
    for (size_t row = 0; row < TILE; row += LANES)
        vf_store(u->scales + row, vf_load_half((const half *)slab + row));
}

INLINE void lookup_many(const struct panel *p, enum matrix_layout layout)
{
    const size_t tokens = p->n_tokens, rounds = slab_lines(layout) / BANKS;
    const size_t pace = ceil_div(rounds, tokens);
    struct unpacked unpacked;
    memset(p->out, 0, tokens * sizeof *p->out);
    for (size_t s = 0; s < p->slabs.per_tile; s++)
        for (size_t tile = 0; tile < p->n_tiles; tile++) {
            const struct cell_tables *x = (const struct cell_tables *)p->cells + s * tokens;
            const struct ahead ahead = panel_ahead(p, layout, tile, s);
            float *out = p->out[0] + tile * TILE;
            unpack(&unpacked, layout, slab_at(&p->slabs, layout, slab_number(p, tile, s)));
            for (size_t t = 0, round = 0; t < tokens; t++, out += PANEL_ROWS) {
                for (size_t i = 0; round < rounds && i < pace; i++)
                    prefetch_round(ahead, round++);
                multiply_slab(out, layout, &unpacked, false, x + t, ahead);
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
