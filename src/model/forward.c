/* The forward pass of all four architectures:
 *
 *     x = embedding[token]
 *     for each layer:
 *         x += mixer(norm(x))                               attention or Gated DeltaNet
 *         x += down(silu(gate(norm(x))) * up(norm(x)))
 *     logits = head(norm(x))
 */
#include <assert.h>

#include "model/layer.h"

int model_embed(struct model *m, const struct input_row *inputs, size_t n_rows, struct rows x,
                struct trit_error *err)
{
    const struct source *table = &m->checkpoint->plan->weights[ROLE_EMBEDDING].source;
    const struct rotation *rotation = m->layers[0][ROLE_EMBEDDING].linear.rotation;
    for (size_t row = 0; row < n_rows; row++) {
        int rc = source_read_floats(table, (size_t)inputs[row].token, 1, m->staging, m->read_buffer,
                                    err);
        if (rc)
            return rc;
        write_row(m->backend, x, row, m->staging);
    }
    if (rotation)
        m->backend->unrotate(m->backend, x, n_rows, rotation);
    for (size_t row = 0; row < n_rows; row++)
        if (inputs[row].embedding)
            write_row(m->backend, x, row, inputs[row].embedding);
    return 0;
}

static struct layer layer_of(const struct model *m, const struct weight *w)
{
    return (struct layer){m->backend, &m->checkpoint->hp, &m->a, w};
}

static void attention(struct model *m, const struct weight *w, size_t index,
                      const struct pass *pass)
{
    const struct layer l = layer_of(m, w);
    struct attention op = layer_attention_op(&l, index);
    op.format = m->kv;
    op.key_mean = m->key_means[index];
    layer_attend(&l, layer_residual(&l, ROLE_MIXER_NORM), &op, &pass->batch);
    if (pass->observer && pass->observer->keys)
        pass->observer->keys(pass->observer->user, index, pass->batch.n_rows);
}

static struct delta_net delta_net_op(const struct model *m, const struct weight *w, size_t index)
{
    const struct hparams *hp = &m->checkpoint->hp;
    return (struct delta_net){
        .qkv = m->a.qkv,
        .z = m->a.z,
        .alpha = m->a.alpha,
        .beta = m->a.beta,
        .out = m->a.recalled,
        .taps = w[ROLE_TAPS].vector,
        .a = w[ROLE_A].vector,
        .dt_bias = w[ROLE_DT_BIAS].vector,
        .norm = w[ROLE_GDN_NORM].vector,
        .key_heads = hp->gdn_key_heads,
        .value_heads = hp->gdn_value_heads,
        .head_dim = hp->gdn_dim,
        .grouped = m->checkpoint->plan->grouped_heads && w[ROLE_GDN_OUT].linear.rotation,
        .index = index,
        .eps = hp->eps,
    };
}

/* A log holds, for each recurrent layer, the three inputs that change its state. */
static size_t log_layer_floats(const struct model *m)
{
    return MAX_TENTATIVE * (m->a.qkv.stride + m->a.alpha.stride + m->a.beta.stride);
}

size_t model_log_bytes(const struct model *m)
{
    const struct hparams *hp = &m->checkpoint->hp;
    return (hp->layers - hparams_attention_layers(hp)) * log_layer_floats(m) * sizeof(float);
}

/* The same operation, reading those inputs from a log. */
static struct delta_net logged(const struct model *m, struct delta_net op, const struct page *log)
{
    op.qkv.buffer = op.alpha.buffer = op.beta.buffer = log->buffer;
    op.qkv.offset = op.index * log_layer_floats(m);
    op.alpha.offset = rows_from(op.qkv, MAX_TENTATIVE).offset;
    op.beta.offset = rows_from(op.alpha, MAX_TENTATIVE).offset;
    return op;
}

static void copy_segment(struct model *m, struct rows to, struct rows from, const struct segment *s)
{
    m->backend->copy(m->backend, to.buffer, byte_offset(to, 0), from.buffer,
                     byte_offset(from, s->row), s->count * from.stride * sizeof(float));
}

static void delta_net(struct model *m, const struct weight *w, size_t index,
                      const struct batch *batch)
{
    struct delta_net op = delta_net_op(m, w, index);
    struct projection inputs = {
        .in = m->a.x,
        .norm = w[ROLE_MIXER_NORM].vector,
        .eps = op.eps,
        .n_products = 4,
        .products = {product_of(&w[ROLE_ALPHA], op.alpha), product_of(&w[ROLE_BETA], op.beta),
                     product_of(&w[ROLE_QKV], op.qkv), product_of(&w[ROLE_Z], op.z)},
    };
    m->backend->project(m->backend, &inputs, batch->n_rows);
    for (const struct segment *s = batch->segments; s < batch->segments + batch->n_segments; s++)
        if (s->log) {
            const struct delta_net log = logged(m, op, s->log);
            copy_segment(m, log.qkv, op.qkv, s);
            copy_segment(m, log.alpha, op.alpha, s);
            copy_segment(m, log.beta, op.beta, s);
        }
    op.then = &(struct product){&w[ROLE_GDN_OUT].linear, .out = m->a.x, .accumulate = true};
    m->backend->delta_net(m->backend, &op, batch);
}

