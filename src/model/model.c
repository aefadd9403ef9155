/* Carrying out a plan. */
#include "model/model.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/system.h"

/* Fixed up, and transposed if it is wider than 1. The caller frees *out. */
static int read_vector(float **out, const struct source *s, enum fixup fixup,
                       struct trit_error *err)
{
    size_t count = s->width * s->rows;
    float *values = *out = malloc(2 * count * sizeof *values);
    uint8_t *buffer = malloc(source_buffer_bytes(s, s->rows));
    int rc = values && buffer ? source_read_floats(s, 0, s->rows, values + count, buffer, err)
                              : fail_nomem(err);
    for (size_t i = 0; !rc && i < count; i++) {
        float x = values[count + i];
        x = fixup == FIX_PLUS_ONE ? x + 1 : fixup == FIX_NEGATIVE_EXP ? -expf(x) : x;
        values[i % s->width * s->rows + i / s->width] = x;
        if (!isfinite(x))
            rc = fail(err, TRIT_E_FORMAT, "%s: damaged: tensor %s holds %g; download it again",
                      s->tensor->file->path, s->tensor->name, x);
    }
    free(buffer);
    return rc;
}

static int upload(struct backend *b, struct buffer **out, const float *values, size_t count,
                  struct trit_error *err)
{
    *out = b->buffer_new(b, count * sizeof *values);
    if (!*out)
        return fail_nomem(err);
    b->write(b, *out, 0, values, count * sizeof *values);
    return 0;
}

static int load_vector(struct backend *b, struct buffer **out, const struct source *s,
                       enum fixup fixup, struct trit_error *err)
{
    float *values = NULL;
    int rc = read_vector(&values, s, fixup, err);
    if (!rc)
        rc = upload(b, out, values, s->width * s->rows, err);
    free(values);
    return rc;
}

static int load_matrix(struct model *m, struct linear *out, const struct weight_plan *w,
                       struct trit_error *err)
{
    struct backend *b = m->backend;
    struct source source = w->source;
    int rc = b->matrix_new(b, &out->matrix, &source, err);
    if (rc == SOURCE_UNEVEN_SCALES) {
        source.plain = PACK_Q4_0;
        rc = b->matrix_new(b, &out->matrix, &source, err);
    }
    if (!m->notice && source.stored == PACK_Q2_0 && source.plain == PACK_Q4_0)
        m->notice = "this Q2_0 file does not keep one scale for 128 weights, so it runs as Q4_0: "
                    "exactly, but slower and in more memory";
    if (!rc && w->bias.tensor)
        rc = load_vector(b, &out->bias, &w->bias, FIX_NONE, err);
    return rc;
}

