/* Memory that is handed out in pieces and freed all at once. */
#ifndef TRIT_TEXT_ARENA_H
#define TRIT_TEXT_ARENA_H

#include "base/common.h"

/* Starts zeroed. */
struct arena {
    struct arena_block *blocks;
    char *next;
    size_t left;  /* bytes at `next` */
    size_t total; /* bytes of all blocks */
};

/* Zeroed, and aligned for any type; NULL if memory ran out. The caller limits the size. */
void *arena_alloc(struct arena *arena, size_t size);
void arena_free(struct arena *arena);

#endif