void model_replay(struct model *m, const struct page *state, const struct page *log, size_t count)
{
    const struct hparams *hp = &m->checkpoint->hp;
    const struct segment segment = {.count = count, .state = state->buffer};
    for (size_t i = 0, index = 0; i < hp->layers; i++)
        if (hp->recurrent[i]) {
            const struct delta_net op = logged(m, delta_net_op(m, m->layers[i], index++), log);
            m->backend->delta_net(m->backend, &op, &(struct batch){&segment, 1, count});
        }
}

static void feed_forward(struct model *m, const struct weight *w, size_t n_rows)
{
    const struct layer l = layer_of(m, w);
    layer_feed_forward(&l, layer_residual(&l, ROLE_FFN_NORM), n_rows);
}

/* Moves the rows that give logits to the front. */
static void gather(struct model *m, const struct output *outputs, size_t n_outputs)
{
    for (size_t i = 0; i < n_outputs; i++)
        if (outputs[i].row != i)
            copy_row(m->backend, m->a.x, i, m->a.x, outputs[i].row);
}

/* Brings the host what it wants of the first `n` rows of logits. */
static void deliver(struct model *m, const struct output *outputs, size_t n)
{
    struct backend *b = m->backend;
    struct selection selections[LOGIT_ROWS];
    float *to[LOGIT_ROWS];
    bool selects = false;
    for (size_t i = 0; i < n; i++) {
        selects |= outputs[i].selection != NULL;
        selections[i] = outputs[i].selection ? *outputs[i].selection : (struct selection){0};
        to[i] = outputs[i].logits;
    }
    if (selects)
        b->select(b, m->a.logits, selections, n);
    for (size_t first = 0, end = 0; first < n; first = ++end) {
        while (end < n && to[end])
            end++;
        b->read_rows(b, to + first, rows_from(m->a.logits, first), end - first);
    }
}

static void head(struct model *m, const struct output *outputs, size_t n_outputs)
{
    const struct weight *w = m->layers[0];
    for (size_t first = 0; first < n_outputs; first += m->logit_rows) {
        const size_t n = min_size(m->logit_rows, n_outputs - first);
        const struct wiring io = {rows_from(m->a.x, first), m->a.logits, w[ROLE_OUTPUT_NORM].vector,
                                  false};
        multiply_rows(m->backend, &w[ROLE_HEAD], io, m->checkpoint->hp.eps, n);
        deliver(m, outputs + first, n);
    }
}

const float *model_logits(const struct model *m, size_t output)
{
    assert(output < m->logit_rows);
    return m->backend->view ? m->backend->view(rows_from(m->a.logits, output)) : NULL;
}

int model_read_logits(struct model *m, size_t output, float *to, struct trit_error *err)
{
    assert(output < m->logit_rows);
    read_row(m->backend, to, m->a.logits, output);
    return model_finish(m, err);
}

int model_finish(struct model *m, struct trit_error *err)
{
    return m->backend->finish(m->backend, err);
}

bool model_is_lost(const struct model *m)
{
    return m->backend->lost;
}

int model_forward(struct model *m, const struct pass *pass, struct trit_error *err)
{
    const struct hparams *hp = &m->checkpoint->hp;
    const struct observer *observer = pass->observer;
    const bool watched = observer && observer->stream;
    const size_t n_rows = pass->batch.n_rows;
    int rc = model_embed(m, pass->inputs, n_rows, m->a.x, err);
    if (rc)
        return rc;
    for (size_t row = 0; row < n_rows; row++) {
        rope_angles(&m->rope, pass->inputs[row].place, m->staging);
        write_row(m->backend, m->a.angles, row, m->staging);
    }

    for (size_t i = 0, attentions = 0; i < hp->layers; i++) {
        if (watched)
            observer->stream(observer->user, i, n_rows);
        if (hp->recurrent[i])
            delta_net(m, m->layers[i], i - attentions, &pass->batch);
        else
            attention(m, m->layers[i], attentions++, pass);
        if (watched || i + 1 < hp->layers)
            feed_forward(m, m->layers[i], n_rows);
    }
    if (watched)
        observer->stream(observer->user, hp->layers, n_rows);

    /* After the last mixer no row affects another, so only those that give logits need go on. */
    gather(m, pass->outputs, pass->n_outputs);
    if (!watched && pass->n_outputs)
        feed_forward(m, m->layers[hp->layers - 1], pass->n_outputs);
    head(m, pass->outputs, pass->n_outputs);
    return m->backend->finish(m->backend, err);
}
