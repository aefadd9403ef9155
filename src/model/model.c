/* Loading a model: choosing its stages, and carrying out its plan on them. */
#include "model/model.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/system.h"
#include "model/lora/lora.h"
#include "model/recurrent.h"
#include "model/weights.h"

static int load_weight(struct model *m, size_t index, struct trit_error *err)
{
    const struct model_plan *plan = m->checkpoint->plan;
    const struct weight_plan *w = &plan->weights[index];
    struct stage *s = &m->stages[model_stage_of(m, index)];
    struct weight *out = &m->layers[index / ROLE_COUNT][index % ROLE_COUNT];
    out->linear.rotation = stage_rotation(s, plan, w);
    if (index == ROLE_EMBEDDING) /* it stays in its file; if it is the head, it is read as that */
        return m->checkpoint->tied ? 0 : source_check(&w->source, m->workers, err);
    if (index == ROLE_ROPE_DIVISORS)
        return 0;
    return w->is_matrix ? load_matrix(m, s->backend, &out->linear, w, err)
                        : load_vector(s->backend, &out->vector, &w->source, w->fixup, err);
}

static int load_weights(struct model *m, const struct trit_progress *progress,
                        struct trit_error *err)
{
    const struct model_plan *plan = m->checkpoint->plan;
    uint64_t done = 0, total = m->checkpoint->memory_bytes;
    int rc = 0;
    for (size_t i = 0; !rc && i < plan->n_weights; i++) {
        const struct weight_plan *w = &plan->weights[i];
        if (!w->source.tensor)
            continue;
        rc = progress_report(progress, done, total, err);
        if (!rc)
            rc = load_weight(m, i, err);
        done += w->is_matrix && i != ROLE_EMBEDDING ? cpu_matrix_bytes(&w->source) : 0;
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

/* Joins what there is to say about the device to any notice that loading has left. */
static void note_placement(struct model *m, const struct device_choice *choice)
{
    const size_t layers = m->checkpoint->hp.layers, on_gpu = m->plan.gpu_layers;
    char split[400] = "";
    if (on_gpu && on_gpu < layers)
        snprintf(split, sizeof split, "%zu of %zu layers on %s, and the rest on the CPU", on_gpu,
                 layers, m->backend->device);
    const char *const parts[] = {split, choice ? choice->why : NULL, m->backend->notice, m->notice};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const size_t used = strlen(m->placement);
        if (parts[i] && *parts[i])
            snprintf(m->placement + used, sizeof m->placement - used, "%s%s", used ? "; " : "",
                     parts[i]);
    }
    m->notice = *m->placement ? m->placement : NULL;
}

/* Where a model is to go, beyond what its options say. */
struct destination {
    const struct device_choice *choice;  /* or NULL */
    const struct model_kernels *checked; /* If this is NULL, a GPU is taken on trust. */
    size_t split;
};

static int open_main(struct model *m, const struct trit_model_options *options,
                     struct destination to, struct trit_error *err)
{
    const struct device_choice *choice = to.choice;
    const bool named = device_is_named(options);
    int rc = options->device ? device_check_name(options->device, err) : 0;
    if (rc)
        return rc;
    if (!named && !(choice && choice->gpu.memory.bytes))
        return backend_open_cpu(&m->backend, m->workers, options->isa, err);
    const struct device_needs needs = memory_plan_needs(m->checkpoint, options);
    rc = device_open(&m->backend, named ? options->device : choice->gpu.name, m->workers, &needs,
                     to.checked, err);
    return rc && !named ? MODEL_GPU_REFUSED : rc;
}

static int open_stages(struct model *m, const struct trit_model_options *options,
                       struct destination to, struct trit_error *err)
{
    const struct checkpoint *c = m->checkpoint;
    struct stage *front = &m->stages[STAGE_FRONT];
    int rc = open_main(m, options, to, err);
    if (rc)
        return rc;
    const struct gpu_memory chosen = {m->backend->memory, .named = true};
    m->plan = memory_plan_place(c, options, &chosen);
    front->end = m->plan.gpu_layers ? c->hp.layers - m->plan.gpu_layers : to.split;
    m->stages[STAGE_MAIN] = (struct stage){m->backend, .first = front->end, .end = c->hp.layers};
    if (front->end)
        rc = backend_open_cpu(&front->backend, m->workers, options->isa, err);
    for (size_t i = 0; i < MAX_STAGES; i++)
        m->pool.backends[i] = m->stages[i].backend;
    m->batch = m->plan.batch;
    m->logit_rows = min_size(m->batch, LOGIT_ROWS);
    return rc;
}

static int check_room(const struct model *m, struct trit_error *err)
{
    if (model_host_weights(m, 0) <= memory_limit())
        return 0;
    return fail(err, TRIT_E_NOMEM,
                "%s: its weights need %" PRIu64 " MiB, and this process may use %" PRIu64
                "; choose a smaller model or packing",
                m->checkpoint->path, model_host_weights(m, 0) >> 20, memory_limit() >> 20);
}

static int equip_stage(struct model *m, struct stage *s, struct trit_error *err)
{
    const struct model_plan *plan = m->checkpoint->plan;
    const struct hparams *hp = &m->checkpoint->hp;
    const struct workload workload = activations_workload(hp, m->batch);
    const bool head = s->end == hp->layers;
    struct backend *b = s->backend;
    int rc = b->reserve(b, &workload, err);
    for (size_t i = 0; !rc && i < plan->n_rotations; i++) {
        const struct rotation_plan *r = &plan->rotations[i];
        s->rotations[i].block = r->block;
        rc = upload_floats(b, &s->rotations[i].signs, r->signs, r->width, err);
    }
    if (rc)
        return rc;
    s->activation_memory = b->buffer_new(b, activations_lay_out(&s->a, NULL, hp, m->batch, head));
    activations_lay_out(&s->a, s->activation_memory, hp, m->batch, head);
    return s->activation_memory ? 0 : fail_nomem(err);
}

static int take_working_memory(struct model *m, struct trit_error *err)
{
    const struct hparams *hp = &m->checkpoint->hp;
    m->layers = calloc(hp->layers, sizeof *m->layers);
    m->segments = calloc(m->batch, sizeof *m->segments);
    m->staging = malloc(max_size(hp->embd, hp->rope.dims) * sizeof *m->staging);
    m->read_buffer =
        malloc(source_buffer_bytes(&m->checkpoint->plan->weights[ROLE_EMBEDDING].source, 1));
    int rc = m->layers && m->segments && m->staging && m->read_buffer ? 0 : fail_nomem(err);
    for (size_t i = 0; !rc && i < MAX_STAGES; i++)
        if (m->stages[i].backend)
            rc = equip_stage(m, &m->stages[i], err);
    return rc;
}

void model_set_kv(struct model *m, struct kv_format format)
{
    const struct hparams *hp = &m->checkpoint->hp;
    assert(!m->pool.bytes);
    m->kv = format;
    for (size_t i = 0; i < MAX_STAGES; i++) {
        const struct stage *s = &m->stages[i];
        const size_t attentions = hparams_attention_between(hp, s->first, s->end);
        const size_t recurrent = s->end - s->first - attentions;
        m->page_size.parts[i] = attentions * kv_layer_bytes(format, hp->kv_heads, hp->head_dim);
        m->state_size.parts[i] = recurrent * hparams_layer_state_bytes(hp);
        m->log_size.parts[i] = recurrent * recurrent_log_floats(&s->a) * sizeof(float);
    }
    m->page_bytes = page_size_total(m->page_size);
    m->state_bytes = page_size_total(m->state_size);
}

static int load(struct model *m, const struct trit_model_options *options, struct destination to,
                const struct lora_files *loras, struct trit_error *err)
{
    const size_t threads =
        options->threads ? options->threads : min_size(default_threads(), POOL_MAX_THREADS);
    int rc = pool_new(&m->workers, threads, err);
    if (!rc && options->mmproj)
        rc = gguf_open(&m->mmproj, options->mmproj, err);
    if (!rc)
        rc = open_stages(m, options, to, err);
    if (!rc)
        rc = check_room(m, err);
    if (!rc)
        rc = take_working_memory(m, err);
    if (!rc)
        rc = load_rope(m, err);
    if (!rc)
        rc = lora_load(m, loras, err);
    if (!rc)
        rc = load_weights(m, &options->progress, err);
    if (rc)
        return rc;
    note_placement(m, to.choice);
    model_set_kv(m, (struct kv_format){options->key_type, options->value_type});
    return model_finish(m, err);
}

static int load_new(struct model **out, const struct checkpoint *checkpoint,
                    const struct trit_model_options *options, struct destination to,
                    struct trit_error *err)
{
    assert(to.split < checkpoint->hp.layers);
    if (options->batch > MAX_BATCH)
        return fail(err, TRIT_E_ARGUMENT, "batch size %zu: above the limit of %d", options->batch,
                    MAX_BATCH);
    struct model *m = calloc(1, sizeof *m);
    if (!m)
        return fail_nomem(err);
    m->checkpoint = checkpoint;
    struct lora_files loras = {0};
    int rc = lora_files_open(&loras, checkpoint, options, err);
    if (!rc)
        rc = load(m, options, to, &loras, err);
    lora_files_close(&loras);
    if (rc)
        model_free(m);
    else
        *out = m;
    return rc;
}

int model_load(struct model **out, const struct checkpoint *checkpoint,
               const struct trit_model_options *options, struct trit_error *err)
{
    return load_new(out, checkpoint, options, (struct destination){0}, err);
}

int model_load_split(struct model **out, const struct checkpoint *checkpoint,
                     const struct trit_model_options *options, size_t split, struct trit_error *err)
{
    return load_new(out, checkpoint, options, (struct destination){.split = split}, err);
}

int model_load_on(struct model **out, const struct checkpoint *checkpoint,
                  const struct trit_model_options *options, const struct device_choice *choice,
                  const struct model_kernels *checked, struct trit_error *err)
{
    return load_new(out, checkpoint, options, (struct destination){choice, .checked = checked},
                    err);
}

struct backend *model_attention_backend(const struct model *m, size_t index)
{
    const size_t in_front =
        hparams_attention_between(&m->checkpoint->hp, 0, m->stages[STAGE_FRONT].end);
    return m->stages[index < in_front ? STAGE_FRONT : STAGE_MAIN].backend;
}

void model_profile(struct model *m, struct profile *profile)
{
    for (size_t i = 0; i < MAX_STAGES; i++)
        if (m->stages[i].backend)
            m->stages[i].backend->profile = profile;
}

static void close_stage(struct model *m, size_t stage)
{
    struct stage *s = &m->stages[stage];
    struct backend *b = s->backend;
    if (!b)
        return;
    for (size_t i = 0; m->layers && i < m->checkpoint->plan->n_weights; i++)
        if (model_stage_of(m, i) == stage)
            free_weights(b, &m->layers[i / ROLE_COUNT][i % ROLE_COUNT], 1);
    for (size_t i = 0; i < MAX_ROTATIONS; i++)
        b->buffer_free(b, s->rotations[i].signs);
    for (size_t i = 0; i < MAX_LAYERS; i++)
        if (m->key_means[i] && model_attention_backend(m, i) == b) {
            b->buffer_free(b, m->key_means[i]);
            m->key_means[i] = NULL;
        }
    b->buffer_free(b, s->activation_memory);
    b->buffer_free(b, s->narrow.buffer);
    b->free(b);
}

void model_free(struct model *m)
{
    if (!m)
        return;
    assert(!m->pool.bytes); /* every sequence has been freed */
    for (size_t i = 0; i < MAX_STAGES; i++)
        close_stage(m, i);
    pool_free(m->workers);
    gguf_close(&m->mmproj);
    free(m->layers);
    free(m->lora.table);
    free(m->segments);
    free(m->staging);
    free(m->read_buffer);
    free(m);
}
