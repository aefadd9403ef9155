#include "tools/convert/layout.h"

#include <stdlib.h>

void layout_add(struct convert_layout *l, const char *name, struct item item)
{
    struct tensor *t = &item.tensor;
    const struct source *s = &item.source;
    if (!t->n_dims && s->width == 1)
        tensor_set_shape(t, (uint64_t[]){s->rows}, 1);
    else if (!t->n_dims)
        tensor_set_shape(t, (uint64_t[]){s->width, s->rows}, 2);

    struct item *items = l->rc ? NULL : realloc(l->items, (l->count + 1) * sizeof *items);
    if (items)
        l->items = items;
    t->name = items ? strdup(name) : NULL;
    if (t->name) {
        l->items[l->count++] = item;
        return;
    }
    free(item.values);
    l->rc = l->rc ? l->rc : fail_nomem(l->err);
}

struct source layout_source(const struct tensor *t)
{
    return (struct source){.tensor = t,
                           .width = t->width,
                           .rows = t->rows,
                           .stored = t->packing,
                           .plain = plain_packing(t->packing, t->width)};
}

enum packing layout_packing(const struct convert_layout *l)
{
    uint64_t values[PACK_COUNT] = {0};
    enum packing most = PACK_F32;
    for (size_t i = 0; i < l->count; i++) {
        const struct tensor *t = &l->items[i].tensor;
        values[t->packing] += (uint64_t)t->width * t->rows;
        most = values[t->packing] > values[most] ? t->packing : most;
    }
    return most;
}

void layout_finish(struct convert_layout *l)
{
    /* general.file_type has a numbering of its own. */
    static const uint8_t labels[PACK_COUNT] = {
        [PACK_F32] = 0,          [PACK_F16] = 1,      [PACK_BF16] = 32,  [PACK_Q8_0] = 7,
        [PACK_Q4_0] = 2,         [PACK_Q4_1] = 3,     [PACK_Q1_0] = 40,  [PACK_Q2_0] = 41,
        [PACK_PQ2_0] = 141,      [PACK_PTQ1_0] = 143, [PACK_TQ1_0] = 36, [PACK_TQ2_0] = 37,
        [PACK_Q2_0_LEGACY] = 41, [PACK_Q5_0] = 8,     [PACK_Q5_1] = 9,   [PACK_Q2_K] = 10,
        [PACK_Q3_K] = 12,        [PACK_Q4_K] = 15,    [PACK_Q5_K] = 17,  [PACK_Q6_K] = 18,
    };
    if (l->rc || !l->count)
        return;
    gguf_put_number(&l->writer, "general.file_type", GGUF_U32, labels[layout_packing(l)]);
    gguf_put_number(&l->writer, "general.quantization_version", GGUF_U32, 2);
    for (size_t i = 0; i < l->count; i++)
        gguf_put_tensor(&l->writer, &l->items[i].tensor);
    l->rc = gguf_writer_finish(&l->writer, &l->header, l->err);
}

void layout_free(struct convert_layout *l)
{
    for (size_t i = 0; i < l->count; i++) {
        free(l->items[i].tensor.name);
        free(l->items[i].values);
    }
    free(l->items);
    gguf_writer_free(&l->writer);
    bytes_free(&l->header);
    *l = (struct convert_layout){0};
}