static int load_weights(struct model *m, const struct trit_progress *progress,
                        struct trit_error *err)
{
    const struct model_plan *plan = m->checkpoint->plan;
    uint64_t done = 0, total = m->checkpoint->memory_bytes;
    int rc = 0;
    for (size_t i = 0; !rc && i < plan->n_rotations; i++) {
        const struct rotation_plan *r = &plan->rotations[i];
        m->rotations[i].block = r->block;
        rc = upload(m->backend, &m->rotations[i].signs, r->signs, r->width, err);
    }
    for (size_t i = 0; !rc && i < plan->n_weights; i++) {
        const struct weight_plan *w = &plan->weights[i];
        struct weight *out = &m->layers[i / ROLE_COUNT][i % ROLE_COUNT];
        if (w->rotation)
            out->linear.rotation = &m->rotations[w->rotation - plan->rotations];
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

/* Takes the next `n_rows` rows. A stride of an odd number of cache lines keeps the rows of a batch
 * out of each other's cache sets. */
static struct rows take_rows(struct buffer *buffer, size_t *used, size_t width, size_t n_rows)
{
    struct rows r = {buffer, *used, width, round_up(width, 32) + 16};
    *used += n_rows * r.stride;
    return r;
}

/* Returns the floats needed. What a layer's mixer uses is free again by its feed-forward block. */
static size_t lay_out(struct activations *a, struct buffer *buffer, const struct hparams *hp,
                      size_t n)
{
    size_t q = hp->heads * hp->head_dim, kv = hp->kv_heads * hp->head_dim;
    size_t inner = hp->gdn_value_heads * hp->gdn_dim, common = 0;
    a->x = take_rows(buffer, &common, hp->embd, n);
    a->angles = take_rows(buffer, &common, hp->rope.dims, n);

    size_t attention = common, recurrent = common, ffn = common, head = common;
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
    a->logits = take_rows(buffer, &head, hp->vocabulary, min_size(n, LOGIT_ROWS));
    return max_size(max_size(attention, recurrent), max_size(ffn, head));
}

static int open_backend(struct model *m, const struct trit_model_options *options,
                        struct trit_error *err)
{
    const struct hparams *hp = &m->checkpoint->hp;
    size_t floats = lay_out(&m->a, NULL, hp, m->batch);
    struct workload workload = {
        .rows = m->batch,
        .width = max_size(max_size(hp->embd, hp->ff), max_size(m->a.attended.width, m->a.z.width)),
        .heads = hp->heads,
        .head_dim = hp->head_dim,
        .eps = hp->eps,
    };
    int rc = backend_open_cpu(&m->backend, options->threads, options->isa, &workload, err);
    if (rc)
        return rc;
    m->notice = m->backend->notice;
    m->activation_memory = m->backend->buffer_new(m->backend, floats * sizeof(float));
    lay_out(&m->a, m->activation_memory, hp, m->batch);
    m->layers = calloc(hp->layers, sizeof *m->layers);
    m->staging = malloc(max_size(hp->embd, hp->rope.dims) * sizeof *m->staging);
    m->read_buffer =
        malloc(source_buffer_bytes(&m->checkpoint->plan->weights[ROLE_EMBEDDING].source, 1));
    return m->activation_memory && m->layers && m->staging && m->read_buffer ? 0 : fail_nomem(err);
}

/* A pass cannot be interrupted, and a large model runs as fast on fewer rows. */
static size_t default_batch(const struct checkpoint *c)
{
    return c->parameters > (uint64_t)6e9 ? DEFAULT_BATCH / 4 : DEFAULT_BATCH;
}

int model_load(struct model **out, const struct checkpoint *checkpoint,
               const struct trit_model_options *options, struct trit_error *err)
{
    if (options->batch > MAX_BATCH)
        return fail(err, TRIT_E_ARGUMENT, "batch size %zu: above the limit of %d", options->batch,
                    MAX_BATCH);
    if (checkpoint->memory_bytes > memory_limit())
        return fail(err, TRIT_E_NOMEM,
                    "%s: its weights need %" PRIu64 " MiB, and this process may use %" PRIu64
                    "; choose a smaller model or packing",
                    checkpoint->path, checkpoint->memory_bytes >> 20, memory_limit() >> 20);
    struct model *m = calloc(1, sizeof *m);
    if (!m)
        return fail_nomem(err);
    m->checkpoint = checkpoint;
    m->batch = options->batch ? options->batch : default_batch(checkpoint);
    int rc = open_backend(m, options, err);
    if (!rc)
        rc = load_rope(m, err);
    if (!rc)
        rc = load_weights(m, &options->progress, err);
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
        for (size_t i = 0; m->layers && i < m->checkpoint->plan->n_weights; i++) {
            struct weight *w = &m->layers[i / ROLE_COUNT][i % ROLE_COUNT];
            b->buffer_free(b, w->linear.bias);
            b->buffer_free(b, w->vector);
        }
        for (size_t i = 0; i < MAX_ROTATIONS; i++)
            b->buffer_free(b, m->rotations[i].signs);
        b->buffer_free(b, m->activation_memory);
        b->free(b);
    }
    free(m->layers);
    free(m->staging);
    free(m->read_buffer);
    free(m);
}
