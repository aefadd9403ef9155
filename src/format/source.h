/* A matrix in a file, read a few rows at a time, in a plain packing (codec.h) and in the order
 * that the model wants. */
#ifndef TRIT_FORMAT_SOURCE_H
#define TRIT_FORMAT_SOURCE_H

#include "base/pool.h"
#include "format/tensor.h"

/* From `start`, each run of outer * inner pieces of `unit` indices is transposed: our piece
 * i * inner + j is the file's piece j * outer + i. Zeroed, it changes nothing. */
struct reorder {
    size_t start, unit, outer, inner;
};

struct source {
    const struct tensor *tensor;
    const struct tensor *scales, *biases; /* of an MLX pack */
    const uint8_t *memory; /* if not NULL, the tensor's values are here, finite and in order */
    size_t width, rows;    /* floats read as Q8_0 may be padded with zeros to a whole block */
    enum packing stored;   /* for MLX, the GGUF type with the same codes */
    enum packing plain;    /* what reading gives */
    struct reorder row_order, column_order;
};

/* The plain packing that holds `stored` exactly, in rows of this width. */
enum packing plain_packing(enum packing stored, size_t width);

/* source_read's result for a Q2_0 whose blocks cannot be joined; it can be read as Q4_0. */
enum { SOURCE_UNEVEN_SCALES = 1 };

/* Room for reading `rows` rows: the result, then working space. */
size_t source_buffer_bytes(const struct source *s, size_t rows);

/* Leaves the rows at the start of `buffer`. Threads may read at once. A scale or a float that is
 * not finite fails with TRIT_E_FORMAT, and the error names the tensor. */
int source_read(const struct source *s, size_t first, size_t rows, uint8_t *buffer,
                struct trit_error *err);
int source_read_floats(const struct source *s, size_t first, size_t rows, float *out,
                       uint8_t *buffer, struct trit_error *err);
/* Makes that check of the whole source, which may have no tensor, and keeps nothing. */
int source_check(const struct source *s, struct pool *workers, struct trit_error *err);

#endif
