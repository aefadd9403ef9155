/* Tensors as they lie in a file, whatever the container. */
#ifndef TRIT_FORMAT_TENSOR_H
#define TRIT_FORMAT_TENSOR_H

#include "base/file.h"
#include "format/packing.h"

enum { TENSOR_MAX_DIMS = 5 };

struct tensor {
    char *name;
    enum packing packing;
    size_t n_dims, dims[TENSOR_MAX_DIMS]; /* fastest first */
    size_t width, rows;                   /* dims[0], and the product of the others */
    const struct file *file;
    uint64_t offset;
};

struct tensor_table {
    struct tensor *items;
    size_t count;
};

/* Sets the shape; false if it is empty or too large to be real. */
bool tensor_set_shape(struct tensor *t, const uint64_t *dims, size_t n_dims);
uint64_t tensor_bytes(const struct tensor *t);
/* Tells whether `piece`, which may be NULL, is the tensor `whole` or some of its rows. */
bool tensor_contains(const struct tensor *whole, const struct tensor *piece);

/* Sorts the table for tensor_find, and refuses a name that occurs twice. */
int tensor_table_sort(struct tensor_table *table, struct trit_error *err);
const struct tensor *tensor_find(const struct tensor_table *table, const char *name);
void tensor_table_free(struct tensor_table *table);

/* Fails with what the file is instead, if it is a usual stand-in for a model: empty, a web page,
 * a Git LFS pointer or a server's error message. Returns 0 otherwise. `start` is its first bytes.
 */
int refuse_impostor(const char *path, struct span start, struct trit_error *err);

#endif
