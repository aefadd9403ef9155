/* Finding the tensor for each part of a vision tower. */
#include "model/vision/vision_plan.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_SIZE = 128, Q8_BLOCK = 32 };

static const struct {
    const char *gguf, *folder;
} NAMES[PART_COUNT] = {
    [PART_PATCH] = {"v.patch_embd", "patch_embed.proj"},
    [PART_PATCH_AGAIN] = {"v.patch_embd", "patch_embed.proj"},
    [PART_POSITIONS] = {"v.position_embd", "pos_embed"},
    [PART_MERGER_NORM] = {"v.post_ln", "merger.norm"},
    [PART_MERGER_UP] = {"mm.0", "merger.linear_fc1"},
    [PART_MERGER_DOWN] = {"mm.2", "merger.linear_fc2"},
    [PART_ATTENTION_NORM] = {"ln1", "norm1"},
    [PART_Q] = {"attn_qkv", "attn.qkv"},
    [PART_ATTENTION_OUT] = {"attn_out", "attn.proj"},
    [PART_FFN_NORM] = {"ln2", "norm2"},
    [PART_UP] = {"ffn_up", "mlp.linear_fc1"},
    [PART_DOWN] = {"ffn_down", "mlp.linear_fc2"},
};

const char *tower_gguf_stem(enum vision_part part)
{
    return NAMES[part].gguf;
}

/* Each step does nothing once one has failed. */
struct planner {
    struct tower_plan *plan;
    const struct tensor_table *tensors;
    bool *claimed;      /* for each tensor */
    const char *prefix; /* of the tower's tensors in a folder; NULL in a GGUF file */
    bool quantize;
    size_t layer;
    int rc;
    struct trit_error *err;
};

static const struct tensor *find(const struct planner *p, enum vision_part part, const char *suffix,
                                 char name[NAME_SIZE])
{
    const char *prefix = p->prefix ? p->prefix : "";
    const char *stem = p->prefix ? NAMES[part].folder : NAMES[part].gguf;
    if (part < PART_ATTENTION_NORM)
        snprintf(name, NAME_SIZE, "%s%s.%s", prefix, stem, suffix);
    else
        snprintf(name, NAME_SIZE, "%s%s.%zu.%s.%s", prefix, p->prefix ? "blocks" : "v.blk",
                 p->layer, stem, suffix);
    return tensor_find(p->tensors, name);
}

/* Only the matrices proper of a GGUF file may be packed, and only they must have the right width:
 * the other tensors are taken as so many values. */
static struct source claim(struct planner *p, enum vision_part part, const char *suffix,
                           size_t width, size_t rows)
{
    char name[NAME_SIZE];
    const struct tensor *t = find(p, part, suffix, name);
    const bool proper = width > 1 && part > PART_POSITIONS;
    if (p->rc)
        return (struct source){0};
    if (!t)
        p->rc = fail(p->err, TRIT_E_FORMAT, "damaged: tensor %s is missing", name);
    else if (!packing_is_float(t->packing) && (!proper || p->prefix))
        p->rc = fail(p->err, TRIT_E_UNSUPPORTED, "tensor %s is %s, but must be floating point",
                     name, packing_info(t->packing)->name);
    else if (t->width * t->rows != width * rows || (proper && t->width != width))
        p->rc = fail(p->err, TRIT_E_FORMAT,
                     "damaged: tensor %s is %zu x %zu, but the settings call for %zu x %zu", name,
                     t->rows, t->width, rows, width);
    if (!t || p->rc)
        return (struct source){0};
    p->claimed[t - p->tensors->items] = true;
    return (struct source){.tensor = t,
                           .width = width,
                           .rows = rows,
                           .stored = t->packing,
                           .plain = plain_packing(t->packing, width)};
}

static struct weight_plan *weight_of(const struct planner *p, enum vision_part part)
{
    return &p->plan->weights[p->layer][part];
}

static void norm(struct planner *p, enum vision_part part)
{
    weight_of(p, part)->source = claim(p, part, "weight", 1, p->plan->shape.embd);
    weight_of(p, part)->bias = claim(p, part, "bias", 1, p->plan->shape.embd);
}

/* The first matrix takes the pixels themselves and is small, so it is never quantised. */
static void matrix(struct planner *p, enum vision_part part, size_t width, size_t rows)
{
    struct weight_plan *w = weight_of(p, part);
    w->is_matrix = true;
    w->source = claim(p, part, "weight", width, rows);
    w->bias = claim(p, part, "bias", 1, rows);
    if (p->quantize && packing_is_float(w->source.stored) && part != PART_PATCH &&
        (width % Q8_BLOCK == 0 || part == PART_DOWN)) {
        w->source.plain = PACK_Q8_0;
        w->source.width = round_up(width, Q8_BLOCK);
    }
}

/* A third of the rows of `s`, described by *piece as if it were a tensor of its own. */
static struct source third_of(struct source s, size_t index, struct tensor *piece)
{
    *piece = *s.tensor;
    s.rows /= 3;
    piece->width = s.width;
    piece->rows = s.rows;
    piece->offset += index * tensor_bytes(piece);
    s.tensor = piece;
    return s;
}

/* Keys and values are needed for the whole image before any query is. */
static void split_qkv(struct planner *p)
{
    const struct weight_plan joined = *weight_of(p, PART_Q);
    for (size_t i = 0; !p->rc && i < 3; i++) {
        struct tensor *pieces = p->plan->thirds[p->layer][i];
        *weight_of(p, PART_Q + i) =
            (struct weight_plan){third_of(joined.source, i, &pieces[0]),
                                 third_of(joined.bias, i, &pieces[1]), .is_matrix = true};
    }
}

