#include "model/checkpoint.h"

#include <stdlib.h>
#include <string.h>

#include "model/plan.h"

static int open_folder(struct checkpoint *c, struct trit_error *err)
{
    char *path = path_join(c->path, "config.json");
    int rc = path ? file_read_json(path, &c->config, err) : fail_nomem(err);
    free(path);
    if (rc == TRIT_E_NOT_FOUND)
        return fail(err, TRIT_E_NOT_FOUND,
                    "%s: no config.json in this folder; give a .gguf file or a safetensors folder",
                    c->path);
    if (!rc)
        rc = safetensors_open(&c->safetensors, c->path, err);
    c->container = json_object_get(c->config, "quantization") ? CONTAINER_MLX : CONTAINER_HF;
    return rc;
}

static void summarise(struct checkpoint *c)
{
    uint64_t by_packing[PACK_COUNT] = {0};
    for (size_t i = 0; i < c->plan->n_weights; i++) {
        const struct weight_plan *w = &c->plan->weights[i];
        uint64_t values = (uint64_t)w->source.width * w->source.rows;
        if (i != ROLE_HEAD || !c->tied) {
            c->parameters += values + w->bias.rows;
            by_packing[c->container == CONTAINER_HF ? w->source.plain : w->source.stored] += values;
        }
        if (i != ROLE_EMBEDDING)
            c->memory_bytes += plan_bytes(w, 1);
    }
    for (enum packing p = 0; p < PACK_COUNT; p++)
        if (by_packing[p] > by_packing[c->packing])
            c->packing = p;
    for (size_t i = 0; checkpoint_file(c, i); i++)
        c->file_bytes += checkpoint_file(c, i)->size;
}

int checkpoint_describe(struct checkpoint *c, bool quantize, struct trit_error *err)
{
    int rc = c->container == CONTAINER_GGUF ? hparams_from_gguf(&c->hp, &c->gguf, err)
                                            : hparams_from_config(&c->hp, c->config, err);
    if (!rc)
        rc = plan_new(c, quantize, err);
    if (!rc)
        rc = plan_mtp_folder(c, quantize, err);
    if (rc)
        error_prefix(err, c->path);
    else
        summarise(c);
    return rc;
}

int checkpoint_open(struct checkpoint **out, const char *path, bool quantize,
                    struct trit_error *err)
{
    struct checkpoint *c = calloc(1, sizeof *c);
    if (!c)
        return fail_nomem(err);
    c->path = strdup(path);
    int rc = !c->path               ? fail_nomem(err)
             : path_is_folder(path) ? open_folder(c, err)
                                    : gguf_open(&c->gguf, path, err);
    if (!rc)
        rc = checkpoint_describe(c, quantize, err);
    if (rc) {
        checkpoint_close(c);
        return rc;
    }
    *out = c;
    return 0;
}

const struct file *checkpoint_file(const struct checkpoint *c, size_t index)
{
    if (c->container == CONTAINER_GGUF)
        return gguf_file(&c->gguf, index);
    return index < c->safetensors.n_files ? &c->safetensors.files[index] : NULL;
}

void checkpoint_close(struct checkpoint *c)
{
    if (!c)
        return;
    plan_free(c->plan);
    json_decref(c->config);
    json_decref(c->manifest);
    safetensors_close(&c->safetensors);
    safetensors_close(&c->mtp_head);
    gguf_close(&c->gguf);
    free(c->path);
    free(c);
}
