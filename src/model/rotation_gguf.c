/* The rotation as a GGUF file's keys describe it. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model/rotation.h"

#define PREFIX "prism.hadamard."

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
    return rotation_add(&added, c->plan, r, err);
}

static int read_explicit_signs(struct checkpoint *c, struct trit_error *err)
{
    const struct gguf_value *widths = gguf_find(&c->gguf, PREFIX "sign_widths");
    const struct gguf_value *values = gguf_find(&c->gguf, PREFIX "sign_values");
    if (!widths || !widths->count || !values)
        return rotation_refuse(err, "sign_widths or sign_values is missing");
    size_t used = 0;
    for (size_t i = 0; i < widths->count; i++) {
        double width = number_at(widths, i, 0);
        if (!(width >= 1 && width <= (double)(values->count - used)))
            return rotation_refuse(err, "sign_widths do not add up to the length of sign_values");
        if (rotation_for_width(c->plan, (size_t)width))
            return rotation_refuse(err, "sign_widths repeats %g", width);
        int rc = add_signs(c, (size_t)width, values, used, err);
        if (rc)
            return rc;
        used += (size_t)width;
    }
    return used == values->count
               ? 0
               : rotation_refuse(err, "sign_widths do not add up to the length of sign_values");
}

/* Whether the tensor is in an MTP block that never runs, as a damaged or a later one does not. */
static bool is_in_idle_block(const struct checkpoint *c, const char *name)
{
    const size_t first = c->hp.layers + !c->plan->mtp_fault.status;
    return tensor_find(c->plan->tensors, name) && !strncmp(name, "blk.", 4) &&
           strtoul(name + 4, NULL, 10) >= first;
}

struct name_list {
    const char *key;
    bool inverse;  /* It names the embedding, and nothing else. */
    bool identity; /* All signs are 1. */
};

static int rotate(struct checkpoint *c, const struct name_list *list, const char *name,
                  struct trit_error *err)
{
    if (!list->inverse && is_in_idle_block(c, name))
        return 0;
    struct weight_plan *w = rotation_find_matrix(c->plan, name);
    if (!w || list->inverse != (w == &c->plan->weights[ROLE_EMBEDDING]))
        return rotation_refuse(err, "%s lists %s, which is missing or cannot be rotated that way",
                               list->key, name);
    if (w->rotation)
        return rotation_refuse(err, "%s lists %s twice", list->key, name);
    const size_t width = w->source.width;
    const bool adds = list->identity && !rotation_for_width(c->plan, width);
    const int rc = adds ? add_signs(c, width, NULL, 0, err) : 0;
    w->rotation = rotation_for_width(c->plan, width);
    return rc || w->rotation
               ? rc
               : rotation_refuse(err, "no sign vector has the width of %s, %zu", name, width);
}

/* The name of a fused tensor stands for all of its pieces. */
static int rotate_named(struct checkpoint *c, const struct name_list *list, const char *name,
                        struct trit_error *err)
{
    const struct tensor_table *separate = c->plan->tensors;
    const struct tensor *stored = tensor_find(&c->gguf.tensors, name);
    if (!stored || tensor_find(separate, name))
        return rotate(c, list, name, err);
    int rc = 0;
    for (size_t i = 0; !rc && i < separate->count; i++)
        if (tensor_contains(stored, &separate->items[i]))
            rc = rotate(c, list, separate->items[i].name, err);
    return rc;
}

static int rotate_listed(struct checkpoint *c, struct name_list list, struct trit_error *err)
{
    const struct gguf_value *names = gguf_find(&c->gguf, list.key);
    struct span entry = gguf_string(names);
    if (!entry.data)
        return list.inverse && (!names || !names->count)
                   ? 0
                   : rotation_refuse(err, "%s lists no names", list.key);
    int rc = 0;
    for (size_t i = 0; !rc && i < names->count; i++) {
        char name[128];
        entry = i ? gguf_next_string(entry) : entry;
        snprintf(name, sizeof name, "%.*s", (int)min_size(entry.size, sizeof name), entry.data);
        rc = rotate_named(c, &list, name, err);
    }
    return rc;
}

static int check_tying(const struct checkpoint *c, struct trit_error *err)
{
    bool declared = number_at(gguf_find(&c->gguf, PREFIX "tied_output"), 0, 0) != 0;
    if (declared != (c->rotation_version == 2))
        return rotation_refuse(err, "tied_output goes with version 2, and only with it");
    return rotation_check_tying(c, declared, err);
}

static int refuse_stray_keys(const struct gguf *g, struct trit_error *err)
{
    for (size_t i = 0; i < g->n_values; i++)
        if (g->values[i].key.size >= strlen(PREFIX) &&
            !memcmp(g->values[i].key.data, PREFIX, strlen(PREFIX)))
            return rotation_refuse(err, PREFIX "version is missing");
    return 0;
}

int rotation_read_gguf(struct checkpoint *c, struct trit_error *err)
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
    if (!rotation_is_block_size(block))
        return rotation_refuse(err, "block_size is missing or not a power of two");
    if (!span_equals(gguf_string(gguf_find(g, PREFIX "transform")),
                     "normalized-sylvester-walsh-hadamard"))
        return rotation_refuse(err, "transform is missing or unknown");
    if (!span_equals(gguf_string(gguf_find(g, PREFIX "axis")), "input-last-dimension"))
        return rotation_refuse(err, "axis is missing or unknown");
    if (!identity && !span_equals(mode, "explicit"))
        return rotation_refuse(err, "sign_mode is missing or unknown");

    c->rotation_version = (int)version;
    c->rotation_block = (size_t)block;
    c->plan->grouped_heads = number_at(gguf_find(g, PREFIX "gdn_v_grouped"), 0, 0) != 0;
    int rc = identity ? 0 : read_explicit_signs(c, err);
    if (!rc)
        rc = rotate_listed(c, (struct name_list){PREFIX "weight_names", false, identity}, err);
    if (!rc)
        rc = rotate_listed(c, (struct name_list){PREFIX "inverse_weight_names", true, identity},
                           err);
    return rc ? rc : check_tying(c, err);
}
