/* Putting tensors on a model's back ends. */
#ifndef TRIT_MODEL_WEIGHTS_H
#define TRIT_MODEL_WEIGHTS_H

#include "model/model.h"

/* Reads floats, applies the fixup, and transposes them if the source is wider than 1. The caller
 * frees *out, even after a failure. */
int read_vector(float **out, const struct source *s, enum fixup fixup, struct trit_error *err);
int upload_floats(struct backend *b, struct buffer **out, const float *values, size_t count,
                  struct trit_error *err);
/* Reads a vector and uploads it. */
int load_vector(struct backend *b, struct buffer **out, const struct source *s, enum fixup fixup,
                struct trit_error *err);
/* Returns the stage's copy of a weight's rotation, or NULL if it has none. */
const struct rotation *stage_rotation(const struct stage *s, const struct model_plan *plan,
                                      const struct weight_plan *w);
/* Loads a matrix with its bias, which the caller frees. The rotation is left as it is. */
int load_matrix(struct model *m, struct backend *b, struct linear *out, const struct weight_plan *w,
                struct trit_error *err);

/* Loads those of `count` weights that have a tensor on the main stage, with any of the model's
 * rotations. The caller frees them, even after a failure. */
int load_planned(struct model *m, struct weight *out, const struct weight_plan *plans, size_t count,
                 struct trit_error *err);
/* Frees all but the matrices, which last as long as the back end. */
void free_weights(struct backend *b, struct weight *weights, size_t count);

#endif
