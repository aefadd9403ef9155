#include "engine/cache/identity.h"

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
