/* Memory that is handed out in pieces and freed all at once. */
#ifndef TRIT_TEXT_ARENA_H
#define TRIT_TEXT_ARENA_H

#include "base/common.h"

/* Starts zeroed. */
struct arena {
    struct arena_block *blocks;
    char *next;
    size_t left;  /* This many bytes are free at `next`. */
    size_t total; /* All blocks together have this many bytes. */
};

/* Zeroed, and aligned for any type; NULL if memory ran out. The caller limits the size. */
void *arena_alloc(struct arena *arena, size_t size);
void arena_free(struct arena *arena);

/* arena_release frees all that was allocated after the mark was taken. */
struct arena arena_mark(struct arena *arena);
void arena_release(struct arena *arena, struct arena mark);

#endif
