/* The GGUF container: metadata and a table of tensors, checked against the file's size. */
#ifndef TRIT_FORMAT_GGUF_H
#define TRIT_FORMAT_GGUF_H

#include "format/tensor.h"

enum gguf_type {
    GGUF_U8,
    GGUF_I8,
    GGUF_U16,
    GGUF_I16,
    GGUF_U32,
    GGUF_I32,
    GGUF_F32,
    GGUF_BOOL,
    GGUF_STRING,
    GGUF_ARRAY,
    GGUF_U64,
    GGUF_I64,
    GGUF_F64,
};

/* A scalar is an array of one element. */
struct gguf_value {
    struct span key;
    enum gguf_type type; /* of the elements */
    size_t count;
    const uint8_t *data;
    struct span entry; /* all of it, from the key's length on */
};

/* Starts zeroed. Values and spans point into `header`, and last until the file is closed. */
struct gguf {
    struct file file;
    uint8_t *header;
    struct gguf_value *values;
    size_t n_values;
    struct tensor_table tensors;
};

int gguf_open(struct gguf *g, const char *path, struct trit_error *err);
void gguf_close(struct gguf *g);

struct gguf_architecture {
    char name[32];
};

/* general.architecture, from no more of the file than it takes; "" for anything but a GGUF. */
struct gguf_architecture gguf_peek(const char *path);

/* NULL if the key is absent. The accessors below take NULL, and treat it as a value of no type. */
const struct gguf_value *gguf_find(const struct gguf *g, const char *key);

/* Element `index` of any numeric or boolean value; false if there is no such element. */
bool gguf_number(const struct gguf_value *v, size_t index, double *out);
/* The first string of a value; `data` is NULL if there is none. */
struct span gguf_string(const struct gguf_value *v);
/* The string after `previous`, which must not be the last of its array. */
struct span gguf_next_string(struct span previous);

#endif
