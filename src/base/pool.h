/* A persistent pool of threads that share out the items of one job at a time. */
#ifndef TRIT_BASE_POOL_H
#define TRIT_BASE_POOL_H

#include "base/error.h"

enum { POOL_MAX_THREADS = 1024 };

struct pool;

/* `thread` is below the pool's size, and no two items run with the same one at once. */
typedef void pool_fn(void *job, size_t item, size_t thread);

/* The caller of pool_run is one of the `threads`. An idle pool sleeps. */
int pool_new(struct pool **out, size_t threads, struct trit_error *err);
void pool_free(struct pool *pool);

/* Here and in pool_run, a NULL pool stands for the calling thread alone. */
size_t pool_size(const struct pool *pool);

/* Calls `fn` once for each item below `count` (under 2^32), and returns when all are done. Each
 * thread works upwards through its own run of items, so it may prefetch for the next, and then
 * takes from the far end of the others' runs. A thread that is not scheduled delays only the item
 * that it holds. */
void pool_run(struct pool *pool, size_t count, pool_fn *fn, void *job);

#endif
