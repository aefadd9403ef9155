#include "engine/cache/identity.h"

#include <stdio.h>

#include "base/json.h"
#include "engine/cache/record.h"
#include "engine/key_means.h"

/* Any change to the bits, or the layout, of KV or of a recurrent state must raise this. */
enum { ARITHMETIC = 1 };

enum { OWNER, WEIGHTS, HASHERS };

static int name_note(struct digest *out, const struct os_info *file, struct trit_error *err)
{
    const int64_t stamp[] = {(int64_t)file->device, (int64_t)file->node,    (int64_t)file->size,
                             file->modified.tv_sec, file->modified.tv_nsec, file->changed.tv_sec,
                             file->changed.tv_nsec};
    return digest_bytes(out, stamp, sizeof stamp, err);
}

/* Adds the file's digest to each of `count` hashers. */
static int add_file(struct hasher *hashers, size_t count, const char *folder,
                    const struct file *file, struct trit_error *err)
{
    struct record note = {.kind = RECORD_MODEL};
    struct digest digest;
    int rc = name_note(&note.name, &file->opened, err);
    const bool is_noted = !rc && !record_read(folder, &note, &digest, sizeof digest, NULL);
    if (!rc && !is_noted)
        rc = digest_open_file(&digest, file, NULL, err);
    if (rc || (rc = file_check_unchanged(file, err)))
        return rc;
    if (is_noted)
        record_set_date(folder, &note, record_date_now(), false);
    else
        record_write(folder, &note, &digest, sizeof digest, NULL);
    for (size_t i = 0; i < count; i++)
        hasher_add(&hashers[i], &digest, sizeof digest);
    return 0;
}

/* A folder keeps its shape and its rotation outside the tensors' files. */
static int add_settings(struct hasher h[HASHERS], const struct checkpoint *c,
                        struct trit_error *err)
{
    struct bytes config = {0};
    json_print(&config, c->config, JSON_SORT_KEYS | JSON_COMPACT);
    if (c->manifest)
        json_print(&config, c->manifest, JSON_SORT_KEYS | JSON_COMPACT);
    int rc = config.failed ? fail_nomem(err) : 0;
    if (!rc)
        hasher_add(&h[OWNER], config.data, config.size);
    bytes_free(&config);
    for (size_t i = 0; i < c->plan->n_rotations; i++)
        hasher_add(&h[OWNER], c->plan->rotations[i].signs,
                   c->plan->rotations[i].width * sizeof(float));
    return rc;
}

/* Folders exist whose KV was computed without regard to these RoPE settings. A model that has one
 * of them must not find that KV, while any other keeps the digest of version 1. */
static bool has_rare_rope_key(const struct checkpoint *c)
{
    static const char *const keys[] = {"scale_linear", "scaling.yarn_beta_fast",
                                       "scaling.yarn_beta_slow", "scaling.yarn_attn_factor"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        char name[64];
        snprintf(name, sizeof name, "%s.rope.%s", architecture_name(c->hp.arch), keys[i]);
        if (gguf_find(&c->gguf, name))
            return true;
    }
    return false;
}

static bool has_rare_rope_config(const struct checkpoint *c)
{
    const json_t *inner = json_object_get(c->config, "text_config");
    const json_t *text = json_is_object(inner) ? inner : c->config;
    const json_t *scaling = json_object_get(text, "rope_scaling");
    const json_t *parameters = json_object_get(text, "rope_parameters");
    const json_t *used = json_is_object(scaling) ? scaling : parameters;
    return (json_is_object(scaling) && json_is_object(parameters)) ||
           json_object_get(used, "full_attention") ||
           json_object_get(text, "original_max_position_embeddings") ||
           (c->hp.rope.scaling == ROPE_YARN && !json_is_number(json_object_get(used, "factor")));
}

static void add_rope(struct hasher *h, const struct rope_params *r)
{
    const double settings[] = {r->base,      r->factor,    r->original_context,
                               r->beta_fast, r->beta_slow, r->magnitude};
    hasher_add(h, settings, sizeof settings);
}

int identity_find(struct identity *out, const char *folder, const struct model *m,
                  const struct trit_model_options *options, struct trit_error *err)
{
    const struct checkpoint *c = m->checkpoint;
    const bool gguf = c->container == CONTAINER_GGUF;
    const bool floats = options->no_quantize && (!gguf || options->mmproj);
    const uint32_t settings[] = {ARITHMETIC, m->kv.keys, m->kv.values, floats};
    struct hasher h[HASHERS] = {0};
    struct digest means;
    int rc = key_means_digest(m, &means, err);
    if (rc)
        return rc;
    hasher_add(&h[OWNER], settings, sizeof settings);
    hasher_add(&h[OWNER], &means, sizeof means);
    hasher_add(&h[OWNER], m->backend->device, strlen(m->backend->device) + 1);
    hasher_add(&h[OWNER], m->backend->kernels, strlen(m->backend->kernels) + 1);
    if (gguf ? has_rare_rope_key(c) : has_rare_rope_config(c))
        add_rope(&h[OWNER], &c->hp.rope);
    if (m->lora.count)
        hasher_add(&h[OWNER], &m->lora.digest, sizeof m->lora.digest);
    const struct stage *front = &m->stages[STAGE_FRONT];
    if (front->backend) { /* a model in one stage keeps the digest of version 1 */
        hasher_add(&h[OWNER], &(uint64_t){front->end}, sizeof(uint64_t));
        hasher_add(&h[OWNER], front->backend->kernels, strlen(front->backend->kernels) + 1);
    }
    rc = gguf ? 0 : add_settings(h, c, err);
    for (size_t i = 0; !rc && checkpoint_file(c, i); i++)
        rc = add_file(h, HASHERS, folder, checkpoint_file(c, i), err);
    for (size_t i = 0; !rc && gguf_file(&m->mmproj, i); i++)
        rc = add_file(&h[OWNER], 1, folder, gguf_file(&m->mmproj, i), err);
    const bool has_owner = !hasher_finish(&h[OWNER], &out->owner, NULL);
    const bool has_weights = !hasher_finish(&h[WEIGHTS], &out->weights, NULL);
    return rc || (has_owner && has_weights) ? rc : fail_nomem(err);
}
