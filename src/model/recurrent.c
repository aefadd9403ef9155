#include "model/recurrent.h"

#include <assert.h>

#include "model/layer.h"

static struct delta_net delta_net_op(const struct model *m, const struct activations *a,
                                     const struct weight *w, size_t index)
{
    const struct hparams *hp = &m->checkpoint->hp;
    return (struct delta_net){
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
        .eps = hp->eps,
    };
}

/* Returns the same operation, with its inputs in a log. */
static struct delta_net logged(const struct activations *a, struct delta_net op, struct buffer *log)
{
    op.qkv.buffer = op.alpha.buffer = op.beta.buffer = log;
    op.qkv.offset = op.index * recurrent_log_floats(a);
    op.alpha.offset = rows_from(op.qkv, MAX_TENTATIVE).offset;
    op.beta.offset = rows_from(op.alpha, MAX_TENTATIVE).offset;
    return op;
}

static void copy_segment(struct backend *b, struct rows to, struct rows from,
                         const struct segment *s)
{
    b->copy(b, to.buffer, byte_offset(to, 0), from.buffer, byte_offset(from, s->row),
            s->count * from.stride * sizeof(float));
}

void recurrent_mix(const struct model *m, size_t stage, const struct weight *w, size_t index,
                   const struct batch *batch)
{
    struct backend *b = m->stages[stage].backend;
    const struct activations *a = &m->stages[stage].a;
    struct delta_net op = delta_net_op(m, a, w, index);
    struct projection inputs = {
        .in = a->x,
        .norm = w[ROLE_MIXER_NORM].vector,
        .eps = op.eps,
        .n_products = 4,
        .products = {product_of(&w[ROLE_ALPHA], op.alpha), product_of(&w[ROLE_BETA], op.beta),
                     product_of(&w[ROLE_QKV], op.qkv), product_of(&w[ROLE_Z], op.z)},
    };
    layer_project(b, &inputs, batch->n_rows);
    for (const struct segment *s = batch->segments; s < batch->segments + batch->n_segments; s++)
        if (s->log) {
            const struct delta_net log = logged(a, op, s->log->buffers[stage]);
            copy_segment(b, log.qkv, op.qkv, s);
            copy_segment(b, log.alpha, op.alpha, s);
            copy_segment(b, log.beta, op.beta, s);
        }
    const struct product output = {&w[ROLE_GDN_OUT].linear, .out = a->x, .accumulate = true};
    op.then = fusable_output(&output);
    b->delta_net(b, &op, batch);
    finish_output(b, op.out, &output, batch->n_rows);
}

void model_replay(struct model *m, const struct page *state, const struct page *log, size_t count)
{
    assert(state->holders == 1);
    for (size_t stage = 0; stage < MAX_STAGES; stage++) {
        const struct stage *s = &m->stages[stage];
        const struct segment segment = {.count = count, .state = state->buffers[stage]};
        for (size_t i = s->first, index = 0; i < s->end; i++) {
            if (!m->checkpoint->hp.recurrent[i])
                continue;
            const struct delta_net op =
                logged(&s->a, delta_net_op(m, &s->a, m->layers[i], index++), log->buffers[stage]);
            s->backend->delta_net(s->backend, &op, &(struct batch){&segment, 1, count});
        }
    }
}
