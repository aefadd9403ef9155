/* Bonsai 2's Hadamard rotation, as GGUF keys and as MLX modules describe it.
 *
 * A rotated model read the wrong way still loads, and writes noise. So anything unexpected here is
 * refused.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "model/plan.h"

#define PREFIX "prism.hadamard."
#define refuse(err, ...) fail((err), TRIT_E_FORMAT, "invalid Hadamard rotation: " __VA_ARGS__)

static bool may_rotate(size_t role)
{
    return role != ROLE_ALPHA && role != ROLE_BETA;
}

static struct weight_plan *find_matrix(struct model_plan *plan, const char *name)
{
    const struct tensor *t = tensor_find(plan->tensors, name);
    for (size_t i = 0; t && i < plan->n_weights; i++)
        if (plan->weights[i].source.tensor == t && plan->weights[i].is_matrix &&
            may_rotate(i % ROLE_COUNT))
            return &plan->weights[i];
    return NULL;
}

static bool is_block_size(double n)
{
    int exponent;
    return n >= 1 && n <= 1 << 24 && frexp(n, &exponent) == 0.5;
}

/* Takes over r.signs. Equal rotations are shared, so that an input is transformed only once. */
static int intern(const struct rotation_plan **out, struct model_plan *plan, struct rotation_plan r,
                  struct trit_error *err)
{
    int rc = r.width % r.block
                 ? refuse(err, "block size %zu does not divide width %zu", r.block, r.width)
                 : 0;
    for (size_t i = 0; !rc && i < r.width; i++)
        if (fabsf(r.signs[i]) != 1)
            rc = refuse(err, "a sign is %g, not 1 or -1", r.signs[i]);
    struct rotation_plan *same = plan->rotations, *end = same + plan->n_rotations;
    while (same < end &&
           (same->width != r.width || same->block != r.block ||
            memcmp((void *)same->signs, (void *)r.signs, r.width * sizeof *r.signs) != 0))
        same++;
    if (!rc && same == plan->rotations + MAX_ROTATIONS)
        rc = refuse(err, "more than %d sign vectors", MAX_ROTATIONS);
    if (rc || same < end)
        free(r.signs);
    else
        plan->rotations[plan->n_rotations++] = r;
    *out = rc ? NULL : same;
    return rc;
}

static const struct rotation_plan *for_width(const struct model_plan *plan, size_t width)
{
    for (size_t i = 0; i < plan->n_rotations; i++)
        if (plan->rotations[i].width == width)
            return &plan->rotations[i];
    return NULL;
}

static double number_at(const struct gguf_value *v, size_t index, double fallback)
{
    gguf_number(v, index, &fallback);
    return fallback;
}

/* With `values` NULL, all signs are 1. */
static int add_signs(struct checkpoint *c, size_t width, const struct gguf_value *values,
                     size_t first, struct trit_error *err)
{
    struct rotation_plan r = {width, c->rotation_block, malloc(width * sizeof *r.signs)};
    if (!r.signs)
        return fail_nomem(err);
    for (size_t i = 0; i < width; i++)
        r.signs[i] = values ? (float)fmin(number_at(values, first + i, 0), 1e9) : 1;
    const struct rotation_plan *added;
    return intern(&added, c->plan, r, err);
}

static int read_explicit_signs(struct checkpoint *c, struct trit_error *err)
{
    const struct gguf_value *widths = gguf_find(&c->gguf, PREFIX "sign_widths");
    const struct gguf_value *values = gguf_find(&c->gguf, PREFIX "sign_values");
    if (!widths || !widths->count || !values)
        return refuse(err, "sign_widths or sign_values is missing");
    size_t used = 0;
    for (size_t i = 0; i < widths->count; i++) {
        double width = number_at(widths, i, 0);
        if (!(width >= 1 && width <= (double)(values->count - used)))
            return refuse(err, "sign_widths do not add up to the length of sign_values");
        if (for_width(c->plan, (size_t)width))
            return refuse(err, "sign_widths repeats %g", width);
        int rc = add_signs(c, (size_t)width, values, used, err);
        if (rc)
            return rc;
        used += (size_t)width;
    }
    return used == values->count
               ? 0
               : refuse(err, "sign_widths do not add up to the length of sign_values");
}

