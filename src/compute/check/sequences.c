/* The trials of operations that remember: attention and the delta rule. */
#include <assert.h>

#include "compute/check/trial.h"

enum { LAYERS = 2, MAX_PAGES = 160, SECOND_ROWS = 3, PRODUCT_HEIGHT = 40 };

/* Up to `chunk` rows of each of two segments, after the first `done`. */
static struct batch cut_batch(struct segment cut[2], const struct segment whole[2], size_t done,
                              size_t chunk)
{
    struct batch batch = {cut, 0, 0};
    for (size_t i = 0; i < 2; i++) {
        if (done >= whole[i].count)
            continue;
        struct segment *s = &cut[batch.n_segments++];
        *s = whole[i];
        s->row += done;
        s->position += done;
        s->count = min_size(chunk, s->count - done);
        batch.n_rows += s->count;
    }
    return batch;
}

static void attend_in_chunks(struct trial *t, const struct attention *op,
                             const struct segment whole[2], size_t chunk)
{
    struct segment cut[2];
    struct batch batch;
    for (size_t done = 0; (batch = cut_batch(cut, whole, done, chunk)).n_rows; done += chunk)
        t->b->attend(t->b, op, &batch);
}

/* The keys and values of the rows. The angles are not sines and cosines, and need not be. */
static struct attention random_store(struct trial *t, struct attention op, size_t n_rows)
{
    op.k = trial_rows(t, op.kv_heads * op.head_dim, n_rows, FILL_CENTRED);
    op.v = trial_rows(t, op.kv_heads * op.head_dim, n_rows, FILL_CENTRED);
    op.angles = trial_rows(t, op.gated ? op.head_dim / 2 : op.head_dim, n_rows, FILL_CENTRED);
    return op;
}

static void take_pages(struct trial *t, const struct attention *op, struct buffer *pages[MAX_PAGES],
                       size_t begin, size_t end)
{
    assert(end <= (size_t)MAX_PAGES * KV_PAGE);
    for (size_t i = begin / KV_PAGE; i < ceil_div(end, KV_PAGE); i++)
        pages[i] = trial_buffer(t, LAYERS * kv_layer_bytes(op->format, op->kv_heads, op->head_dim));
}

/* The product that follows an operation, with all that it points to. */
struct sequel {
    struct rotation rotation;
    struct linear weights;
    struct product product;
};

/* `block` is that of the rotation, or 0. */
static const struct product *random_sequel(struct trial *t, struct sequel *s, enum packing packing,
                                           size_t width, size_t block, size_t n_rows)
{
    s->rotation = (struct rotation){trial_vector(t, width, FILL_SIGNS), block};
    s->weights = (struct linear){.rotation = block ? &s->rotation : NULL};
    s->product =
        (struct product){&s->weights, .out = trial_rows(t, PRODUCT_HEIGHT, n_rows, FILL_CENTRED)};
    if (!t->rc)
        t->rc = random_matrix(t->b, &s->weights.matrix, packing, width, PRODUCT_HEIGHT, 1, t->err);
    return &s->product;
}

/* A product follows whole batches. If these chunks cut the batch, this takes the product off the
 * operation, and returns it to be run after them. */
static const struct product *defer_if_cut(const struct product **then,
                                          const struct segment whole[2], size_t chunk)
{
    const struct product *product = *then;
    if (chunk >= max_size(whole[0].count, whole[1].count))
        return NULL;
    *then = NULL;
    return product;
}

static void attend_and_project(struct trial *t, const struct attention_check *c,
                               struct attention op, const struct segment whole[2])
{
    const size_t n_rows = whole[0].count + whole[1].count;
    struct sequel made;
    op.then = random_sequel(t, &made, c->packing, op.out.width, c->rotation, n_rows);
    if (t->rc)
        return;
    const struct product *deferred = defer_if_cut(&op.then, whole, t->chunk);
    attend_in_chunks(t, &op, whole, t->chunk);
    project_sequel(t->b, op.out, deferred, n_rows);
    trial_keep(t, made.product.out, n_rows);
}

