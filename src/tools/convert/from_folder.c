/* A safetensors or MLX folder, under GGUF's names and in its order. The checkpoint's plan has
 * already worked out what each tensor is, and what loading must do to it. */
#include <stdio.h>
#include <stdlib.h>

#include "tools/convert/layout.h"

struct name {
    char text[ITEM_NAME_SIZE];
};

/* The MTP head is the layer after the last. */
static struct name name_of(const struct hparams *hp, size_t layer, size_t role, bool bias)
{
    struct name name;
    char block[32] = "";
    if (layer || role >= ROLE_MIXER_NORM)
        snprintf(block, sizeof block, "blk.%zu.", layer);
    snprintf(name.text, sizeof name.text, "%s%s%s", block,
             plan_gguf_stem(hp, role, layer == hp->layers), bias ? ".bias" : plan_suffix(role));
    return name;
}

static void add_vector(struct convert_layout *l, const char *name, struct source source,
                       enum fixup fixup)
{
    layout_add(l, name,
               (struct item){.tensor.packing = PACK_F32, .source = source, .fixup = fixup});
}

static void add_weight(struct conversion *c, struct weight_plan w, size_t layer, size_t role)
{
    const struct hparams *hp = &c->checkpoint->hp;
    struct convert_layout *l = &c->parts[CONVERT_MODEL];
    struct name name = name_of(hp, layer, role, false);
    /* In a llama file the two channels of a RoPE pair are neighbours. */
    if (hp->arch == ARCH_LLAMA && (role == ROLE_Q || role == ROLE_K))
        w.source.row_order = w.bias.row_order = (struct reorder){0, 1, hp->head_dim / 2, 2};
    if (w.is_matrix) {
        enum duty duty = layer < hp->layers ? duty_of((enum tensor_role)role) : DUTY_DRAFT;
        enum packing type = conversion_type(c, name.text, &w.source, duty);
        layout_add(l, name.text, (struct item){.tensor.packing = type, .source = w.source});
    } else {
        add_vector(l, name.text, w.source, w.fixup);
    }
    if (w.bias.tensor)
        add_vector(l, name_of(hp, layer, role, true).text, w.bias, FIX_NONE);
}

static bool is_stored(const struct checkpoint *c, size_t index)
{
    return c->plan->weights[index].source.tensor && !(index == ROLE_HEAD && c->tied);
}

static void add_weights(struct conversion *c, bool mtp)
{
    const struct model_plan *plan = c->checkpoint->plan;
    for (size_t i = 0; i < plan->n_weights; i++)
        if (is_stored(c->checkpoint, i))
            add_weight(c, plan->weights[i], i / ROLE_COUNT, i % ROLE_COUNT);
    for (size_t role = 0; mtp && role < MTP_ROLE_COUNT; role++)
        if (plan->mtp[role].source.tensor)
            add_weight(c, plan->mtp[role], c->checkpoint->hp.layers, role);
}

/* Rotation */

/* A folder has signs and a block size for each matrix, and GGUF only one for each width. */
static bool rotation_suits_gguf(const struct model_plan *plan)
{
    for (size_t i = 0; i < plan->n_rotations; i++)
        for (size_t j = 0; j < i; j++)
            if (plan->rotations[i].width == plan->rotations[j].width ||
                plan->rotations[i].block != plan->rotations[j].block)
                return false;
    return true;
}

static void put_signs(struct gguf_writer *w, const struct model_plan *plan)
{
    const struct rotation_plan *first = plan->rotations, *end = first + plan->n_rotations;
    size_t count = 0;
    gguf_put_string(w, "sign_mode", span_of("explicit"));
    gguf_put_array(w, "sign_widths", GGUF_I32, plan->n_rotations);
    for (const struct rotation_plan *r = first; r < end; count += r++->width)
        gguf_add_number(w, GGUF_I32, (double)r->width);
    gguf_put_array(w, "sign_values", GGUF_I32, count);
    for (const struct rotation_plan *r = first; r < end; r++)
        for (size_t i = 0; i < r->width; i++)
            gguf_add_number(w, GGUF_I32, r->signs[i]);
}

/* Weights are numbered as in the plan, and those of a usable MTP head follow. Returns whether this
 * one is stored and rotated, and if so its name. */
