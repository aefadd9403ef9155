/* Timing a product of random matrices, which take turns so that none stays in a cache. */
#ifndef TRIT_TOOLS_DOCTOR_PRODUCT_H
#define TRIT_TOOLS_DOCTOR_PRODUCT_H

#include "compute/backend.h"

enum { MOST_MATRICES = 16 };

struct timed_product {
    enum packing packing;
    size_t width, height, matrices;
    const size_t *batches; /* There is a time for each of these numbers of rows, which rise. */
    size_t n_batches;
};

/* A time includes the quantising of the input. */
int time_product(struct backend *b, const struct timed_product *p, double budget, double *seconds,
                 struct trit_error *err);

#endif