void try_attention(struct trial *t, const struct attention_check *c, size_t n_rows)
{
    const size_t all_rows = n_rows + SECOND_ROWS, past_rows = c->past - c->start, dim = c->head_dim;
    trial_reserve(
        t, (struct workload){
               .rows = all_rows, .width = c->heads * dim, .heads = c->heads, .head_dim = dim});
    struct attention layer = {.heads = c->heads,
                              .kv_heads = c->kv_heads,
                              .head_dim = dim,
                              .gated = c->qwen,
                              .index = LAYERS - 1,
                              .eps = 0.01f,
                              .format = c->format,
                              .window = c->window};
    layer.q_norm = c->qwen ? trial_vector(t, dim, FILL_NEAR_ONE) : NULL;
    layer.k_norm = c->qwen ? trial_vector(t, dim, FILL_NEAR_ONE) : NULL;
    layer.key_mean = c->centred ? trial_vector(t, c->kv_heads * dim, FILL_CENTRED) : NULL;
    const struct attention past = random_store(t, layer, past_rows);
    const struct attention store = random_store(t, layer, all_rows);
    struct attention op = store;
    op.q = trial_rows(t, c->heads * dim * (c->qwen ? 2 : 1), all_rows, FILL_CENTRED);
    op.out = trial_rows(t, c->heads * dim, all_rows, FILL_CENTRED);
    struct buffer *pages[2][MAX_PAGES] = {0};
    take_pages(t, &layer, pages[0], c->start, c->past + n_rows);
    take_pages(t, &layer, pages[1], 0, SECOND_ROWS);
    if (t->rc)
        return;

    attend_in_chunks(
        t, &past,
        (struct segment[2]){{.count = past_rows, .position = c->start, .pages = pages[0]}},
        all_rows);
    struct segment segments[2] = {
        {.count = n_rows, .position = c->past, .pages = pages[0], .start = c->start},
        {.row = n_rows, .count = SECOND_ROWS, .pages = pages[1]}};
    if (c->open) {
        attend_in_chunks(t, &store, segments, t->chunk);
        op.k = op.v = (struct rows){0};
        segments[0].end = c->past + n_rows;
        segments[1].end = SECOND_ROWS;
    }
    if (c->projected)
        attend_and_project(t, c, op, segments);
    else
        attend_in_chunks(t, &op, segments, t->chunk);
    trial_keep(t, op.out, all_rows);
    trial_keep(t, store.k, all_rows);
}

static void delta_pass(struct trial *t, struct delta_net op, const struct segment whole[2],
                       size_t chunk)
{
    const size_t n_rows = whole[1].row + whole[1].count, inner = op.value_heads * op.head_dim;
    op.qkv = trial_rows(t, 2 * op.key_heads * op.head_dim + inner, n_rows, FILL_CENTRED);
    op.z = trial_rows(t, inner, n_rows, FILL_NEAR_ONE);
    op.alpha = trial_rows(t, op.value_heads, n_rows, FILL_CENTRED);
    op.beta = trial_rows(t, op.value_heads, n_rows, FILL_CENTRED);
    op.out = trial_rows(t, inner, n_rows, FILL_CENTRED);
    if (t->rc)
        return;
    const struct product *then = op.then, *deferred = defer_if_cut(&op.then, whole, chunk);
    struct segment cut[2];
    struct batch batch;
    for (size_t done = 0; (batch = cut_batch(cut, whole, done, chunk)).n_rows; done += chunk)
        t->b->delta_net(t->b, &op, &batch);
    trial_keep(t, op.out, n_rows);
    project_sequel(t->b, op.out, deferred, n_rows);
    if (then)
        trial_keep(t, then->out, n_rows);
}

void try_delta(struct trial *t, const struct delta_check *c, size_t n_rows)
{
    const size_t dim = c->head_dim, channels = (2 * c->key_heads + c->value_heads) * dim;
    const size_t state_bytes =
        LAYERS * state_layer_floats(c->key_heads, c->value_heads, dim) * sizeof(float);
    trial_reserve(t, (struct workload){.rows = n_rows + SECOND_ROWS,
                                       .width = c->value_heads * dim,
                                       .gdn_dim = dim,
                                       .gdn_channels = channels});
    struct delta_net op = {.key_heads = c->key_heads,
                           .value_heads = c->value_heads,
                           .head_dim = dim,
                           .grouped = c->grouped,
                           .index = LAYERS - 1,
                           .eps = 1e-6f};
    op.taps = trial_vector(t, CONV_TAPS * channels, FILL_CENTRED);
    op.a = trial_vector(t, c->value_heads, FILL_NEGATIVE);
    op.dt_bias = trial_vector(t, c->value_heads, FILL_CENTRED);
    op.norm = trial_vector(t, dim, FILL_NEAR_ONE);
    struct sequel sequel;
    if (c->projected)
        op.then = random_sequel(t, &sequel, PACK_F32, c->value_heads * dim, HEAD_UNIT,
                                n_rows + SECOND_ROWS);
    struct segment segments[2] = {{.count = n_rows}, {.row = n_rows, .count = SECOND_ROWS}};
    for (size_t i = 0; i < 2; i++)
        segments[i].state = trial_buffer(t, state_bytes);

    delta_pass(t, op, segments, t->chunk);
    segments[0].count = segments[1].row = 2;
    segments[0].tentative = true;
    delta_pass(t, op, segments, SECOND_ROWS);
    segments[0].tentative = false;
    delta_pass(t, op, segments, t->chunk);
}
