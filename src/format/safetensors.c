#include "format/safetensors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"

enum { HEADER_LIMIT = 100 << 20, SHARD_LIMIT = 512 };

static enum packing packing_of(const char *dtype)
{
    static const enum packing known[] = {PACK_F32, PACK_F16, PACK_BF16, PACK_U32};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (!strcmp(dtype, packing_info(known[i])->name))
            return known[i];
    return PACK_OPAQUE;
}

static json_int_t offset_at(const json_t *offsets, size_t index)
{
    const json_t *offset = json_array_get(offsets, index);
    return json_is_integer(offset) ? json_integer_value(offset) : -1;
}

/* `start` is where the file's data begins. */
static int parse_tensor(struct tensor *t, json_t *entry, uint64_t start, struct trit_error *err)
{
    const char *dtype = json_string_value(json_object_get(entry, "dtype"));
    const json_t *shape = json_object_get(entry, "shape");
    const json_t *offsets = json_object_get(entry, "data_offsets");
    const json_int_t begin = offset_at(offsets, 0), end = offset_at(offsets, 1);
    const bool sound = dtype && json_is_array(shape) && json_array_size(offsets) == 2 &&
                       begin >= 0 && end >= begin;
    uint64_t dims[TENSOR_MAX_DIMS];
    size_t n_dims = json_array_size(shape);
    for (size_t i = 0; i < n_dims && i < TENSOR_MAX_DIMS; i++)
        dims[i] = (uint64_t)json_integer_value(json_array_get(shape, n_dims - 1 - i));
    t->packing = sound && tensor_set_shape(t, dims, n_dims) ? packing_of(dtype) : PACK_OPAQUE;
    if (!sound || (t->packing != PACK_OPAQUE && tensor_bytes(t) != (uint64_t)(end - begin)))
        return fail(err, TRIT_E_FORMAT,
                    "%s: damaged: the entry of tensor %s is inconsistent; download it again",
                    t->file->path, t->name);
    if ((uint64_t)end > t->file->size - start)
        return fail(err, TRIT_E_FORMAT,
                    "%s: truncated: it ends before tensor %s; download it again", t->file->path,
                    t->name);
    t->offset = start + (uint64_t)begin;
    return 0;
}

static int read_header(const struct file *file, json_t **header, uint64_t *start,
                       struct trit_error *err)
{
    uint64_t size = 0;
    char head[256];
    const struct span first = {head, min_size(file->size, sizeof head)};
    int rc = file_read_at(file, 0, head, first.size, err);
    if (!rc)
        rc = refuse_impostor(file->path, first, err);
    if (!rc)
        rc = file_read_at(file, 0, &size, sizeof size, err);
    if (rc)
        return rc;
    if (size > file->size - sizeof size)
        return fail(err, TRIT_E_FORMAT,
                    "%s: truncated, or not a safetensors file; download it again", file->path);
    if (size > HEADER_LIMIT)
        return fail(err, TRIT_E_UNSUPPORTED, "%s: its header is longer than the limit of %d MiB",
                    file->path, HEADER_LIMIT >> 20);
    char *text = malloc(size + 1);
    rc = text ? file_read_at(file, sizeof size, text, size, err) : fail_nomem(err);
    if (!rc)
        rc = json_parse((struct span){text, size}, JSON_REJECT_DUPLICATES, header, err);
    if (rc == TRIT_E_FORMAT || (!rc && !json_is_object(*header)))
        rc = fail(err, TRIT_E_FORMAT, "%s: damaged: its header is not JSON; download it again",
                  file->path);
    free(text);
    *start = sizeof size + size;
    return rc;
}

static int add_tensors(struct tensor_table *table, const struct file *file, json_t *header,
                       uint64_t start, struct trit_error *err)
{
    struct tensor *items =
        realloc(table->items, (table->count + json_object_size(header) + 1) * sizeof *items);
    if (!items)
        return fail_nomem(err);
    table->items = items;
    const char *name;
    json_t *entry;
    json_object_del(header, "__metadata__");
    json_object_foreach (header, name, entry) {
        struct tensor *t = &items[table->count++];
        *t = (struct tensor){.name = strdup(name), .file = file};
        int rc = t->name ? parse_tensor(t, entry, start, err) : fail_nomem(err);
        if (rc)
            return rc;
    }
    return 0;
}

static bool is_open(const struct safetensors *s, const char *path)
{
    for (const struct file *f = s->files; f->path; f++)
        if (!strcmp(f->path, path))
            return true;
    return false;
}

static int open_shard(struct safetensors *s, const char *path, struct trit_error *err)
{
    if (s->n_files == SHARD_LIMIT)
        return fail(err, TRIT_E_UNSUPPORTED, "%s: more than %d shards", path, SHARD_LIMIT);
    struct file *file = &s->files[s->n_files];
    int rc = file_open(file, path, err);
    if (rc)
        return rc;
    s->n_files++;
    rc = file_watch(file, err);
    if (rc)
        return rc;
    json_t *header = NULL;
    uint64_t start = 0;
    rc = read_header(file, &header, &start, err);
    if (!rc)
        rc = add_tensors(&s->tensors, file, header, start, err);
    json_decref(header);
    return rc;
}

/* Does nothing if the shard is open already. */
static int add_shard(struct safetensors *s, const char *folder, const char *name,
                     struct trit_error *err)
{
    if (!name || strpbrk(name, "/\\:"))
        return fail(err, TRIT_E_FORMAT, "%s: the index names a shard outside the folder", folder);
    char *path = path_join(folder, name);
    int rc = !path ? fail_nomem(err) : is_open(s, path) ? 0 : open_shard(s, path, err);
    free(path);
    return rc;
}

static int add_indexed_shards(struct safetensors *s, const char *folder, struct trit_error *err)
{
    json_t *index = NULL, *shard;
    const char *name;
    char *path = path_join(folder, "model.safetensors.index.json");
    int rc = path ? file_read_json(path, &index, err) : fail_nomem(err);
    if (rc == TRIT_E_NOT_FOUND)
        rc =
            fail(err, TRIT_E_NOT_FOUND, "%s: no model.safetensors, nor an index of shards", folder);
    if (!rc && !json_object_size(json_object_get(index, "weight_map")))
        rc = fail(err, TRIT_E_FORMAT, "%s: damaged: it has no weight_map", path);
    json_object_foreach (json_object_get(index, "weight_map"), name, shard) {
        if (!rc)
            rc = add_shard(s, folder, json_string_value(shard), err);
    }
    json_decref(index);
    free(path);
    return rc;
}

int safetensors_open_file(struct safetensors *s, const char *folder, const char *name,
                          struct trit_error *err)
{
    s->files = calloc(SHARD_LIMIT + 1, sizeof *s->files);
    int rc = !s->files ? fail_nomem(err)
             : name    ? add_shard(s, folder, name, err)
                       : add_indexed_shards(s, folder, err);
    if (!rc)
        rc = tensor_table_sort(&s->tensors, err);
    if (rc)
        safetensors_close(s);
    return rc;
}

int safetensors_open(struct safetensors *s, const char *folder, struct trit_error *err)
{
    const int rc = safetensors_open_file(s, folder, "model.safetensors", err);
    return rc == TRIT_E_NOT_FOUND ? safetensors_open_file(s, folder, NULL, err) : rc;
}

void safetensors_close(struct safetensors *s)
{
    tensor_table_free(&s->tensors);
    for (size_t i = 0; i < s->n_files; i++)
        file_close(&s->files[i]);
    free(s->files);
    *s = (struct safetensors){0};
}
