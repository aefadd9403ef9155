/* Checks that take too long for every load: all of a model's weights, and the kernels on them. */
#ifndef TRIT_ENGINE_CHECK_H
#define TRIT_ENGINE_CHECK_H

#include "model/checkpoint.h"

/* Reads every weight, and fails on one that is not finite. `progress` counts bytes. */
int check_weights(const struct checkpoint *c, const struct trit_progress *progress,
                  struct trit_error *err);

struct kernel_check {
    bool packings[PACK_COUNT]; /* those that were tried */
    size_t matrices;
    double error; /* the largest difference, over the root mean square of the results */
};

/* Multiplies by the first rows of one matrix of each packing and width, rotation included, for one
 * token and for batches, and fails if `b` and the scalar kernels differ by more than rounding. */
int check_kernels(struct kernel_check *out, struct backend *b, const struct checkpoint *c,
                  struct trit_error *err);

#endif