static void plan_patches(struct planner *p, struct tower_shape *s)
{
    matrix(p, PART_PATCH, p->prefix ? FRAMES * PATCH_VALUES : PATCH_VALUES, s->embd);
    if (p->rc)
        return;
    if (!p->prefix) {
        weight_of(p, PART_PATCH_AGAIN)->is_matrix = true;
        weight_of(p, PART_PATCH_AGAIN)->source =
            claim(p, PART_PATCH_AGAIN, "weight.1", PATCH_VALUES, s->embd);
        s->strides = (struct patch_strides){PATCH * PATCH, PATCH_VALUES, 1};
    } else if (weight_of(p, PART_PATCH)->source.tensor->width == 3) { /* as MLX has it */
        s->strides = (struct patch_strides){1, PATCH_VALUES, 3};
    } else {
        s->strides = (struct patch_strides){FRAMES * PATCH * PATCH, PATCH * PATCH, 1};
    }
}

static void plan_positions(struct planner *p, struct tower_shape *s)
{
    char name[NAME_SIZE];
    const struct tensor *table = find(p, PART_POSITIONS, "weight", name);
    s->grid = table ? (size_t)sqrt((double)table->rows) : 1;
    weight_of(p, PART_POSITIONS)->source =
        claim(p, PART_POSITIONS, "weight", 1, s->grid * s->grid * s->embd);
}

static void plan_weights(struct planner *p, struct tower_shape *s)
{
    plan_patches(p, s);
    plan_positions(p, s);
    norm(p, PART_MERGER_NORM);
    matrix(p, PART_MERGER_UP, MERGED * s->embd, MERGED * s->embd);
    matrix(p, PART_MERGER_DOWN, MERGED * s->embd, s->output);
    for (p->layer = 0; p->layer < s->layers; p->layer++) {
        norm(p, PART_ATTENTION_NORM);
        matrix(p, PART_Q, s->embd, 3 * s->embd);
        split_qkv(p);
        matrix(p, PART_ATTENTION_OUT, s->embd, s->embd);
        norm(p, PART_FFN_NORM);
        matrix(p, PART_UP, s->embd, s->ff);
        matrix(p, PART_DOWN, s->ff, s->embd);
        s->padded_ff = max_size(s->padded_ff, weight_of(p, PART_DOWN)->source.width);
    }
}

/* Running without a tensor that the tower was trained with would give wrong answers quietly. */
static void refuse_strays(struct planner *p)
{
    for (size_t i = 0; !p->rc && i < p->tensors->count; i++) {
        const char *name = p->tensors->items[i].name;
        if (!p->claimed[i] && (!p->prefix || !strncmp(name, p->prefix, strlen(p->prefix))))
            p->rc = fail(p->err, TRIT_E_UNSUPPORTED,
                         "unsupported: tensor %s has no part in Qwen3.5's vision tower", name);
    }
}

static bool find_prefix(struct planner *p)
{
    static const char *const prefixes[] = {"model.visual.", "vision_tower.", "visual."};
    char name[NAME_SIZE];
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        p->prefix = prefixes[i];
        if (find(p, PART_PATCH, "weight", name))
            return true;
    }
    return false;
}

static int read_shape(struct planner *p, const struct checkpoint *c, bool from_mmproj)
{
    struct tower_plan *plan = p->plan;
    p->tensors = from_mmproj ? &plan->gguf.tensors : &c->safetensors.tensors;
    if (from_mmproj) {
        tower_limits_from_gguf(plan);
        return tower_shape_from_gguf(&plan->shape, &plan->gguf, p->err);
    }
    if (c->hp.arch != ARCH_QWEN35)
        return fail(p->err, TRIT_E_UNSUPPORTED, "this model takes text only");
    if (!find_prefix(p))
        return fail(p->err, TRIT_E_UNSUPPORTED,
                    "no vision tower came with this model; give its mmproj file with --mmproj");
    return tower_shape_from_config(&plan->shape, c->config, p->err);
}

static int describe(struct planner *p, const struct checkpoint *c, bool from_mmproj)
{
    p->rc = read_shape(p, c, from_mmproj);
    if (!p->rc)
        p->rc = tower_shape_check(&p->plan->shape, &c->hp, p->err);
    if (p->rc)
        return p->rc;
    p->claimed = calloc(p->tensors->count + 1, sizeof *p->claimed);
    if (!p->claimed)
        return fail_nomem(p->err);
    plan_weights(p, &p->plan->shape);
    refuse_strays(p);
    free(p->claimed);
    return p->rc;
}

int tower_plan_new(struct tower_plan **out, const struct checkpoint *c, const char *mmproj,
                   bool quantize, struct trit_error *err)
{
    struct tower_plan *plan = calloc(1, sizeof *plan);
    if (!plan)
        return fail_nomem(err);
    int rc = mmproj ? gguf_open(&plan->gguf, mmproj, err) : 0;
    if (!rc && c->container != CONTAINER_GGUF)
        rc = tower_read_preprocessor(plan, c->path, err);
    if (!rc) {
        rc = describe(&(struct planner){.plan = plan, .quantize = quantize, .err = err}, c, mmproj);
        if (rc)
            error_prefix(err, mmproj ? mmproj : c->path);
    }
    if (rc) {
        tower_plan_free(plan);
        return rc;
    }
    *out = plan;
    return 0;
}

void tower_plan_free(struct tower_plan *plan)
{
    if (plan)
        gguf_close(&plan->gguf);
    free(plan);
}
