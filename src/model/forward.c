/* The forward pass of all four architectures:
 *
 *     x = embedding[token]
 *     for each layer:
 *         x += mixer(norm(x))                               attention or Gated DeltaNet
 *         x += down(silu(gate(norm(x))) * up(norm(x)))
 *     logits = head(norm(x))
 */
#include "model/model.h"

static size_t byte_offset(struct rows r, size_t row)
{
    return rows_from(r, row).offset * sizeof(float);
}

static void write_row(struct model *m, struct rows to, size_t row)
{
    m->backend->write(m->backend, to.buffer, byte_offset(to, row), m->staging,
                      to.width * sizeof(float));
}

static int embed(struct model *m, const int32_t *tokens, const struct batch *batch,
                 struct trit_error *err)
{
    const struct source *table = &m->checkpoint->plan->weights[ROLE_EMBEDDING].source;
    for (const struct segment *s = batch->segments; s < batch->segments + batch->n_segments; s++)
        for (size_t i = 0, row = s->row; i < s->count; i++, row++) {
            int rc =
                source_read_floats(table, (size_t)tokens[row], 1, m->staging, m->read_buffer, err);
            if (rc)
                return rc;
            write_row(m, m->a.x, row);
            rope_angles(&m->rope, s->position + i, m->staging);
            write_row(m, m->a.angles, row);
        }
    const struct rotation *rotation = m->layers[0][ROLE_EMBEDDING].linear.rotation;
    if (rotation)
        m->backend->unrotate(m->backend, m->a.x, batch->n_rows, rotation);
    return 0;
}

static struct product product(const struct weight *w, struct rows out)
{
    return (struct product){.weights = &w->linear, .out = out};
}

/* x += w . in */
static void add_to_stream(struct model *m, const struct weight *w, struct rows in, size_t n_rows)
{
    struct projection op = {
        in, NULL, 1, {{.weights = &w->linear, .out = m->a.x, .accumulate = true}}};
    m->backend->project(m->backend, &op, n_rows);
}

static void attention(struct model *m, const struct weight *w, size_t index,
                      const struct batch *batch)
{
    const struct hparams *hp = &m->checkpoint->hp;
    const struct activations *a = &m->a;
    struct projection inputs = {
        .in = a->x,
        .norm = w[ROLE_MIXER_NORM].vector,
        .n_products = 3,
        .products = {product(&w[ROLE_Q], a->q), product(&w[ROLE_K], a->k),
                     product(&w[ROLE_V], a->v)},
    };
    struct attention op = {
        .q = a->q,
        .k = a->k,
        .v = a->v,
        .out = a->attended,
        .angles = a->angles,
        .q_norm = w[ROLE_Q_NORM].vector,
        .k_norm = w[ROLE_K_NORM].vector,
        .heads = hp->heads,
        .kv_heads = hp->kv_heads,
        .head_dim = hp->head_dim,
        .gated = hp->arch == ARCH_QWEN35,
        .index = index,
    };
    m->backend->project(m->backend, &inputs, batch->n_rows);
    m->backend->attend(m->backend, &op, batch);
    add_to_stream(m, &w[ROLE_ATTENTION_OUT], a->attended, batch->n_rows);
}

static void delta_net(struct model *m, const struct weight *w, size_t index,
                      const struct batch *batch)
{
    const struct hparams *hp = &m->checkpoint->hp;
    const struct activations *a = &m->a;
    struct projection inputs = {
        .in = a->x,
        .norm = w[ROLE_MIXER_NORM].vector,
        .n_products = 4,
        .products = {product(&w[ROLE_ALPHA], a->alpha), product(&w[ROLE_BETA], a->beta),
                     product(&w[ROLE_QKV], a->qkv), product(&w[ROLE_Z], a->z)},
    };
    struct delta_net op = {
        .qkv = a->qkv,
        .z = a->z,
        .alpha = a->alpha,
        .beta = a->beta,
        .out = a->recalled,
        .taps = w[ROLE_TAPS].vector,
        .a = w[ROLE_A].vector,
        .dt_bias = w[ROLE_DT_BIAS].vector,
        .norm = w[ROLE_GDN_NORM].vector,
        .key_heads = hp->gdn_key_heads,
        .value_heads = hp->gdn_value_heads,
        .head_dim = hp->gdn_dim,
        .grouped = m->checkpoint->plan->grouped_heads && w[ROLE_GDN_OUT].linear.rotation,
        .index = index,
    };
    m->backend->project(m->backend, &inputs, batch->n_rows);
    m->backend->delta_net(m->backend, &op, batch);
    add_to_stream(m, &w[ROLE_GDN_OUT], a->recalled, batch->n_rows);
}

static void feed_forward(struct model *m, const struct weight *w, size_t n_rows)
{
    struct projection op = {
        m->a.x, w[ROLE_FFN_NORM].vector, 1, {product(&w[ROLE_UP], m->a.hidden)}};
    op.products[0].gate = &w[ROLE_GATE].linear;
    m->backend->project(m->backend, &op, n_rows);
    add_to_stream(m, &w[ROLE_DOWN], m->a.hidden, n_rows);
}

/* After the last mixer no row affects another, so only those that give logits go on. */
static void finish(struct model *m, const struct output *outputs, size_t n_outputs)
{
    struct backend *b = m->backend;
    const struct rows x = m->a.x, logits = m->a.logits;
    for (size_t i = 0; i < n_outputs; i++)
        if (outputs[i].row != i)
            b->copy(b, x.buffer, byte_offset(x, i), x.buffer, byte_offset(x, outputs[i].row),
                    x.width * sizeof(float));
    feed_forward(m, m->layers[m->checkpoint->hp.layers - 1], n_outputs);

    for (size_t first = 0; first < n_outputs; first += LOGIT_ROWS) {
        const size_t n = min_size(LOGIT_ROWS, n_outputs - first);
        const struct weight *w = m->layers[0];
        struct projection op = {
            rows_from(x, first), w[ROLE_OUTPUT_NORM].vector, 1, {product(&w[ROLE_HEAD], logits)}};
        b->project(b, &op, n);
        for (size_t i = 0; i < n; i++)
            b->read(b, outputs[first + i].logits, logits.buffer, byte_offset(logits, i),
                    logits.width * sizeof(float));
    }
}

int model_forward(struct model *m, const int32_t *tokens, const struct batch *batch,
                  const struct output *outputs, size_t n_outputs, struct trit_error *err)
{
    const struct hparams *hp = &m->checkpoint->hp;
    int rc = embed(m, tokens, batch, err);
    if (rc)
        return rc;
    for (size_t i = 0, attentions = 0; i < hp->layers; i++) {
        if (hp->recurrent[i])
            delta_net(m, m->layers[i], i - attentions, batch);
        else
            attention(m, m->layers[i], attentions++, batch);
        if (i + 1 < hp->layers)
            feed_forward(m, m->layers[i], batch->n_rows);
    }
    if (n_outputs)
        finish(m, outputs, n_outputs);
    return 0;
}
