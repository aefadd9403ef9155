/* Carrying out a plan. */
#include "model/model.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/system.h"
#include "model/weights.h"

enum { GPU_BATCH = 512 };

static int load_weights(struct model *m, const struct trit_progress *progress,
                        struct trit_error *err)
{
    const struct model_plan *plan = m->checkpoint->plan;
    uint64_t done = 0, total = m->checkpoint->memory_bytes;
    int rc = 0;
    for (size_t i = 0; !rc && i < plan->n_rotations; i++) {
        const struct rotation_plan *r = &plan->rotations[i];
        m->rotations[i].block = r->block;
        rc = upload_floats(m->backend, &m->rotations[i].signs, r->signs, r->width, err);
    }
    for (size_t i = 0; !rc && i < plan->n_weights; i++) {
        const struct weight_plan *w = &plan->weights[i];
        struct weight *out = &m->layers[i / ROLE_COUNT][i % ROLE_COUNT];
        if (w->rotation)
            out->linear.rotation = &m->rotations[w->rotation - plan->rotations];
        if (i == ROLE_EMBEDDING && !m->checkpoint->tied) /* it stays in its file */
            rc = source_check(&w->source, m->workers, err);
        if (!w->source.tensor || i == ROLE_EMBEDDING || i == ROLE_ROPE_DIVISORS)
            continue;
        rc = progress_report(progress, done, total, err);
        if (!rc && w->is_matrix)
            rc = load_matrix(m, &out->linear, w, err);
        else if (!rc)
            rc = load_vector(m->backend, &out->vector, &w->source, w->fixup, err);
        done += w->is_matrix ? cpu_matrix_bytes(&w->source) : 0;
    }
    return rc ? rc : progress_report(progress, total, total, err);
}

static int load_rope(struct model *m, struct trit_error *err)
{
    const struct source *s = &m->checkpoint->plan->weights[ROLE_ROPE_DIVISORS].source;
    float *divisors = NULL;
    int rc = s->tensor ? read_vector(&divisors, s, FIX_NONE, err) : 0;
    if (!rc)
        rope_init(&m->rope, &m->checkpoint->hp.rope, divisors);
    free(divisors);
    return rc;
}

/* Returns the floats needed. What a layer's mixer uses is free again by its feed-forward block. */
static size_t lay_out(struct activations *a, struct buffer *buffer, const struct hparams *hp,
                      size_t n)
{
    size_t q = hp->heads * hp->head_dim, kv = hp->kv_heads * hp->head_dim;
    size_t inner = hp->gdn_value_heads * hp->gdn_dim, common = 0;
    a->x = take_rows(buffer, &common, hp->embd, n);
    a->angles = take_rows(buffer, &common, hp->rope.dims, n);
    a->logits = take_rows(buffer, &common, hp->vocabulary, min_size(n, LOGIT_ROWS));

    size_t attention = common, recurrent = common, ffn = common;
    a->q = take_rows(buffer, &attention, hp->arch == ARCH_QWEN35 ? 2 * q : q, n);
    a->k = take_rows(buffer, &attention, kv, n);
    a->v = take_rows(buffer, &attention, kv, n);
    a->attended = take_rows(buffer, &attention, q, n);
    a->qkv = take_rows(buffer, &recurrent, hparams_gdn_channels(hp), n);
    a->z = take_rows(buffer, &recurrent, inner, n);
    a->alpha = take_rows(buffer, &recurrent, hp->gdn_value_heads, n);
    a->beta = take_rows(buffer, &recurrent, hp->gdn_value_heads, n);
    a->recalled = take_rows(buffer, &recurrent, inner, n);
    a->hidden = take_rows(buffer, &ffn, hp->ff, n);
    return max_size(max_size(attention, recurrent), ffn);
}

/* A pass cannot be interrupted, and on the CPU a large model runs as fast on fewer rows. */
static size_t batch_for(const struct checkpoint *c, const struct trit_model_options *options,
                        bool on_cpu)
{
    if (options->batch)
        return options->batch;
    return !on_cpu ? GPU_BATCH : c->parameters > (uint64_t)6e9 ? DEFAULT_BATCH / 4 : DEFAULT_BATCH;
}

static struct workload workload_of(const struct hparams *hp, size_t batch)
{
    const size_t mixed = max_size(hp->heads * hp->head_dim, hp->gdn_value_heads * hp->gdn_dim);
    return (struct workload){
        .rows = batch,
        .width = max_size(max_size(hp->embd, hp->ff), mixed),
        .heads = hp->heads,
        .head_dim = hp->head_dim,
        .gdn_dim = hp->gdn_dim,
        .gdn_channels = hparams_gdn_channels(hp),
        .vocabulary = hp->vocabulary,
    };
}

