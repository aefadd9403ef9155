/* DSpark, DFlash and DFlash2 are the same few Qwen3 layers. The sequence reaches them only as keys
 * and values, made from the target's stream at some of its layers:
 *
 *     c = norm(fuse [tap 1; tap 2; ...])          k, v = Wk c, Wv c    in every layer
 *
 * To draft, the anchor and a run of masks go through the layers once, and see those and each other.
 * What they store is written over by the next positions to be ingested.
 *
 * Positions count tokens. The drafters know nothing of the places that the target gives an image.
 */
#include "model/draft/block.h"

#include <assert.h>
#include <stdlib.h>

static void observe(void *user, const struct stage *s, size_t layers, size_t n_rows)
{
    const struct draft_block *d = user;
    struct rows tap = d->taps;
    for (size_t i = 0; i < d->file.n_taps; i++, tap.offset += s->a.x.width)
        if (d->file.taps[i] == layers)
            send_rows(d->net.backend, tap, s->backend, s->a.x, n_rows);
}

/* Appends the positions of a sequence to the drafter's own batch, and returns their first row. With
 * `open`, they all see each other. */
static size_t add_segment(struct draft_block *d, struct batch *batch,
                          const struct draft_memory *memory, bool open)
{
    struct segment *s = &d->net.segments[batch->n_segments], *near = &d->near[batch->n_segments++];
    *s = memory->segment;
    s->row = batch->n_rows;
    s->end = open ? s->position + s->count : 0;
    *near = *s;
    near->pages = memory->near_pages;
    near->start = memory->near_start;
    for (size_t i = 0; i < s->count; i++)
        network_place(&d->net, batch->n_rows++, text_place(s->position + i));
    return s->row;
}

/* Runs a layer's attention on the pages that hold that layer. Without `whole` it only stores. */
static void attend(const struct draft_block *d, size_t layer, struct wiring io, struct batch batch,
                   bool whole)
{
    const struct layer l = network_layer(&d->net, d->layers[layer].roles);
    const bool near = block_layer_is_near(&d->file, layer);
    size_t index = 0;
    for (size_t i = 0; i < layer; i++)
        index += block_layer_is_near(&d->file, i) == near;
    struct attention op = layer_attention_op(&l, index);
    op.window = d->file.windows[layer];
    op.q.buffer = whole ? op.q.buffer : NULL;
    batch.segments = near ? d->near : batch.segments;
    layer_attend(&l, io, &op, &batch);
}

static int ingest(struct drafter *drafter, const struct input_row *inputs,
                  const struct draft_memory *memories, size_t count, struct trit_error *err)
{
    (void)inputs, (void)err;
    struct draft_block *d = (struct draft_block *)drafter;
    struct network *n = &d->net;
    const struct weight *parts = d->layers[0].parts;
    struct batch batch = {.segments = n->segments};
    if (!count)
        return 0;
    for (const struct draft_memory *m = memories; m < memories + count; m++) {
        const size_t row = add_segment(d, &batch, m, false);
        assert(row <= m->segment.row); /* so no tap is overwritten before it has moved */
        for (size_t i = 0; row != m->segment.row && i < m->segment.count; i++)
            copy_row(n->backend, d->taps, row + i, d->taps, m->segment.row + i);
    }
    multiply_rows(n->backend, &parts[PART_FUSE], (struct wiring){.in = d->taps, .out = n->a.x}, 0,
                  batch.n_rows);
    network_normalize(n, n->a.x, n->a.x, &parts[PART_FUSED_NORM], batch.n_rows);
    for (size_t i = 0; i < n->hp->layers; i++)
        attend(d, i, (struct wiring){.in = n->a.x}, batch, false);
    return 0;
}

/* In DFlash2 each half of a layer stands between two convolutions down the block:
 *
 *     u = norm(x)        delta = Wc u        x += conv[1](half(conv[0](u)))
 */
static void convolve(const struct draft_block *d, const struct weight *base, size_t side,
                     size_t n_rows)
{
    for (size_t row = 0; row < n_rows; row += d->file.block) {
        const struct row_mixing op = {
            .in = rows_from(d->normed, row),
            .out = rows_from(side ? d->net.a.x : d->mixed, row),
            .delta = rows_from(d->delta, row),
            .base = base->vector,
            .taps = d->file.conv_taps,
            .group = d->file.conv_group,
            .side = side,
            .accumulate = side == 1,
        };
        d->net.backend->mix_rows(d->net.backend, &op, d->file.block);
    }
}

/* `conv` is the half's base, and is followed by its delta. */
static struct wiring enter(const struct draft_block *d, const struct layer *l,
                           enum tensor_role norm, const struct weight *conv, size_t n_rows)
{
    if (!conv->vector)
        return layer_residual(l, norm);
    network_normalize(&d->net, d->normed, l->a->x, &l->w[norm], n_rows);
    multiply_rows(l->backend, &conv[1], (struct wiring){.in = d->normed, .out = d->delta}, 0,
                  n_rows);
    convolve(d, conv, 0, n_rows);
    return (struct wiring){.in = d->mixed, .out = d->normed};
}

static void leave(const struct draft_block *d, const struct weight *conv, size_t n_rows)
{
    if (conv->vector)
        convolve(d, conv, 1, n_rows);
}

static void run_layer(const struct draft_block *d, size_t index, const struct batch *batch)
{
    const struct weight *parts = d->layers[index].parts;
    const struct layer l = network_layer(&d->net, d->layers[index].roles);
    const size_t n_rows = batch->n_rows;
    attend(d, index, enter(d, &l, ROLE_MIXER_NORM, &parts[PART_ATTENTION_BASE], n_rows), *batch,
           true);
    leave(d, &parts[PART_ATTENTION_BASE], n_rows);
    layer_feed_forward(&l, enter(d, &l, ROLE_FFN_NORM, &parts[PART_FFN_BASE], n_rows), n_rows);
    leave(d, &parts[PART_FFN_BASE], n_rows);
}

