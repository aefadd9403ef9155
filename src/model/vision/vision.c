/* The forward pass of the vision tower:
 *
 *     x = patch(pixels) + position
 *     for each layer:
 *         x += out(attention(norm(x)))                      every patch sees every other
 *         x += down(gelu(up(norm(x))))
 *     rows = down(gelu(up(norm(x), four patches side by side)))
 *
 * It runs as sweeps over the patches, a batch at a time. A layer takes two: one stores all keys and
 * values, and the next does the rest. So only x, the angles and one layer's KV grow with the image.
 */
#include <math.h>
#include <stdlib.h>

#include "model/vision/vision_tower.h"
#include "model/weights.h"

static const double STEP_WORK = 3e10; /* multiply-adds; about half a second on two cores */

struct tower_activations {
    struct rows x, angles;                                 /* for the whole image */
    struct rows pixels, normed, q, k, v, attended, hidden; /* for a batch of patches */
    struct rows joined, merged, out; /* for its tokens; `joined` is `normed` */
};

struct encoding {
    const struct tower *tower;
    struct trit_image image;
    size_t n_patches;
    size_t sweep, next; /* how far it has come */
    float *rows;

    struct tower_activations a;
    struct buffer *stream_memory, *batch_memory;
    struct buffer **pages;
    float *staging; /* a batch of rows on their way to the back end, or from it */
};

/* Nothing overlaps, so the padding of `hidden` stays zero. */
static size_t lay_out_batch(struct tower_activations *a, struct buffer *buffer,
                            const struct tower_shape *s)
{
    size_t used = 0;
    a->joined = take_rows(buffer, &used, MERGED * s->embd, TOWER_BATCH / MERGED);
    a->joined.stride = a->joined.width;
    a->normed = (struct rows){buffer, a->joined.offset, s->embd, s->embd};
    a->pixels = take_rows(buffer, &used, FRAMES * PATCH_VALUES, TOWER_BATCH);
    a->q = take_rows(buffer, &used, s->embd, TOWER_BATCH);
    a->k = take_rows(buffer, &used, s->embd, TOWER_BATCH);
    a->v = take_rows(buffer, &used, s->embd, TOWER_BATCH);
    a->attended = take_rows(buffer, &used, s->embd, TOWER_BATCH);
    a->hidden = take_rows(buffer, &used, s->padded_ff, TOWER_BATCH);
    a->hidden.width = s->ff;
    a->merged = take_rows(buffer, &used, MERGED * s->embd, TOWER_BATCH / MERGED);
    a->out = take_rows(buffer, &used, s->output, TOWER_BATCH / MERGED);
    return used;
}

static size_t lay_out_stream(struct tower_activations *a, struct buffer *buffer,
                             const struct tower_shape *s, size_t n_patches)
{
    size_t used = 0;
    a->x = take_rows(buffer, &used, s->embd, n_patches);
    a->angles = take_rows(buffer, &used, s->head_dim, n_patches);
    return used;
}

static bool take_memory(struct encoding *e)
{
    struct backend *b = e->tower->backend;
    const struct tower_shape *s = &e->tower->shape;
    struct tower_activations *a = &e->a;
    e->batch_memory = b->buffer_new(b, lay_out_batch(a, NULL, s) * sizeof(float));
    e->stream_memory = b->buffer_new(b, lay_out_stream(a, NULL, s, e->n_patches) * sizeof(float));
    lay_out_batch(a, e->batch_memory, s);
    lay_out_stream(a, e->stream_memory, s, e->n_patches);

    const size_t widest = max_size(max_size(a->pixels.stride, a->x.stride), a->out.stride);
    const size_t n_pages = ceil_div(e->n_patches, KV_PAGE);
    e->staging = calloc(TOWER_BATCH * widest + 1, sizeof *e->staging);
    e->rows = malloc(e->n_patches / MERGED * s->output * sizeof *e->rows);
    e->pages = calloc(n_pages, sizeof(struct buffer *));
    bool ok = e->batch_memory && e->stream_memory && e->staging && e->rows && e->pages;
    for (size_t i = 0; ok && i < n_pages; i++) {
        e->pages[i] =
            b->buffer_new(b, kv_layer_bytes((struct kv_format){0}, s->heads, s->head_dim));
        ok = e->pages[i];
    }
    return ok;
}