struct gpu_plan model_gpu_plan(const struct checkpoint *c, const struct trit_model_options *options)
{
    const size_t batch = batch_for(c, options, false);
    const struct workload workload = workload_of(&c->hp, batch);
    const size_t floats = lay_out(&(struct activations){0}, NULL, &c->hp, batch);
    return gpu_plan(c, options, &workload, floats * sizeof(float));
}

static int choose_backend(struct model *m, const struct trit_model_options *options,
                          struct trit_error *err)
{
    const struct checkpoint *c = m->checkpoint;
    const struct device_needs needs = model_gpu_plan(c, options).needs;
    int rc = device_open(&m->backend, m->workers, options, &needs, &m->fallback, err);
    if (rc)
        return rc;
    m->notice = m->fallback.status ? m->fallback.message : m->backend->notice;
    m->batch = batch_for(c, options, device_is_cpu(m->backend));
    m->logit_rows = min_size(m->batch, LOGIT_ROWS);
    m->pool.backend = m->backend;
    if (device_is_cpu(m->backend) && c->memory_bytes > memory_limit())
        return fail(err, TRIT_E_NOMEM,
                    "%s: its weights need %" PRIu64 " MiB, and this process may use %" PRIu64
                    "; choose a smaller model or packing",
                    c->path, c->memory_bytes >> 20, memory_limit() >> 20);
    return 0;
}

static int take_working_memory(struct model *m, struct trit_error *err)
{
    const struct hparams *hp = &m->checkpoint->hp;
    const struct workload workload = workload_of(hp, m->batch);
    int rc = m->backend->reserve(m->backend, &workload, err);
    if (rc)
        return rc;
    const size_t floats = lay_out(&m->a, NULL, hp, m->batch);
    m->activation_memory = m->backend->buffer_new(m->backend, floats * sizeof(float));
    lay_out(&m->a, m->activation_memory, hp, m->batch);
    m->layers = calloc(hp->layers, sizeof *m->layers);
    m->staging = malloc(max_size(hp->embd, hp->rope.dims) * sizeof *m->staging);
    m->read_buffer =
        malloc(source_buffer_bytes(&m->checkpoint->plan->weights[ROLE_EMBEDDING].source, 1));
    return m->activation_memory && m->layers && m->staging && m->read_buffer ? 0 : fail_nomem(err);
}

int model_load(struct model **out, const struct checkpoint *checkpoint,
               const struct trit_model_options *options, struct trit_error *err)
{
    if (options->batch > MAX_BATCH)
        return fail(err, TRIT_E_ARGUMENT, "batch size %zu: above the limit of %d", options->batch,
                    MAX_BATCH);
    struct model *m = calloc(1, sizeof *m);
    if (!m)
        return fail_nomem(err);
    m->checkpoint = checkpoint;
    m->kv = (struct kv_format){options->key_type, options->value_type};
    m->page_bytes = KV_PAGE * hparams_kv_bytes_per_token(&checkpoint->hp, m->kv);
    m->state_bytes = hparams_state_bytes(&checkpoint->hp);
    const size_t threads =
        options->threads ? options->threads : min_size(default_threads(), POOL_MAX_THREADS);
    int rc = pool_new(&m->workers, threads, err);
    if (!rc && options->mmproj)
        rc = file_open(&m->mmproj, options->mmproj, err);
    if (!rc)
        rc = choose_backend(m, options, err);
    if (!rc)
        rc = take_working_memory(m, err);
    if (!rc)
        rc = load_rope(m, err);
    if (!rc)
        rc = load_weights(m, &options->progress, err);
    if (!rc)
        rc = m->backend->finish(m->backend, err);
    if (rc) {
        model_free(m);
        return rc;
    }
    *out = m;
    return 0;
}

void model_free(struct model *m)
{
    if (!m)
        return;
    struct backend *b = m->backend;
    if (b) {
        for (size_t i = 0; m->layers && i < m->checkpoint->hp.layers; i++)
            free_weights(b, m->layers[i], ROLE_COUNT);
        for (size_t i = 0; i < MAX_ROTATIONS; i++)
            b->buffer_free(b, m->rotations[i].signs);
        for (size_t i = 0; i < MAX_LAYERS; i++)
            b->buffer_free(b, m->key_means[i]);
        b->buffer_free(b, m->activation_memory);
        b->free(b);
    }
    pool_free(m->workers);
    file_close(&m->mmproj);
    free(m->layers);
    free(m->staging);
    free(m->read_buffer);
    free(m);
}