static int rotate_listed(struct checkpoint *c, const char *key, bool inverse, bool identity,
                         struct trit_error *err)
{
    const struct gguf_value *list = gguf_find(&c->gguf, key);
    struct span entry = gguf_string(list);
    if (!entry.data)
        return inverse && (!list || !list->count) ? 0 : refuse(err, "%s lists no names", key);
    for (size_t i = 0; i < list->count; i++) {
        char name[128];
        entry = i ? gguf_next_string(entry) : entry;
        snprintf(name, sizeof name, "%.*s", (int)min_size(entry.size, sizeof name), entry.data);
        struct weight_plan *w = find_matrix(c->plan, name);
        if (!w || inverse != (w == &c->plan->weights[ROLE_EMBEDDING]))
            return refuse(err, "%s lists %s, which is missing or cannot be rotated that way", key,
                          name);
        if (w->rotation)
            return refuse(err, "%s lists %s twice", key, name);
        size_t width = w->source.width;
        int rc = identity && !for_width(c->plan, width) ? add_signs(c, width, NULL, 0, err) : 0;
        if (rc)
            return rc;
        w->rotation = for_width(c->plan, width);
        if (!w->rotation)
            return refuse(err, "no sign vector has the width of %s, %zu", name, width);
    }
    return 0;
}

static int check_tying(const struct checkpoint *c, struct trit_error *err)
{
    bool declared = number_at(gguf_find(&c->gguf, PREFIX "tied_output"), 0, 0) != 0;
    bool actual = c->tied && c->plan->weights[ROLE_EMBEDDING].rotation;
    if (declared != (c->rotation_version == 2))
        return refuse(err, "tied_output goes with version 2, and only with it");
    if (declared && !actual)
        return refuse(err, "tied_output needs a rotated token_embd.weight and no output.weight");
    if (actual && !declared)
        return refuse(err, "a rotated embedding with no output.weight needs version 2");
    return 0;
}

static int refuse_stray_keys(const struct gguf *g, struct trit_error *err)
{
    for (size_t i = 0; i < g->n_values; i++)
        if (g->values[i].key.size >= strlen(PREFIX) &&
            !memcmp(g->values[i].key.data, PREFIX, strlen(PREFIX)))
            return refuse(err, PREFIX "version is missing");
    return 0;
}

static int read_gguf(struct checkpoint *c, struct trit_error *err)
{
    const struct gguf *g = &c->gguf;
    if (!gguf_find(g, PREFIX "version"))
        return refuse_stray_keys(g, err);
    double version = number_at(gguf_find(g, PREFIX "version"), 0, 0);
    double block = number_at(gguf_find(g, PREFIX "block_size"), 0, 0);
    struct span mode = gguf_string(gguf_find(g, PREFIX "sign_mode"));
    bool identity = span_equals(mode, "identity");
    if (version != 1 && version != 2)
        return fail(err, TRIT_E_UNSUPPORTED,
                    "unsupported Hadamard rotation version %g; trit reads 1 and 2", version);
    if (!is_block_size(block))
        return refuse(err, "block_size is missing or not a power of two");
    if (!span_equals(gguf_string(gguf_find(g, PREFIX "transform")),
                     "normalized-sylvester-walsh-hadamard"))
        return refuse(err, "transform is missing or unknown");
    if (!span_equals(gguf_string(gguf_find(g, PREFIX "axis")), "input-last-dimension"))
        return refuse(err, "axis is missing or unknown");
    if (!identity && !span_equals(mode, "explicit"))
        return refuse(err, "sign_mode is missing or unknown");

    c->rotation_version = (int)version;
    c->rotation_block = (size_t)block;
    c->plan->grouped_heads = number_at(gguf_find(g, PREFIX "gdn_v_grouped"), 0, 0) != 0;
    int rc = identity ? 0 : read_explicit_signs(c, err);
    if (!rc)
        rc = rotate_listed(c, PREFIX "weight_names", false, identity, err);
    if (!rc)
        rc = rotate_listed(c, PREFIX "inverse_weight_names", true, identity, err);
    return rc ? rc : check_tying(c, err);
}