/* All but the result. */
static void release_memory(struct encoding *e)
{
    struct backend *b = e->tower->backend;
    for (size_t i = 0; e->pages && i < ceil_div(e->n_patches, KV_PAGE); i++)
        b->buffer_free(b, e->pages[i]);
    b->buffer_free(b, e->stream_memory);
    b->buffer_free(b, e->batch_memory);
    free(e->pages);
    free(e->staging);
    e->stream_memory = e->batch_memory = NULL;
    e->pages = NULL;
    e->staging = NULL;
}

/* Some consecutive patches at one layer. */
struct patches {
    struct encoding *e;
    size_t layer, first, count;
    struct rows x, angles;
};

static void write_patches(const struct patches *p, struct rows to, patch_fn *fill)
{
    const struct encoding *e = p->e;
    for (size_t i = 0; i < p->count; i++)
        fill(e->staging + i * to.stride, e->tower, &e->image, p->first + i);
    e->tower->backend->write(e->tower->backend, to.buffer, to.offset * sizeof(float), e->staging,
                             p->count * to.stride * sizeof(float));
}

/* normed = norm(x) */
static void normalize(const struct patches *p, enum vision_part part)
{
    const struct tower *t = p->e->tower;
    const struct weight *w = &t->layers[p->layer][part];
    const struct normalization op = {p->x, p->e->a.normed, w->vector, w->linear.bias, t->shape.eps};
    t->backend->normalize(t->backend, &op, p->count);
}

/* `how` gives the output, and what is done on the way to it. */
static void multiply(const struct patches *p, enum vision_part part, struct rows in,
                     struct product how)
{
    const struct tower *t = p->e->tower;
    in.width = t->input_widths[p->layer][part];
    how.weights = &t->layers[p->layer][part].linear;
    const struct projection op = {.in = in, .n_products = 1, .products = {how}};
    t->backend->project(t->backend, &op, p->count);
}

/* `op` gives the rows: keys and values to store, or queries and their output. */
static void attend(const struct patches *p, struct attention op)
{
    const struct tower *t = p->e->tower;
    op.angles = p->angles;
    op.heads = op.kv_heads = t->shape.heads;
    op.head_dim = t->shape.head_dim;
    const struct segment segment = {
        .count = p->count, .position = p->first, .pages = p->e->pages, .end = p->e->n_patches};
    t->backend->attend(t->backend, &op, &(struct batch){&segment, 1, p->count});
}

static void embed(const struct patches *p)
{
    const struct rows pixels = p->e->a.pixels;
    write_patches(p, pixels, patch_values);
    write_patches(p, p->x, patch_position);
    write_patches(p, p->angles, patch_angles);
    multiply(p, PART_PATCH, pixels, (struct product){.out = p->x, .accumulate = true});
    if (p->e->tower->layers[0][PART_PATCH_AGAIN].linear.matrix)
        multiply(p, PART_PATCH_AGAIN, pixels, (struct product){.out = p->x, .accumulate = true});
}

static void store_keys(const struct patches *p)
{
    const struct tower_activations *a = &p->e->a;
    normalize(p, PART_ATTENTION_NORM);
    multiply(p, PART_K, a->normed, (struct product){.out = a->k});
    multiply(p, PART_V, a->normed, (struct product){.out = a->v});
    attend(p, (struct attention){.k = a->k, .v = a->v});
}

static void finish_layer(const struct patches *p)
{
    const struct tower_activations *a = &p->e->a;
    normalize(p, PART_ATTENTION_NORM);
    multiply(p, PART_Q, a->normed, (struct product){.out = a->q});
    attend(p, (struct attention){.q = a->q, .out = a->attended});
    multiply(p, PART_ATTENTION_OUT, a->attended, (struct product){.out = p->x, .accumulate = true});

    normalize(p, PART_FFN_NORM);
    multiply(p, PART_UP, a->normed,
             (struct product){.out = a->hidden, .activation = ACTIVATION_GELU_TANH});
    multiply(p, PART_DOWN, a->hidden, (struct product){.out = p->x, .accumulate = true});
}

