/* Split files: their names, and how their parts make one table of tensors. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "format/gguf_part.h"

enum { DIGITS = 5, PART_LIMIT = 1024 };

/* Names */

/* Returns 0 unless the text starts with exactly DIGITS digits. */
static size_t number_at(const char *text)
{
    return strspn(text, "0123456789") == DIGITS ? strtoul(text, NULL, 10) : 0;
}

struct gguf_part_name gguf_part_name(const char *path)
{
    const size_t size = strlen(path), ending = strlen("-00001-of-00002.gguf");
    const char *at = path + size - min_size(size, ending);
    if (size < ending || at[0] != '-' || strncasecmp(at + 1 + DIGITS, "-of-", 4) != 0 ||
        strcasecmp(path + size - strlen(".gguf"), ".gguf") != 0)
        return (struct gguf_part_name){0};
    const struct gguf_part_name name = {size - ending, number_at(at + 1),
                                        number_at(at + 1 + DIGITS + strlen("-of-"))};
    return name.number && name.number <= name.count ? name : (struct gguf_part_name){0};
}

char *gguf_part_path(const char *path, size_t number)
{
    const size_t stem = gguf_part_name(path).stem;
    struct bytes out = {0};
    bytes_append(&out, path, stem);
    bytes_printf(&out, "-%0*zu%s", DIGITS, number, path + stem + 1 + DIGITS);
    if (out.failed)
        bytes_free(&out);
    return out.data;
}

/* Sets */

static double key_of(const struct gguf *g, const char *key, double fallback)
{
    gguf_number(gguf_find(g, key), 0, &fallback);
    return fallback;
}

/* The other parts can be found only by the name of the first. */
static int check_first(const struct gguf *g, double count, struct trit_error *err)
{
    const char *path = g->file.path;
    const struct gguf_part_name name = gguf_part_name(path);
    const double index = key_of(g, "split.no", 0);
    if (count > PART_LIMIT)
        return fail(err, TRIT_E_UNSUPPORTED,
                    "%s: it is split into more than %d parts; merge them with llama-gguf-split",
                    path, PART_LIMIT);
    if (index != 0)
        return fail(err, TRIT_E_ARGUMENT,
                    "%s: this is part %g of a split file; give the first, whose name ends in "
                    "-00001-of-%05.0f.gguf",
                    path, index + 1, count);
    if (name.number != 1 || (double)name.count != count)
        return fail(err, TRIT_E_FORMAT,
                    "%s: this is the first of %g parts, and the others are found by name; name "
                    "them NAME-00001-of-%05.0f.gguf and so on",
                    path, count, count);
    return 0;
}

static int move_tensors(struct tensor_table *to, struct tensor_table *from, struct trit_error *err)
{
    struct tensor *items = realloc(to->items, (to->count + from->count + 1) * sizeof *items);
    if (!items)
        return fail_nomem(err);
    memcpy(items + to->count, from->items, from->count * sizeof *items);
    *to = (struct tensor_table){items, to->count + from->count};
    from->count = 0;
    return 0;
}

static int add_part(struct gguf *g, size_t count, const struct gguf_reader *reader,
                    struct trit_error *err)
{
    struct gguf *part = &g->later[g->n_later++];
    const size_t index = g->n_later;
    char *path = gguf_part_path(g->file.path, index + 1);
    int rc = path ? gguf_part_open(part, path, reader, err) : fail_nomem(err);
    if (rc == TRIT_E_NOT_FOUND)
        error_set(err, rc, "%s: part %zu of %zu is missing; put all the parts in one folder", path,
                  index + 1, count);
    if (!rc && (key_of(part, "split.no", -1) != (double)index ||
                key_of(part, "split.count", -1) != (double)count ||
                key_of(part, "split.tensors.count", -1) != key_of(g, "split.tensors.count", -1)))
        rc = fail(err, TRIT_E_FORMAT,
                  "%s: damaged: this is not part %zu of the same split file; download it again",
                  path, index + 1);
    free(path);
    if (!rc)
        rc = move_tensors(&g->tensors, &part->tensors, err);
    gguf_part_forget(part);
    return rc;
}

static int add_later_parts(struct gguf *g, const struct gguf_reader *reader, struct trit_error *err)
{
    const double count = key_of(g, "split.count", 0), total = key_of(g, "split.tensors.count", -1);
    if (!(count > 1))
        return 0;
    int rc = check_first(g, count, err);
    if (!rc && !(g->later = calloc((size_t)count - 1, sizeof *g->later)))
        rc = fail_nomem(err);
    while (!rc && g->n_later + 1 < (size_t)count && (double)g->tensors.count <= total)
        rc = add_part(g, (size_t)count, reader, err);
    if (!rc && (double)g->tensors.count != total)
        rc = fail(err, TRIT_E_FORMAT,
                  "%s: damaged: its parts do not hold the %g tensors of split.tensors.count; "
                  "download them again",
                  g->file.path, total);
    return rc;
}

int gguf_open_with(struct gguf *g, const char *path, const struct gguf_reader *reader,
                   struct trit_error *err)
{
    int rc = gguf_part_open(g, path, reader, err);
    if (!rc)
        rc = add_later_parts(g, reader, err);
    if (!rc)
        rc = tensor_table_sort(&g->tensors, err);
    if (rc)
        gguf_close(g);
    return rc;
}

int gguf_open(struct gguf *g, const char *path, struct trit_error *err)
{
    return gguf_open_with(g, path, NULL, err);
}

const struct file *gguf_file(const struct gguf *g, size_t index)
{
    if (!g->file.path || index > g->n_later)
        return NULL;
    return index ? &g->later[index - 1].file : &g->file;
}

void gguf_close(struct gguf *g)
{
    for (size_t i = 0; i < g->n_later; i++)
        file_close(&g->later[i].file);
    free(g->later);
    gguf_part_forget(g);
    file_close(&g->file);
    *g = (struct gguf){0};
}
