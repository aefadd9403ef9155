/* What the tests of the back end's operations share. They use the CPU's, whose buffers are plain
 * memory, so guarded blocks can stand in for them. */
#ifndef TRIT_TESTS_COMPUTE_SEAM_H
#define TRIT_TESTS_COMPUTE_SEAM_H

#include "harness.h"

/* On the instruction set under test. */
static inline struct backend *open_backend(size_t threads, struct workload workload)
{
    struct backend *b = NULL;
    struct pool *workers = NULL;
    if (pool_new(&workers, threads, NULL) || backend_open_cpu(&b, workers, tested.name, NULL) ||
        b->reserve(b, &workload, NULL))
        abort();
    return b;
}

static inline void close_backend(struct backend *b)
{
    struct pool *workers = b->workers;
    b->free(b);
    pool_free(workers);
}

static inline struct buffer *as_buffer(void *memory)
{
    return memory;
}

static inline struct rows as_rows(float *x, size_t width)
{
    return (struct rows){as_buffer(x), 0, width, width};
}

#endif
