#include "engine/cache/identity.h"

#include <stdlib.h>

#include "base/json.h"
#include "base/memory.h"
#include "base/os/os.h"
#include "engine/key_means.h"

/* Raised by any change to the bits, or the layout, of KV or of a recurrent state. */
enum { ARITHMETIC = 1 };

static int note_name(struct digest *out, const char *path, struct trit_error *err)
{
    struct os_info file;
    const int cause = os_path_info(path, &file);
    if (cause)
        return os_fail(err, cause, "%s", path);
    const int64_t stamp[] = {(int64_t)file.device, (int64_t)file.node,    (int64_t)file.size,
                             file.modified.tv_sec, file.modified.tv_nsec, file.changed.tv_sec};
    return digest_bytes(out, stamp, sizeof stamp, err);
}

static int add_file(struct hasher *h, const struct folder *notes, const char *path,
                    struct trit_error *err)
{
    struct record note = {.kind = RECORD_MODEL};
    struct digest digest;
    void *noted = NULL;
    size_t size = 0;
    int rc = note_name(&note.name, path, err);
    if (rc)
        return rc;
    if (!record_read(notes, note, sizeof digest + 1, &noted, &size, NULL) &&
        size == sizeof digest) {
        memcpy(&digest, noted, sizeof digest);
        record_touch(notes, note, 0);
    } else if (!(rc = digest_file(&digest, path, NULL, err))) {
        record_write(notes, note, (struct span){(const char *)&digest, sizeof digest}, NULL);
    }
    block_free(noted);
    if (!rc)
        hasher_add(h, &digest, sizeof digest);
    return rc;
}

/* A folder keeps its shape and its rotation outside the tensors' files. */
static int add_folder(struct hasher *h, const struct folder *notes, const struct checkpoint *c,
                      struct trit_error *err)
{
    struct bytes config = {0};
    json_print(&config, c->config, JSON_SORT_KEYS | JSON_COMPACT);
    int rc = config.failed ? fail_nomem(err) : 0;
    if (!rc)
        hasher_add(h, config.data, config.size);
    bytes_free(&config);
    for (size_t i = 0; i < c->plan->n_rotations; i++)
        hasher_add(h, c->plan->rotations[i].signs, c->plan->rotations[i].width * sizeof(float));
    for (size_t i = 0; !rc && i < c->safetensors.n_files; i++)
        rc = add_file(h, notes, c->safetensors.files[i].path, err);
    return rc;
}

int model_identity(struct digest *out, const struct folder *notes, const struct model *m,
                   const struct trit_model_options *options, struct trit_error *err)
{
    const struct checkpoint *c = m->checkpoint;
    const bool gguf = c->container == CONTAINER_GGUF;
    const bool floats = options->no_quantize && (!gguf || options->mmproj);
    const uint32_t settings[] = {ARITHMETIC, m->kv.keys, m->kv.values, floats};
    struct hasher h = {0};
    struct digest means;
    int rc = key_means_digest(m, &means, err);
    if (rc)
        return rc;
    hasher_add(&h, settings, sizeof settings);
    hasher_add(&h, &means, sizeof means);
    hasher_add(&h, m->backend->device, strlen(m->backend->device) + 1);
    hasher_add(&h, m->backend->kernels, strlen(m->backend->kernels) + 1);
    rc = gguf ? add_file(&h, notes, c->path, err) : add_folder(&h, notes, c, err);
    if (!rc && options->mmproj)
        rc = add_file(&h, notes, options->mmproj, err);
    const int finished = hasher_finish(&h, out, rc ? NULL : err);
    return rc ? rc : finished;
}
