/* The rotation of a folder: as the modules in an MLX pack's config describe it, or as the manifest
 * beside float weights does. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "model/rotation.h"

#define MANIFEST "hadamard_packing.json"

static bool says(const json_t *object, const char *key, const char *text)
{
    return span_equals(json_span(json_object_get(object, key)), text);
}

/* MLX */

static int read_module(struct checkpoint *c, json_t *module, struct trit_error *err)
{
    const char *prefix = c->plan->prefix[0] == 'l' ? "language_model." : "";
    const char *path = json_string_value(json_object_get(module, "path"));
    const json_t *size = json_object_get(module, "block");
    const json_t *embedding = json_object_get(module, "embedding");
    const double block = json_number_value(size);
    if (!path || !json_is_number(size) || (embedding && !json_is_boolean(embedding)))
        return rotation_refuse(err, "an entry of modules lacks its path or block");
    if (block == 0)
        return 0;
    char stem[160], name[176];
    snprintf(stem, sizeof stem, "%s%s", prefix, path);
    snprintf(name, sizeof name, "%s.weight", stem);
    struct weight_plan *w = rotation_find_matrix(c->plan, name);
    if (!w || w->rotation || !rotation_is_block_size(block) ||
        json_is_true(embedding) != (w == &c->plan->weights[ROLE_EMBEDDING]))
        return rotation_refuse(err, "module %s is missing, repeated or cannot be rotated that way",
                               stem);
    size_t width = w->source.width;
    const struct tensor *signs = plan_claim(c->plan, stem, ".signs");
    if (!signs || signs->packing != PACK_F32 || signs->width * signs->rows != width)
        return rotation_refuse(err, "%s.signs is missing, or is not %zu floats", stem, width);

    struct rotation_plan r = {width, (size_t)block, malloc(width * sizeof *r.signs)};
    int rc = r.signs ? file_read_at(signs->file, signs->offset, r.signs, tensor_bytes(signs), err)
                     : fail_nomem(err);
    if (rc) {
        free(r.signs);
        return rc;
    }
    w->source.column_order = (struct reorder){0}; /* rotated columns cannot move */
    c->rotation_block = r.block;
    return rotation_add(&w->rotation, c->plan, r, err);
}

/* Schema 1 is a text model alone. It means the same as schema 2, but need not say so. */
static int check_schema(const json_t *config, struct trit_error *err)
{
    static const char *const fixed[][2] = {{"base_model_type", "qwen3_5"},
                                           {"tensor_namespace", "mlx-vlm-qwen3_5"},
                                           {"gdn_activation_layout", "grouped"}};
    const double version = json_number_value(json_object_get(config, "schema_version"));
    if (version != 1 && version != 2)
        return fail(err, TRIT_E_UNSUPPORTED,
                    "unsupported Hadamard rotation: schema_version is %g, and trit reads 1 and 2",
                    version);
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        if ((version == 2 || json_object_get(config, fixed[i][0])) &&
            !says(config, fixed[i][0], fixed[i][1]))
            return fail(err, TRIT_E_UNSUPPORTED, "unsupported Hadamard rotation: %s must be %s",
                        fixed[i][0], fixed[i][1]);
    return json_array_size(json_object_get(config, "modules"))
               ? 0
               : fail(err, TRIT_E_UNSUPPORTED,
                      "unsupported Hadamard rotation: it lists no modules");
}

static int read_mlx(struct checkpoint *c, struct trit_error *err)
{
    json_t *modules = json_object_get(c->config, "modules");
    int rc = check_schema(c->config, err);
    c->rotation_version = c->tied ? 2 : 1;
    c->plan->grouped_heads = true;
    for (size_t i = 0; !rc && i < json_array_size(modules); i++)
        rc = read_module(c, json_array_get(modules, i), err);
    return rc;
}

/* The manifest */

/* With `vectors` NULL, all signs are 1. */
static int add_signs(const struct rotation_plan **out, struct checkpoint *c, const json_t *vectors,
                     size_t width, struct trit_error *err)
{
    char key[32];
    snprintf(key, sizeof key, "%zu", width);
    const json_t *values = json_object_get(vectors, key);
    if (vectors && json_array_size(values) != width)
        return rotation_refuse(err, "signs has no vector of width %zu", width);
    struct rotation_plan r = {width, c->rotation_block, malloc(width * sizeof *r.signs)};
    if (!r.signs)
        return fail_nomem(err);
    for (size_t i = 0; i < width; i++)
        r.signs[i] =
            vectors ? (float)fmax(-2, fmin(json_number_value(json_array_get(values, i)), 2)) : 1;
    return rotation_add(out, c->plan, r, err);
}

