#include "format/tensor.h"

#include <stdlib.h>
#include <string.h>

/* Far above any real tensor, and far enough below 2^64 that sizes cannot overflow. */
static const uint64_t MAX_ELEMENTS = (uint64_t)1 << 40;

bool tensor_set_shape(struct tensor *t, const uint64_t *dims, size_t n_dims)
{
    uint64_t elements = 1;
    if (n_dims > TENSOR_MAX_DIMS)
        return false;
    for (size_t i = 0; i < n_dims; i++) {
        if (!dims[i] || dims[i] > MAX_ELEMENTS / elements)
            return false;
        elements *= dims[i];
        t->dims[i] = dims[i];
    }
    t->n_dims = n_dims;
    t->width = n_dims ? dims[0] : 1;
    t->rows = elements / t->width;
    return true;
}

uint64_t tensor_bytes(const struct tensor *t)
{
    return (uint64_t)t->rows * packing_row_bytes(t->packing, t->width);
}

bool tensor_contains(const struct tensor *whole, const struct tensor *piece)
{
    return piece && piece->file == whole->file &&
           piece->offset - whole->offset < tensor_bytes(whole);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct tensor *)a)->name, ((const struct tensor *)b)->name);
}

int tensor_table_sort(struct tensor_table *table, struct trit_error *err)
{
    if (table->count)
        qsort(table->items, table->count, sizeof *table->items, by_name);
    for (size_t i = 1; i < table->count; i++) {
        const struct tensor *t = &table->items[i];
        if (!by_name(t - 1, t))
            return fail(err, TRIT_E_FORMAT, "%s: damaged: two tensors are named %s", t->file->path,
                        t->name);
    }
    return 0;
}

const struct tensor *tensor_find(const struct tensor_table *table, const char *name)
{
    struct tensor key = {.name = (char *)name};
    return table->count ? bsearch(&key, table->items, table->count, sizeof key, by_name) : NULL;
}

void tensor_table_free(struct tensor_table *table)
{
    for (size_t i = 0; i < table->count; i++)
        free(table->items[i].name);
    free(table->items);
    *table = (struct tensor_table){0};
}

int refuse_impostor(const char *path, struct span start, struct trit_error *err)
{
    static const struct {
        const char *start, *what;
    } known[] = {
        {"version https://git-lfs", "a Git LFS pointer, not the model; run `git lfs pull`"},
        {"<!doctype", "an HTML page, not a model; download the file itself, not its web page"},
        {"<html", "an HTML page, not a model; download the file itself, not its web page"},
        {"<?xml", "a server's error message, not a model; download it again"},
        {"{\"error\"", "a server's error message, not a model; download it again"},
    };
    char head[256] = {0};
    if (!start.size)
        return fail(err, TRIT_E_FORMAT, "%s: the file is empty; download it again", path);
    memcpy(head, start.data, min_size(start.size, sizeof head - 1));
    const char *text = head + strspn(head, "\xef\xbb\xbf \t\r\n");
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (!strncasecmp(text, known[i].start, strlen(known[i].start)))
            return fail(err, TRIT_E_FORMAT, "%s: this is %s", path, known[i].what);
    return 0;
}
