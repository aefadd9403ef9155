/* The forward pass of all four architectures:
 *
 *     x = embedding[token]
 *     for each layer:
 *         x += mixer(norm(x))                               attention or Gated DeltaNet
 *         x += down(silu(gate(norm(x))) * up(norm(x)))
 *     logits = head(norm(x))
 *
 * Where the layers are in two stages, x crosses from the first back end to the second once.
 */
#include <assert.h>

#include "model/layer.h"
#include "model/lora/lora.h"
#include "model/recurrent.h"
#include "model/sequence.h"
#include "model/weights.h"

static int embed(struct model *m, const struct stage *s, const struct input_row *inputs,
                 size_t n_rows, struct rows x, struct trit_error *err)
{
    const struct model_plan *plan = m->checkpoint->plan;
    const struct source *table = &plan->weights[ROLE_EMBEDDING].source;
    const struct rotation *rotation = stage_rotation(s, plan, &plan->weights[ROLE_EMBEDDING]);
    for (size_t row = 0; row < n_rows; row++) {
        int rc = source_read_floats(table, (size_t)inputs[row].token, 1, m->staging, m->read_buffer,
                                    err);
        if (rc)
            return rc;
        write_row(s->backend, x, row, m->staging);
    }
    if (rotation)
        s->backend->unrotate(s->backend, x, n_rows, rotation);
    lora_embed(m, s, inputs, n_rows, x);
    for (size_t row = 0; row < n_rows; row++)
        if (inputs[row].embedding)
            write_row(s->backend, x, row, inputs[row].embedding);
    return 0;
}

int model_embed(struct model *m, const struct input_row *inputs, size_t n_rows, struct rows x,
                struct trit_error *err)
{
    return embed(m, &m->stages[STAGE_MAIN], inputs, n_rows, x, err);
}

/* The layers */

/* Whether the sequence has been reserved for the segment, as sequence.h requires. */
static bool may_run(const struct model *m, const struct segment *s)
{
    const struct sequence *sequence = s->sequence;
    const size_t end = s->position + s->count;
    return sequence->kv.count * KV_PAGE >= end &&
           !table_own_cost(&sequence->kv, s->position, end, m->page_size) &&
           (s->log ? sequence->state && s->count <= MAX_TENTATIVE
                   : !page_own_cost(sequence->state, m->state_size));
}

/* Returns the batch with the stage's part of each sequence. */
static struct batch batch_for(struct model *m, size_t stage, const struct batch *batch)
{
    for (size_t i = 0; i < batch->n_segments; i++) {
        struct segment *s = &m->segments[i];
        *s = batch->segments[i];
        assert(may_run(m, s));
        s->pages = s->sequence->kv.buffers[stage];
        s->state = page_buffer(s->sequence->state, stage);
        s->tentative = s->log != NULL;
    }
    return (struct batch){m->segments, batch->n_segments, batch->n_rows};
}

static struct layer layer_of(const struct model *m, const struct stage *s, size_t layer)
{
    return (struct layer){s->backend, &m->checkpoint->hp, &s->a, m->layers[layer]};
}

static void attention(struct model *m, const struct stage *s, size_t layer,
                      const struct batch *batch, const struct observer *observer)
{
    const struct layer l = layer_of(m, s, layer);
    const size_t number = hparams_attention_between(l.hp, 0, layer);
    struct attention op = layer_attention_op(&l, hparams_attention_between(l.hp, s->first, layer));
    op.format = m->kv;
    op.key_mean = m->key_means[number];
    layer_attend(&l, layer_residual(&l, ROLE_MIXER_NORM), &op, batch);
    if (observer && observer->keys)
        observer->keys(observer->user, s, number, batch->n_rows);
}

static void feed_forward(struct model *m, const struct stage *s, size_t layer, size_t n_rows)
{
    const struct layer l = layer_of(m, s, layer);
    layer_feed_forward(&l, layer_residual(&l, ROLE_FFN_NORM), n_rows);
}

static bool is_watched(const struct pass *pass)
{
    return pass->observer && pass->observer->stream;
}

/* Whether the last feed-forward block is needed for more rows than those that give logits. */
static bool finishes_all_rows(const struct pass *pass)
{
    return is_watched(pass) || pass->states;
}

