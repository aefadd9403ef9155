/* The tensors of a folder: model.safetensors, or the shards that its index names. */
#ifndef TRIT_FORMAT_SAFETENSORS_H
#define TRIT_FORMAT_SAFETENSORS_H

#include "format/tensor.h"

/* Starts zeroed. */
struct safetensors {
    struct file *files;
    size_t n_files;
    struct tensor_table tensors;
};

int safetensors_open(struct safetensors *s, const char *folder, struct trit_error *err);
/* Opens the one file of this name, or if that is NULL the shards of the index. */
int safetensors_open_file(struct safetensors *s, const char *folder, const char *name,
                          struct trit_error *err);
void safetensors_close(struct safetensors *s);

#endif
