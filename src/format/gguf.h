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
    struct tensor_table tensors; /* These are the tensors of every part. */
    struct gguf *later;          /* A split file's other parts keep only their `file`. */
    size_t n_later;
};

/* The first part of a split file stands for all of them. */
int gguf_open(struct gguf *g, const char *path, struct trit_error *err);
void gguf_close(struct gguf *g);
/* Returns the file of each part in turn, and then NULL. */
const struct file *gguf_file(const struct gguf *g, size_t index);

/* A reader supplies the headers of files that are not on this machine. */
struct gguf_reader {
    int (*size)(void *user, const char *path, uint64_t *out, struct trit_error *err);
    int (*read)(void *user, const char *path, uint64_t offset, void *out, size_t size,
                struct trit_error *err);
    void *user;
};

/* Checks all that gguf_open() does, but no tensor can then be read. A NULL reader is the disk. */
int gguf_open_with(struct gguf *g, const char *path, const struct gguf_reader *reader,
                   struct trit_error *err);

/* "NAME-00002-of-00003.gguf" is number 2 of 3. All members are 0 for a name of another form. */
struct gguf_part_name {
    size_t stem; /* This is the length of the path up to the end of NAME. */
    size_t number, count;
};

struct gguf_part_name gguf_part_name(const char *path);
/* Gives the path of another part than the one at `path`, for the caller to free; or NULL. */
char *gguf_part_path(const char *path, size_t number);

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