static void run_stage(struct model *m, size_t stage, const struct pass *pass)
{
    const struct hparams *hp = &m->checkpoint->hp;
    const struct stage *s = &m->stages[stage];
    const struct batch batch = batch_for(m, stage, &pass->batch);
    for (size_t row = 0; row < batch.n_rows; row++) {
        rope_angles(&m->rope, pass->inputs[row].place, m->staging);
        write_row(s->backend, s->a.angles, row, m->staging);
    }
    for (size_t i = s->first, recurrent = 0; i < s->end; i++) {
        if (is_watched(pass))
            pass->observer->stream(pass->observer->user, s, i, batch.n_rows);
        if (hp->recurrent[i])
            recurrent_mix(m, stage, m->layers[i], recurrent++, &batch);
        else
            attention(m, s, i, &batch, pass->observer);
        if (finishes_all_rows(pass) || i + 1 < hp->layers)
            feed_forward(m, s, i, batch.n_rows);
    }
}

/* The head */

/* Moves the rows that give logits to the front. */
static void gather(const struct stage *s, const struct output *outputs, size_t n_outputs)
{
    for (size_t i = 0; i < n_outputs; i++)
        if (outputs[i].row != i)
            copy_row(s->backend, s->a.x, i, s->a.x, outputs[i].row);
}

/* Reads row i to to[i], unless that is NULL. */
static void read_wanted(struct backend *b, float *const *to, struct rows from, size_t n)
{
    for (size_t first = 0, end = 0; first < n; first = ++end) {
        while (end < n && to[end])
            end++;
        b->read_rows(b, to + first, rows_from(from, first), end - first);
    }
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
        b->select(b, m->stages[STAGE_MAIN].a.logits, selections, n);
    read_wanted(b, to, m->stages[STAGE_MAIN].a.logits, n);
}

static void deliver_states(struct model *m, float *const *states, size_t n_rows)
{
    const struct activations *a = &m->stages[STAGE_MAIN].a;
    const struct normalization op = {.in = a->x,
                                     .out = a->normed,
                                     .weights = m->layers[0][ROLE_OUTPUT_NORM].vector,
                                     .eps = m->checkpoint->hp.eps};
    m->backend->normalize(m->backend, &op, n_rows);
    read_wanted(m->backend, states, a->normed, n_rows);
}

static void head(struct model *m, const struct output *outputs, size_t n_outputs)
{
    const struct weight *w = m->layers[0];
    for (size_t first = 0; first < n_outputs; first += m->logit_rows) {
        const size_t n = min_size(m->logit_rows, n_outputs - first);
        const struct wiring io = {rows_from(m->stages[STAGE_MAIN].a.x, first),
                                  m->stages[STAGE_MAIN].a.logits, w[ROLE_OUTPUT_NORM].vector,
                                  false};
        multiply_rows(m->backend, &w[ROLE_HEAD], io, m->checkpoint->hp.eps, n);
        deliver(m, outputs + first, n);
    }
}

const float *model_logits(const struct model *m, size_t output)
{
    assert(output < m->logit_rows);
    return m->backend->view ? m->backend->view(rows_from(m->stages[STAGE_MAIN].a.logits, output))
                            : NULL;
}

int model_read_logits(struct model *m, size_t output, float *to, struct trit_error *err)
{
    assert(output < m->logit_rows);
    read_row(m->backend, to, m->stages[STAGE_MAIN].a.logits, output);
    return model_finish(m, err);
}

/* The front stage is on the CPU, which never waits or fails. */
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
    const struct stage *front = &m->stages[STAGE_FRONT], *last = &m->stages[STAGE_MAIN];
    const struct stage *first = front->backend ? front : last;
    const size_t n_rows = pass->batch.n_rows;
    assert(n_rows <= m->batch && pass->batch.n_segments <= n_rows);
    const int rc = embed(m, first, pass->inputs, n_rows, first->a.x, err);
    if (rc)
        return rc;
    if (front->backend) {
        run_stage(m, STAGE_FRONT, pass);
        send_rows(last->backend, last->a.x, front->backend, front->a.x, n_rows);
    }
    run_stage(m, STAGE_MAIN, pass);
    if (is_watched(pass))
        pass->observer->stream(pass->observer->user, last, last->end, n_rows);
    if (pass->states)
        deliver_states(m, pass->states, n_rows);

    /* After the last mixer no row affects another, so only those that give logits need go on. */
    gather(last, pass->outputs, pass->n_outputs);
    if (!finishes_all_rows(pass) && pass->n_outputs)
        feed_forward(m, last, last->end - 1, pass->n_outputs);
    head(m, pass->outputs, pass->n_outputs);
    return model_finish(m, err);
}
