/* Builds the header of a GGUF file. The caller writes the tensors after it, in the order in which
 * they were declared, each padded to GGUF_ALIGNMENT. */
#ifndef TRIT_FORMAT_GGUF_WRITER_H
#define TRIT_FORMAT_GGUF_WRITER_H

#include "format/gguf.h"

enum { GGUF_ALIGNMENT = 32 };

/* Starts zeroed. A failed allocation is reported at the end. */
struct gguf_writer {
    struct bytes keys, tensors;
    uint64_t n_keys, n_tensors, data_bytes;
    const char *prefix; /* if not NULL, it and a dot go before each new key */
};

/* `type` is GGUF_U32, GGUF_I32, GGUF_F32 or GGUF_BOOL, and holds the value. */
void gguf_put_number(struct gguf_writer *w, const char *key, enum gguf_type type, double value);
void gguf_put_count(struct gguf_writer *w, const char *key, size_t count);
void gguf_put_string(struct gguf_writer *w, const char *key, struct span text);
/* Exactly `count` elements must follow. */
void gguf_put_array(struct gguf_writer *w, const char *key, enum gguf_type type, size_t count);
void gguf_add_number(struct gguf_writer *w, enum gguf_type type, double value);
void gguf_add_string(struct gguf_writer *w, struct span text);
/* A value of another file, with its key. */
void gguf_put_copy(struct gguf_writer *w, const struct gguf_value *value);

/* Takes the name, the packing and the shape. */
void gguf_put_tensor(struct gguf_writer *w, const struct tensor *t);

/* Appends all that comes before the first tensor's data. */
int gguf_writer_finish(const struct gguf_writer *w, struct bytes *out, struct trit_error *err);
void gguf_writer_free(struct gguf_writer *w);

#endif
