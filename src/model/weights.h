/* Putting tensors, and room for activations, on a model's back end. */
#ifndef TRIT_MODEL_WEIGHTS_H
#define TRIT_MODEL_WEIGHTS_H

#include "model/model.h"

/* Fixed up, and transposed if it is wider than 1. The caller frees *out, even after a failure. */
int read_vector(float **out, const struct source *s, enum fixup fixup, struct trit_error *err);
int upload_floats(struct backend *b, struct buffer **out, const float *values, size_t count,
                  struct trit_error *err);
/* The two together. */
int load_vector(struct backend *b, struct buffer **out, const struct source *s, enum fixup fixup,
                struct trit_error *err);
/* With its bias, which the caller frees. The rotation is left as it is. */
int load_matrix(struct model *m, struct linear *out, const struct weight_plan *w,
                struct trit_error *err);

/* Loads those of `count` weights that have a tensor. The caller frees them, even after a failure.
 */
int load_planned(struct model *m, struct weight *out, const struct weight_plan *plans, size_t count,
                 struct trit_error *err);
/* All but the matrices, which last as long as the back end. */
void free_weights(struct backend *b, struct weight *weights, size_t count);

/* Takes the next `n_rows` rows, of a buffer that may be NULL while its size is being found. A
 * stride of an odd number of cache lines keeps the rows of a batch out of each other's cache sets.
 */
struct rows take_rows(struct buffer *buffer, size_t *used, size_t width, size_t n_rows);

#endif
