/* A vision tower's shape and settings, from GGUF metadata or from a folder's JSON files. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model/vision/vision_plan.h"

enum { MAX_TOWER_HEADS = 256, MAX_TOWER_WIDTH = 1 << 16 };

static void refuse(struct reading *r, const char *what)
{
    if (!r->rc)
        r->rc = fail(r->err, TRIT_E_UNSUPPORTED, "unsupported: a vision tower with %s", what);
}

static void require_patches(struct reading *r, double side, double merge, double frames)
{
    if (side != PATCH || merge * merge != MERGED || frames != FRAMES)
        refuse(r, "other patches than Qwen3.5's, which are 16 pixels wide and merge 2 by 2");
}

static void refuse_deepstack(struct reading *r)
{
    refuse(r, "deepstack layers, as Qwen3-VL has; trit runs that of Qwen3.5");
}

static void set_channel(struct tower_shape *s, struct reading *r, size_t c, double mean,
                        double deviation)
{
    s->mean[c] = mean == 0 ? 0 : (float)reading_positive(r, "image_mean", mean);
    s->deviation[c] = (float)reading_positive(r, "image_std", deviation);
}

static const struct gguf_value *find(const struct gguf *g, const char *key)
{
    char name[96];
    snprintf(name, sizeof name, "clip.vision.%s", key);
    return gguf_find(g, name);
}

static double element(const struct gguf *g, const char *key, size_t index, double fallback)
{
    gguf_number(find(g, key), index, &fallback);
    return fallback;
}

static size_t gguf_count(struct reading *r, const struct gguf *g, const char *key)
{
    return reading_count(r, key, element(g, key, 0, NAN), 1);
}

static int check_projector(const struct gguf *g, struct trit_error *err)
{
    if (!span_equals(gguf_string(gguf_find(g, "general.architecture")), "clip"))
        return fail(err, TRIT_E_FORMAT, "not a vision tower; give the model's mmproj file");
    struct span type = gguf_string(gguf_find(g, "clip.projector_type"));
    if (!type.data)
        type = gguf_string(find(g, "projector_type"));
    if (!span_equals(type, "qwen3vl_merger"))
        return fail(err, TRIT_E_UNSUPPORTED,
                    "unsupported projector \"%.*s\"; trit runs qwen3vl_merger, that of Qwen3.5",
                    (int)min_size(type.size, 64), type.data ? type.data : "");
    return 0;
}

int tower_shape_from_gguf(struct tower_shape *s, const struct gguf *g, struct trit_error *err)
{
    struct reading r = {check_projector(g, err), err};
    s->layers = gguf_count(&r, g, "block_count");
    s->embd = gguf_count(&r, g, "embedding_length");
    s->ff = gguf_count(&r, g, "feed_forward_length");
    s->heads = gguf_count(&r, g, "attention.head_count");
    s->head_dim = s->embd / s->heads;
    s->output = gguf_count(&r, g, "projection_dim");
    s->eps = (float)reading_positive(&r, "attention.layer_norm_epsilon",
                                     element(g, "attention.layer_norm_epsilon", 0, 1e-6));
    s->rope_base =
        reading_positive(&r, "rope.freq_base", element(g, "rope.freq_base", 0, TOWER_ROPE_BASE));
    for (size_t c = 0; c < 3; c++)
        set_channel(s, &r, c, element(g, "image_mean", c, 0.5), element(g, "image_std", c, 0.5));
    require_patches(&r, element(g, "patch_size", 0, PATCH), element(g, "spatial_merge_size", 0, 2),
                    FRAMES);
    for (size_t i = 0; i < min_size(s->layers, MAX_TOWER_LAYERS); i++)
        if (element(g, "is_deepstack_layers", i, 0) != 0)
            refuse_deepstack(&r);
    return r.rc;
}

static double number_in(const json_t *v, double fallback)
{
    return json_is_number(v) ? json_number_value(v) : !v || json_is_null(v) ? fallback : NAN;
}

static double member(const json_t *object, const char *key, double fallback)
{
    return number_in(json_object_get(object, key), fallback);
}

static size_t json_count(struct reading *r, const json_t *object, const char *key)
{
    return reading_count(r, key, member(object, key, NAN), 1);
}

int tower_shape_from_config(struct tower_shape *s, const json_t *config, struct trit_error *err)
{
    const json_t *v = json_object_get(config, "vision_config");
    struct reading r = {0, err};
    s->layers = json_count(&r, v, "depth");
    s->embd = json_count(&r, v, "hidden_size");
    s->ff = json_count(&r, v, "intermediate_size");
    s->heads = json_count(&r, v, "num_heads");
    s->head_dim = s->embd / s->heads;
    s->output = json_count(&r, v, "out_hidden_size");
    s->eps = 1e-6f;
    s->rope_base = reading_positive(
        &r, "rope_theta",
        member(json_object_get(v, "rope_parameters"), "rope_theta", TOWER_ROPE_BASE));
    require_patches(&r, member(v, "patch_size", PATCH), member(v, "spatial_merge_size", 2),
                    member(v, "temporal_patch_size", FRAMES));
    if (json_array_size(json_object_get(v, "deepstack_visual_indexes")))
        refuse_deepstack(&r);
    const char *activation = json_string_value(json_object_get(v, "hidden_act"));
    if (activation && strcmp(activation, "gelu_pytorch_tanh") != 0)
        refuse(&r, "another activation than gelu_pytorch_tanh");
    return r.rc;
}

int tower_shape_check(const struct tower_shape *s, const struct hparams *hp, struct trit_error *err)
{
    if (hp->arch != ARCH_QWEN35)
        return fail(err, TRIT_E_UNSUPPORTED, "a %s model cannot take images; only qwen35 does",
                    architecture_name(hp->arch));
    if (s->output != hp->embd)
        return fail(err, TRIT_E_UNSUPPORTED,
                    "this vision tower is for a model of width %zu, not %zu; give the mmproj file "
                    "that came with the model",
                    s->output, hp->embd);
    if (s->layers > MAX_TOWER_LAYERS || s->heads > MAX_TOWER_HEADS || s->ff > MAX_TOWER_WIDTH)
        return fail(err, TRIT_E_UNSUPPORTED,
                    "unsupported: a vision tower past %d layers, %d heads or a width of %d",
                    MAX_TOWER_LAYERS, MAX_TOWER_HEADS, MAX_TOWER_WIDTH);
    if (s->embd % s->heads || s->head_dim % 8 || s->head_dim > MAX_HEAD_DIM || s->rope_base <= 1)
        return fail(err, TRIT_E_UNSUPPORTED,
                    "unsupported: a vision tower of width %zu with %zu heads and RoPE base %g",
                    s->embd, s->heads, s->rope_base);
    return 0;
}

static size_t pixel_count(double pixels)
{
    return pixels >= 1 ? (size_t)fmin(pixels, VISION_MAX_TOKENS * VISION_UNIT * VISION_UNIT) : 0;
}

void tower_limits_from_gguf(struct tower_plan *plan)
{
    if (!plan->min_pixels)
        plan->min_pixels = pixel_count(element(&plan->gguf, "image_min_pixels", 0, 0));
    if (!plan->max_pixels)
        plan->max_pixels = pixel_count(element(&plan->gguf, "image_max_pixels", 0, 0));
}

/* Reads an area, under its old name or its misleading new one. */
static size_t pixel_limit(const json_t *settings, const char *old, const char *edge)
{
    return pixel_count(member(settings, old, member(json_object_get(settings, "size"), edge, 0)));
}