static void merge(const struct patches *p)
{
    struct encoding *e = p->e;
    struct backend *b = e->tower->backend;
    const struct tower_activations *a = &e->a;
    const struct patches tokens = {e, .first = p->first / MERGED, .count = p->count / MERGED};
    normalize(p, PART_MERGER_NORM);
    multiply(&tokens, PART_MERGER_UP, a->joined,
             (struct product){.out = a->merged, .activation = ACTIVATION_GELU_ERF});
    multiply(&tokens, PART_MERGER_DOWN, a->merged, (struct product){.out = a->out});
    b->read(b, e->staging, a->out.buffer, a->out.offset * sizeof(float),
            tokens.count * a->out.stride * sizeof(float));
    for (size_t i = 0; i < tokens.count; i++)
        memcpy(e->rows + (tokens.first + i) * a->out.width, e->staging + i * a->out.stride,
               a->out.width * sizeof(float));
}

struct sweep {
    void (*run)(const struct patches *p);
    size_t layer;
    size_t work; /* multiply-adds for each patch, roughly */
};

static size_t sweep_count(const struct encoding *e)
{
    return 2 * e->tower->shape.layers + 2;
}

static struct sweep current_sweep(const struct encoding *e)
{
    const struct tower_shape *s = &e->tower->shape;
    if (e->sweep == 0)
        return (struct sweep){embed, 0, s->embd * FRAMES * PATCH_VALUES};
    if (e->sweep == sweep_count(e) - 1)
        return (struct sweep){merge, 0, s->embd * (MERGED * s->embd + s->output)};
    if (e->sweep % 2)
        return (struct sweep){store_keys, e->sweep / 2, 2 * s->embd * s->embd};
    return (struct sweep){finish_layer, e->sweep / 2 - 1,
                          2 * s->embd * (s->embd + s->ff + e->n_patches)};
}

static int check_rows(const struct encoding *e, struct trit_error *err)
{
    for (size_t i = 0; i < e->n_patches / MERGED * e->tower->shape.output; i++)
        if (!isfinite(e->rows[i]))
            return fail(err, TRIT_E_FORMAT,
                        "the vision tower gave %g: its weights are damaged; download them again",
                        e->rows[i]);
    return 0;
}

int encoding_step(struct encoding *e, struct trit_error *err)
{
    if (encoding_done(e))
        return 0;
    const struct sweep sweep = current_sweep(e);
    for (double work = 0; work < STEP_WORK && e->next < e->n_patches;) {
        const size_t first = e->next, count = min_size(TOWER_BATCH, e->n_patches - first);
        sweep.run(&(struct patches){e, sweep.layer, first, count, rows_from(e->a.x, first),
                                    rows_from(e->a.angles, first)});
        e->next += count;
        work += (double)(count * sweep.work);
    }
    int rc = e->tower->backend->finish(e->tower->backend, err);
    if (rc || e->next < e->n_patches)
        return rc;
    e->sweep++;
    e->next = 0;
    if (!encoding_done(e))
        return 0;
    release_memory(e);
    return check_rows(e, err);
}

int encoding_new(struct encoding **out, struct tower *tower, const struct trit_image *image,
                 struct trit_error *err)
{
    const size_t columns = image->width / VISION_UNIT, rows = image->height / VISION_UNIT;
    if (!columns || !rows || image->width % VISION_UNIT || image->height % VISION_UNIT ||
        columns > VISION_MAX_TOKENS / rows)
        return fail(err, TRIT_E_ARGUMENT,
                    "image of %zu x %zu pixels: it must be 1 to %d whole squares of %d a side",
                    image->width, image->height, VISION_MAX_TOKENS, VISION_UNIT);
    struct encoding *e = calloc(1, sizeof *e);
    if (!e)
        return fail_nomem(err);
    *e = (struct encoding){.tower = tower, .image = *image, .n_patches = MERGED * columns * rows};
    if (!take_memory(e)) {
        encoding_free(e);
        return fail_nomem(err);
    }
    *out = e;
    return 0;
}

bool encoding_done(const struct encoding *e)
{
    return e->sweep == sweep_count(e);
}

const float *encoding_rows(const struct encoding *e)
{
    return e->rows;
}

void encoding_free(struct encoding *e)
{
    if (!e)
        return;
    release_memory(e);
    free(e->rows);
    free(e);
}