/* The whole block runs however few drafts are wanted, since its rows see each other. */
static int propose_group(struct draft_block *d, struct draft_request *requests, size_t count,
                         struct trit_error *err)
{
    struct batch batch = {.segments = d->net.segments};
    for (size_t i = 0; i < count; i++)
        add_segment(d, &batch, &requests[i].memory, !d->file.causal);
    const int rc = block_input(d, requests, count, err);
    if (rc)
        return rc;
    for (size_t i = 0; i < d->net.hp->layers; i++)
        run_layer(d, i, &batch);
    return block_heads(d, requests, count, err);
}

/* Returns how many of the requests the next group takes. */
static size_t group_size(const struct draft_block *d, const struct draft_request *requests,
                         size_t count)
{
    size_t n = 0, drafts = 0;
    while (n < min_size(count, d->group) && drafts + requests[n].most <= d->logit_rows)
        drafts += requests[n++].most;
    assert(n);
    return n;
}

static int propose(struct drafter *drafter, struct draft_request *requests, size_t count,
                   struct trit_error *err)
{
    struct draft_block *d = (struct draft_block *)drafter;
    int rc = 0;
    for (size_t first = 0, n; !rc && first < count; first += n) {
        n = group_size(d, requests + first, count - first);
        rc = propose_group(d, requests + first, n, err);
    }
    return rc ? rc : model_finish(d->net.target, err);
}

static void destroy(struct drafter *drafter)
{
    struct draft_block *d = (struct draft_block *)drafter;
    for (size_t i = 0; d->layers && i < d->net.hp->layers; i++) {
        free_weights(d->net.target->backend, d->layers[i].roles, ROLE_COUNT);
        free_weights(d->net.target->backend, d->layers[i].parts, PART_COUNT);
    }
    free(d->layers);
    free(d->near);
    free(d->noise_levels);
    free(d->confidence);
    free(d->confidence_bias);
    free(d->gate);
    free(d->host_rows);
    free(d->top);
    d->net.target->backend->buffer_free(d->net.target->backend, d->scaling);
    lookup_close(&d->predecessors);
    lookup_close(&d->successors);
    network_free(&d->net);
    block_file_close(&d->file);
    free(d);
}

static void lay_out(struct network *n, struct buffer *buffer, size_t *used)
{
    struct draft_block *d = (struct draft_block *)n;
    const struct block_file *f = &d->file;
    d->taps = take_rows(buffer, used, f->n_taps * n->hp->embd, n->target->batch);
    const size_t rows = d->group * f->block;
    d->low = take_rows(buffer, used, f->rank, d->logit_rows);
    d->normed = take_rows(buffer, used, n->hp->embd, rows + 1);
    d->mixed = take_rows(buffer, used, n->hp->embd, rows + 1);
    if (f->variant == VARIANT_DFLASH2)
        d->delta = take_rows(buffer, used, f->parts[0][PART_FFN_DELTA].source.rows, rows);
}

static int load(struct draft_block *d, struct trit_error *err)
{
    struct network *n = &d->net;
    const struct block_file *f = &d->file;
    d->group = min_size(n->target->batch, block_file_group(f));
    d->logit_rows = min_size(d->group * n->drafter.max_drafts, GROUP_LOGITS);
    const struct network_size size = {n->target->batch, d->group * f->block, d->logit_rows,
                                      max_size(f->n_taps * n->hp->embd, f->rank), lay_out};
    rope_init(&d->rope, &n->hp->rope, NULL);
    d->layers = calloc(n->hp->layers, sizeof *d->layers);
    d->near = calloc(n->target->batch, sizeof *d->near);
    int rc = d->layers && d->near ? network_init(n, &size, err) : fail_nomem(err);
    for (size_t i = 0; !rc && i < n->hp->layers; i++) {
        rc = load_planned(n->target, d->layers[i].roles, &f->c->plan->weights[i * ROLE_COUNT],
                          ROLE_COUNT, err);
        if (!rc)
            rc = load_planned(n->target, d->layers[i].parts, f->parts[i], PART_COUNT, err);
    }
    if (!rc)
        rc = block_load_input(d, err);
    return rc ? rc : block_load_heads(d, err);
}

int block_open(struct drafter **out, struct model *target, struct block_file *file,
               struct trit_error *err)
{
    const struct drafter_info info = block_file_info(file);
    struct draft_block *d = calloc(1, sizeof *d);
    if (!d) {
        block_file_close(file);
        return fail_nomem(err);
    }
    d->file = *file;
    *file = (struct block_file){0};
    d->net = (struct network){
        .observer.stream = observe,
        .target = target,
        .hp = &d->file.c->hp,
        .rope = &d->rope,
        .tokens = d->file.tokens,
        .n_tokens = d->file.n_tokens,
    };
    d->net.drafter = (struct drafter){
        .kind = info.speculation == TRIT_SPEC_DSPARK ? "dspark" : "dflash",
        .max_drafts = info.max_drafts,
        .page_bytes = KV_PAGE * info.bytes_per_token,
        .window = info.window,
        .near_page_bytes = KV_PAGE * info.near_bytes_per_token,
        .near_window = info.near_window,
        .scratch_rows = d->file.block,
        .ingest = ingest,
        .propose = propose,
        .free = destroy,
    };
    int rc = load(d, err);
    if (rc)
        destroy(&d->net.drafter);
    else
        *out = &d->net.drafter;
    return rc;
}
