/* Large blocks of memory, straight from the system. */
#ifndef TRIT_BASE_MEMORY_H
#define TRIT_BASE_MEMORY_H

#include <stddef.h>

/* Zeroed and aligned to a cache line; NULL on failure. Large blocks take physical memory only as
 * they are touched, on huge pages where the system has them, and give it back when freed. */
void *block_alloc(size_t size);
/* NULL is ignored. */
void block_free(void *block);

/* Blocks that are all freed together, cut from runs long enough for huge pages. Starts zeroed. */
struct heap {
    struct heap_run *last;
};

/* As block_alloc. */
void *heap_alloc(struct heap *heap, size_t size);
void heap_free(struct heap *heap);

#endif