static int read_module(struct checkpoint *c, json_t *module, struct trit_error *err)
{
    const char *prefix = c->plan->prefix[0] == 'l' ? "language_model." : "";
    const char *path = json_string_value(json_object_get(module, "path"));
    const json_t *size = json_object_get(module, "block");
    const json_t *embedding = json_object_get(module, "embedding");
    const double block = json_number_value(size);
    if (!path || !json_is_number(size) || (embedding && !json_is_boolean(embedding)))
        return refuse(err, "an entry of modules lacks its path or block");
    if (block == 0)
        return 0;
    char stem[160], name[176];
    snprintf(stem, sizeof stem, "%s%s", prefix, path);
    snprintf(name, sizeof name, "%s.weight", stem);
    struct weight_plan *w = find_matrix(c->plan, name);
    if (!w || w->rotation || !is_block_size(block) ||
        json_is_true(embedding) != (w == &c->plan->weights[ROLE_EMBEDDING]))
        return refuse(err, "module %s is missing, repeated or cannot be rotated that way", stem);
    size_t width = w->source.width;
    const struct tensor *signs = plan_claim(c->plan, stem, ".signs");
    if (!signs || signs->packing != PACK_F32 || signs->width * signs->rows != width)
        return refuse(err, "%s.signs is missing, or is not %zu floats", stem, width);

    struct rotation_plan r = {width, (size_t)block, malloc(width * sizeof *r.signs)};
    int rc = r.signs ? file_read_at(signs->file, signs->offset, r.signs, tensor_bytes(signs), err)
                     : fail_nomem(err);
    if (rc) {
        free(r.signs);
        return rc;
    }
    w->source.column_order = (struct reorder){0}; /* rotated columns cannot move */
    c->rotation_block = r.block;
    return intern(&w->rotation, c->plan, r, err);
}

static bool config_says(const struct checkpoint *c, const char *key, const char *text)
{
    return span_equals(json_span(json_object_get(c->config, key)), text);
}

static int read_mlx(struct checkpoint *c, struct trit_error *err)
{
    if (!config_says(c, "model_type", "prism_hadamard_qwen35"))
        return 0;
    json_t *modules = json_object_get(c->config, "modules");
    if (json_number_value(json_object_get(c->config, "schema_version")) != 2 ||
        !config_says(c, "base_model_type", "qwen3_5") ||
        !config_says(c, "tensor_namespace", "mlx-vlm-qwen3_5") ||
        !config_says(c, "gdn_activation_layout", "grouped") || !json_array_size(modules))
        return fail(
            err, TRIT_E_UNSUPPORTED,
            "unsupported Hadamard rotation: trit reads schema_version 2, with base_model_type "
            "qwen3_5, tensor_namespace mlx-vlm-qwen3_5, gdn_activation_layout grouped and a "
            "list of modules");
    c->rotation_version = c->tied ? 2 : 1;
    c->plan->grouped_heads = true;
    int rc = 0;
    for (size_t i = 0; !rc && i < json_array_size(modules); i++)
        rc = read_module(c, json_array_get(modules, i), err);
    return rc;
}

int plan_rotation(struct checkpoint *c, struct trit_error *err)
{
    int rc = c->container == CONTAINER_GGUF ? read_gguf(c, err) : read_mlx(c, err);
    if (c->tied)
        c->plan->weights[ROLE_HEAD].rotation = c->plan->weights[ROLE_EMBEDDING].rotation;
    return rc;
}