static int read_optional(json_t **out, const char *folder, const char *name, struct trit_error *err)
{
    char *path = path_join(folder, name);
    int rc = path ? file_read_json(path, out, err) : fail_nomem(err);
    free(path);
    return rc == TRIT_E_NOT_FOUND ? 0 : rc;
}

int tower_read_preprocessor(struct tower_plan *plan, const char *folder, struct trit_error *err)
{
    json_t *own = NULL, *shared = NULL; /* transformers 5 saves all processors in one file */
    struct reading r = {read_optional(&own, folder, "preprocessor_config.json", err), err};
    if (!r.rc && !own)
        r.rc = read_optional(&shared, folder, "processor_config.json", err);
    const json_t *settings = own ? own : json_object_get(shared, "image_processor");
    plan->min_pixels = pixel_limit(settings, "min_pixels", "shortest_edge");
    plan->max_pixels = pixel_limit(settings, "max_pixels", "longest_edge");
    for (size_t c = 0; c < 3; c++)
        set_channel(&plan->shape, &r, c,
                    number_in(json_array_get(json_object_get(settings, "image_mean"), c), 0.5),
                    number_in(json_array_get(json_object_get(settings, "image_std"), c), 0.5));
    json_decref(own);
    json_decref(shared);
    return r.rc;
}
