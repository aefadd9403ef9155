/* Which of the attention kernels carries out a dispatch. They all give the same bits. */
#include "compute/gpu/cuda/attention_shape.h"

#include <assert.h>

#include "compute/gpu/cuda/card.h"

enum {
    MOST_MERGED_SPANS = 32, /* more would delay the last merge by longer than a fold takes */
    MOST_DEEP_FOLDS = 768,  /* blocks; with more, the plain fold keeps the card busy enough */
};

/* clang-format off */
static const struct variant {
    const char *name;
    size_t tiles;
    bool sweeps;
    bool plain; /* it takes only whole cells of F16 */
} VARIANTS[] = {
    {"attention_span_1",      1, false, true},
    {"attention_span_2",      2, false, true},
    {"attention_span_3",      3, false, true},
    {"attention_span_1_any",  1, false, false},
    {"attention_span_3_any",  3, false, false},
    {"attention_sweep_2",     2, true,  true},
    {"attention_sweep_3",     3, true,  true},
    {"attention_sweep_6",     6, true,  true},
    {"attention_sweep_1_any", 1, true,  false},
    {"attention_sweep_2_any", 2, true,  false},
    {"attention_sweep_4_any", 4, true,  false},
};
/* clang-format on */

/* Where two of a size suit, the first is the faster. */
static bool suits(const struct variant *v, const struct attention_params *p)
{
    const bool plain = p->key_type == KV_F16 && p->value_type == KV_F16 && p->dim % CELL == 0;
    return v->sweeps == p->sweeps && (plain || !v->plain);
}

/* The weights and the queries share their room unless the block sweeps. */
static size_t shared_bytes_of(const struct variant *v, size_t dim)
{
    const size_t across = CELLS_ACROSS(dim);
    const size_t cells = v->sweeps ? SPAN_WARPS + across : max_size(SPAN_WARPS, across);
    return sizeof(struct span_job) +
           v->tiles * TILE_QUERIES * (sizeof(struct query_notes) + cells * sizeof(float[CELL]));
}

/* A block's time goes as its tiles, plus about one more for loading the keys and values. */
static size_t choose_queries(struct gpu *g, const struct attention_params *p, size_t queries,
                             size_t times)
{
    const struct card *c = card_of(g);
    size_t best = 0, best_time = SIZE_MAX;
    for (const struct variant *v = VARIANTS; v < VARIANTS + COUNT_OF(VARIANTS); v++) {
        if (!suits(v, p) || shared_bytes_of(v, p->dim) > c->shared_bytes)
            continue;
        const size_t blocks =
            ceil_div(queries, v->tiles * TILE_QUERIES) * BLOCKS_ACROSS(p->dim) * times;
        const size_t time = ceil_div(blocks, c->multiprocessors) * (v->tiles + 1);
        if (time < best_time) {
            best = v->tiles * TILE_QUERIES;
            best_time = time;
        }
    }
    assert(best);
    return best;
}

void cuda_state_attention_tiles(struct card *c)
{
    struct tiles *tiles = &c->gpu.tiles;
    tiles->attention_queries = choose_queries;
    tiles->sweep_queries = c->multiprocessors * TILE_QUERIES;
    tiles->merge_spans = MOST_MERGED_SPANS;
    tiles->always_merges = tiles->wide_partials = true;
}

static struct launch_shape span_shape(const struct dispatch *d, const struct attention_params *p)
{
    const struct variant *v = VARIANTS;
    while (!suits(v, p) || v->tiles * TILE_QUERIES != p->queries)
        v++;
    return shape_in(v->name, d->groups[0] * BLOCKS_ACROSS(p->dim), d->groups[1], d, SPAN_THREADS,
                    shared_bytes_of(v, p->dim));
}

static struct launch_shape merge_shape(const struct dispatch *d, const struct attention_params *p)
{
    const size_t rows = d->groups[1], cells = (size_t)p->heads * CELLS_ACROSS(p->dim);
    if (p->last_wave)
        return shape_in("attention_merge", rows, d->groups[0], d, p->columns / 4,
                        p->columns * sizeof(float));
    if (p->n_rows * cells <= MOST_DEEP_FOLDS)
        return shape_in("attention_deep_fold", rows, cells, d, DEEP_FOLD_THREADS,
                        sizeof(struct fold_shared));
    return shape_in("attention_fold", rows, ceil_div(cells * CELL / 4, FOLD_THREADS), d,
                    FOLD_THREADS, 0);
}

struct launch_shape cuda_attention_shape(const struct dispatch *d, const struct attention_params *p)
{
    if (d->kernel.name == KERNEL_ATTENTION_SPAN)
        return span_shape(d, p);
    if (d->kernel.name == KERNEL_ATTENTION_MERGE)
        return merge_shape(d, p);
    const size_t threads = round_up(p->dim / 4, WARP);
    return shape_of(d, "attention_store", threads, (4 * threads + threads / WARP) * sizeof(float));
}