static int read_record(struct checkpoint *c, const json_t *record, const json_t *vectors,
                       struct trit_error *err)
{
    const char *name = json_string_value(json_object_get(record, "name"));
    const bool inverse = says(record, "role", "inverse-after-lookup");
    if (!name || json_number_value(json_object_get(record, "axis")) != -1)
        return rotation_refuse(err, "an entry of tensors lacks its name, or an axis of -1");
    if (!inverse && json_object_get(record, "role") && !says(record, "role", "fold-before-matmul"))
        return rotation_refuse(err, "%.200s has an unknown role", name);
    struct weight_plan *w = rotation_find_matrix(c->plan, name);
    if (!w || w->rotation || inverse != (w == &c->plan->weights[ROLE_EMBEDDING]))
        return rotation_refuse(err, "%.200s is missing, repeated or cannot be rotated that way",
                               name);
    w->source.column_order = (struct reorder){0}; /* rotated columns cannot move */
    w->rotation = rotation_for_width(c->plan, w->source.width);
    return w->rotation ? 0 : add_signs(&w->rotation, c, vectors, w->source.width, err);
}

static int check_manifest(const json_t *manifest, struct trit_error *err)
{
    const json_t *transform = json_object_get(manifest, "transform");
    const double version = json_number_value(json_object_get(manifest, "schema_version"));
    if (version != 1 && version != 2 && version != 3)
        return fail(err, TRIT_E_UNSUPPORTED, "unsupported schema_version %g; trit reads 1 to 3",
                    version);
    if (json_is_true(json_object_get(manifest, "tied_output")) != (version == 3))
        return rotation_refuse(err, "tied_output goes with schema_version 3, and only with it");
    if (!says(manifest, "kind", "hadamard-weight-fold") ||
        !says(manifest, "status", "requires-matching-runtime"))
        return rotation_refuse(err, "kind or status is missing or unknown");
    if (!says(transform, "name", "normalized-signed-sylvester-walsh-hadamard"))
        return rotation_refuse(err, "transform is missing or unknown");
    if (!rotation_is_block_size(json_number_value(json_object_get(transform, "block_size"))))
        return rotation_refuse(err, "block_size is missing or not a power of two");
    if (!says(transform, "sign_mode", "identity") &&
        !(says(transform, "sign_mode", "explicit") &&
          json_is_object(json_object_get(manifest, "signs"))))
        return rotation_refuse(err, "sign_mode is unknown, or signs is missing");
    return json_array_size(json_object_get(manifest, "tensors"))
               ? 0
               : rotation_refuse(err, "tensors lists nothing");
}

static int apply_manifest(struct checkpoint *c, struct trit_error *err)
{
    const json_t *transform = json_object_get(c->manifest, "transform");
    const json_t *records = json_object_get(c->manifest, "tensors");
    const json_t *vectors =
        says(transform, "sign_mode", "explicit") ? json_object_get(c->manifest, "signs") : NULL;
    const bool tied = json_is_true(json_object_get(c->manifest, "tied_output"));
    int rc = check_manifest(c->manifest, err);
    if (rc)
        return rc;
    c->rotation_version = tied ? 2 : 1;
    c->rotation_block = (size_t)json_number_value(json_object_get(transform, "block_size"));
    c->plan->grouped_heads = true;
    for (size_t i = 0; !rc && i < json_array_size(records); i++)
        rc = read_record(c, json_array_get(records, i), vectors, err);
    return rc ? rc : rotation_check_tying(c, tied, err);
}

static int read_manifest(struct checkpoint *c, struct trit_error *err)
{
    struct trit_error why = {0};
    char *path = path_join(c->path, MANIFEST);
    int rc = path ? file_read_json(path, &c->manifest, &why) : fail_nomem(&why);
    free(path);
    if (rc)
        return rc == TRIT_E_NOT_FOUND ? 0 : fail(err, rc, "%s", why.message);
    rc = apply_manifest(c, err);
    if (rc)
        error_prefix(err, MANIFEST);
    return rc;
}

int rotation_read_folder(struct checkpoint *c, struct trit_error *err)
{
    return says(c->config, "model_type", "prism_hadamard_qwen35") ? read_mlx(c, err)
                                                                  : read_manifest(c, err);
}
