/* Large blocks of memory, straight from the system. */
#ifndef TRIT_BASE_MEMORY_H
#define TRIT_BASE_MEMORY_H

#include <stddef.h>

/* Zeroed and aligned to a cache line; NULL on failure. Large blocks take physical memory only as
 * they are touched, on huge pages where the system has them, and give it back when freed. */
void *block_alloc(size_t size);
/* NULL is ignored. */
void block_free(void *block);

#endif
