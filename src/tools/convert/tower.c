/* A folder's vision tower as an mmproj file. Only names change, but for the patch embedding. */
#include <stdio.h>
#include <stdlib.h>

#include "model/vision/vision_plan.h"
#include "tools/convert/layout.h"

enum { COLOURS = 3, AREA = PATCH * PATCH, MERGE_SIDE = 2 };

/* Adds the whole of the folder's tensor that `s` reads, if it reads one. */
static void add_tensor(struct conversion *c, const char *name, const struct source *s, bool matrix)
{
    if (!s->tensor)
        return;
    const struct tensor *t = plan_claim(c->checkpoint->plan, s->tensor->name, "");
    struct item item = {.tensor = *t, .source = layout_source(t)};
    if (!matrix)
        item.tensor.packing = PACK_F32;
    layout_add(&c->parts[CONVERT_TOWER], name, item);
}

static void add_part(struct conversion *c, const struct weight_plan *w, size_t layer,
                     enum vision_part part)
{
    char block[32] = "", name[ITEM_NAME_SIZE];
    if (part >= PART_ATTENTION_NORM)
        snprintf(block, sizeof block, "v.blk.%zu.", layer);
    snprintf(name, sizeof name, "%s%s.weight", block, tower_gguf_stem(part));
    add_tensor(c, name, &w->source, w->is_matrix);
    snprintf(name, sizeof name, "%s%s.bias", block, tower_gguf_stem(part));
    add_tensor(c, name, &w->bias, false);
}

static void add_frame(struct convert_layout *l, const float *all, const struct tower_shape *s,
                      size_t frame)
{
    struct item item = {.values = malloc(s->embd * PATCH_VALUES * sizeof *all)};
    tensor_set_shape(&item.tensor, (uint64_t[]){PATCH, PATCH, COLOURS, s->embd}, 4);
    if (!item.values)
        l->rc = fail_nomem(l->err);
    for (size_t i = 0; item.values && i < s->embd * PATCH_VALUES; i++)
        item.values[i] = all[i / PATCH_VALUES * FRAMES * PATCH_VALUES + frame * s->strides.frame +
                             i / AREA % COLOURS * s->strides.channel + i % AREA * s->strides.pixel];
    layout_add(l, frame ? "v.patch_embd.weight.1" : "v.patch_embd.weight", item);
}

/* GGUF has a tensor for each of a patch's two frames. */
static void add_patches(struct conversion *c, const struct tower_plan *plan)
{
    const struct weight_plan *w = &plan->weights[0][PART_PATCH];
    const struct source *s = &w->source;
    struct convert_layout *l = &c->parts[CONVERT_TOWER];
    float *all = malloc(s->width * s->rows * sizeof *all);
    uint8_t *buffer = malloc(source_buffer_bytes(s, s->rows));
    l->rc =
        all && buffer ? source_read_floats(s, 0, s->rows, all, buffer, l->err) : fail_nomem(l->err);
    for (size_t frame = 0; !l->rc && frame < FRAMES; frame++)
        add_frame(l, all, &plan->shape, frame);
    free(buffer);
    free(all);
    plan_claim(c->checkpoint->plan, s->tensor->name, "");
    add_tensor(c, "v.patch_embd.bias", &w->bias, false);
}

static void put_colours(struct gguf_writer *w, const char *key, const float values[COLOURS])
{
    gguf_put_array(w, key, GGUF_F32, COLOURS);
    for (size_t i = 0; i < COLOURS; i++)
        gguf_add_number(w, GGUF_F32, values[i]);
}

static void put_shape(struct gguf_writer *w, const struct tower_plan *plan)
{
    const struct tower_shape *s = &plan->shape;
    gguf_put_string(w, "general.architecture", span_of("clip"));
    gguf_put_string(w, "clip.projector_type", span_of("qwen3vl_merger"));
    gguf_put_number(w, "clip.has_vision_encoder", GGUF_BOOL, true);
    gguf_put_number(w, "clip.use_gelu", GGUF_BOOL, true);
    w->prefix = "clip.vision";
    gguf_put_count(w, "block_count", s->layers);
    gguf_put_count(w, "embedding_length", s->embd);
    gguf_put_count(w, "feed_forward_length", s->ff);
    gguf_put_count(w, "attention.head_count", s->heads);
    gguf_put_number(w, "attention.layer_norm_epsilon", GGUF_F32, s->eps);
    gguf_put_count(w, "projection_dim", s->output);
    gguf_put_count(w, "patch_size", PATCH);
    gguf_put_count(w, "spatial_merge_size", MERGE_SIDE);
    gguf_put_count(w, "image_size", PATCH * s->grid);
    put_colours(w, "image_mean", s->mean);
    put_colours(w, "image_std", s->deviation);
    if (plan->min_pixels)
        gguf_put_count(w, "image_min_pixels", plan->min_pixels);
    if (plan->max_pixels)
        gguf_put_count(w, "image_max_pixels", plan->max_pixels);
    if (s->rope_base != TOWER_ROPE_BASE)
        gguf_put_number(w, "rope.freq_base", GGUF_F32, s->rope_base);
    w->prefix = NULL;
}

/* A tower that trit cannot run is left unclaimed, like any other stray tensor. */
void lay_out_tower(struct conversion *c)
{
    struct tower_plan *plan = NULL;
    if (tower_plan_new(&plan, c->checkpoint, NULL, false, NULL))
        return;
    put_shape(&c->parts[CONVERT_TOWER].writer, plan);
    add_patches(c, plan);
    for (size_t layer = 0; layer < plan->shape.layers; layer++)
        for (enum vision_part part = 0; part < PART_COUNT; part++)
            if (part != PART_PATCH && part != PART_PATCH_AGAIN && tower_gguf_stem(part))
                add_part(c, &plan->weights[layer][part], layer, part);
    tower_plan_free(plan);
}
