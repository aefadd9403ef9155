/* A GGUF file keeps its metadata, its tensors and their order. Only types change, and the parts of
 * a split file become one. */
#include <stdlib.h>
#include <string.h>

#include "tools/convert/layout.h"

static bool describes_encoding(struct span key)
{
    return span_equals(key, "general.file_type") || span_equals(key, "general.alignment") ||
           span_equals(key, "general.quantization_version") || span_starts_with(key, "split.");
}

static enum duty duty_in(const struct model_plan *plan, const struct tensor *t)
{
    for (size_t i = 0; i < plan->n_weights; i++)
        if (tensor_contains(t, plan->weights[i].source.tensor) && plan->weights[i].is_matrix)
            return duty_of((enum tensor_role)(i % ROLE_COUNT));
    return DUTY_KEPT;
}

/* The names of the parts sort in their order. */
static int by_place_in_file(const void *a, const void *b)
{
    const struct tensor *x = ((const struct item *)a)->source.tensor;
    const struct tensor *y = ((const struct item *)b)->source.tensor;
    const int by_part = strcmp(x->file->path, y->file->path);
    return by_part ? by_part : (x->offset > y->offset) - (x->offset < y->offset);
}

void lay_out_gguf(struct conversion *c)
{
    const struct gguf *g = &c->checkpoint->gguf;
    struct convert_layout *l = &c->parts[CONVERT_MODEL];
    for (size_t i = 0; i < g->n_values; i++)
        if (!describes_encoding(g->values[i].key))
            gguf_put_copy(&l->writer, &g->values[i]);
    for (size_t i = 0; i < g->tensors.count; i++) {
        const struct tensor *t = &g->tensors.items[i];
        struct item item = {.tensor = *t, .source = layout_source(t)};
        item.tensor.packing =
            conversion_type(c, t->name, &item.source, duty_in(c->checkpoint->plan, t));
        layout_add(l, t->name, item);
    }
    if (!l->rc)
        qsort(l->items, l->count, sizeof *l->items, by_place_in_file);
}