static bool rotated_name(struct name *name, const struct checkpoint *c, size_t index)
{
    const struct model_plan *plan = c->plan;
    const bool in_head = index >= plan->n_weights;
    const size_t role = in_head ? index - plan->n_weights : index % ROLE_COUNT;
    if (in_head ? plan->mtp_fault.status || !plan->mtp[role].rotation
                : !is_stored(c, index) || !plan->weights[index].rotation)
        return false;
    *name = name_of(&c->hp, in_head ? c->hp.layers : index / ROLE_COUNT, role, false);
    return true;
}

/* Lists the rotated weights from `first` to before `end`. */
static void put_rotated_names(struct gguf_writer *w, const char *key, const struct checkpoint *c,
                              size_t first, size_t end)
{
    struct name name;
    size_t count = 0;
    for (size_t i = first; i < end; i++)
        count += rotated_name(&name, c, i);
    if (count)
        gguf_put_array(w, key, GGUF_STRING, count);
    for (size_t i = first; i < end; i++)
        if (rotated_name(&name, c, i))
            gguf_add_string(w, span_of(name.text));
}

static void put_rotation(struct convert_layout *l, const struct checkpoint *c)
{
    const struct model_plan *plan = c->plan;
    struct gguf_writer *w = &l->writer;
    bool tied = c->tied && plan->weights[ROLE_EMBEDDING].rotation;
    if (!l->rc && !rotation_suits_gguf(plan))
        l->rc = fail(l->err, TRIT_E_UNSUPPORTED,
                     "GGUF cannot describe its rotation, whose signs or block sizes differ between "
                     "matrices; run the folder as it is");
    w->prefix = "prism.hadamard";
    gguf_put_number(w, "version", GGUF_U32, tied ? 2 : 1);
    gguf_put_number(w, "block_size", GGUF_U32, (double)c->rotation_block);
    gguf_put_string(w, "transform", span_of("normalized-sylvester-walsh-hadamard"));
    gguf_put_string(w, "axis", span_of("input-last-dimension"));
    put_signs(w, plan);
    put_rotated_names(w, "weight_names", c, ROLE_EMBEDDING + 1, plan->n_weights + MTP_ROLE_COUNT);
    put_rotated_names(w, "inverse_weight_names", c, ROLE_EMBEDDING, ROLE_EMBEDDING + 1);
    gguf_put_number(w, "gdn_v_grouped", GGUF_BOOL, plan->grouped_heads);
    if (tied)
        gguf_put_number(w, "tied_output", GGUF_BOOL, true);
    w->prefix = NULL;
}

/* What is left over */

/* Some checkpoints store what follows from the rest: RoPE's frequencies, or a tied head. */
static bool is_redundant(const struct checkpoint *c, const char *name)
{
    return strstr(name, "rotary_emb") || (c->tied && strstr(name, "lm_head."));
}

static void account_for_strays(struct conversion *c)
{
    const struct model_plan *plan = c->checkpoint->plan;
    const char *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < plan->tensors->count; i++) {
        const char *name = plan->tensors->items[i].name;
        if (plan->claimed[i])
            continue;
        if (is_redundant(c->checkpoint, name))
            log_printf(&c->options.log, "note: tensor %s is redundant, and is left out", name);
        else if (!count++)
            first = name;
    }
    if (count == 1)
        conversion_lose(c, "tensor %s has no place in GGUF", first);
    else if (count)
        conversion_lose(c, "tensor %s, like %zu more, has no place in GGUF", first, count - 1);
}

void lay_out_folder(struct conversion *c)
{
    const struct model_plan *plan = c->checkpoint->plan;
    bool mtp = !plan->mtp_fault.status;
    if (!mtp && plan->mtp_fault.status != TRIT_E_NOT_FOUND)
        conversion_lose(c, "its MTP head is unusable (%.300s)", plan->mtp_fault.message);
    lay_out_settings(c, mtp);
    if (plan->n_rotations)
        put_rotation(&c->parts[CONVERT_MODEL], c->checkpoint);
    add_weights(c, mtp);
    if (!c->parts[CONVERT_MODEL].rc)
        lay_out_tower(c);
    if (!c->parts[CONVERT_TOWER].rc)
        account_for_strays(c);
}
