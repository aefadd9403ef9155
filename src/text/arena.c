#include "text/arena.h"

#include <stdalign.h>
#include <stdlib.h>

/* Under the address sanitizer each piece is a block of its own, so that overruns show. */
#ifdef __SANITIZE_ADDRESS__
enum { BLOCK_SIZE = 0 };
#else
enum { BLOCK_SIZE = 64 << 10 };
#endif

struct arena_block {
    struct arena_block *next;
    alignas(max_align_t) char data[];
};

static char *add_block(struct arena *arena, size_t size)
{
    struct arena_block *block = calloc(1, sizeof *block + size);
    if (!block)
        return NULL;
    block->next = arena->blocks;
    arena->blocks = block;
    arena->total += sizeof *block + size;
    return block->data;
}

void *arena_alloc(struct arena *arena, size_t size)
{
    size = max_size(size, 1);
    if (size > BLOCK_SIZE / 8)
        return add_block(arena, size);
    size = round_up(size, alignof(max_align_t));
    if (size > arena->left) {
        char *block = add_block(arena, BLOCK_SIZE);
        if (!block)
            return NULL;
        arena->next = block;
        arena->left = BLOCK_SIZE;
    }
    arena->next += size;
    arena->left -= size;
    return arena->next - size;
}

struct arena arena_mark(struct arena *arena)
{
    struct arena mark = *arena;
    arena->left = 0; /* Later pieces come from new blocks, so the rest of this one stays zeroed. */
    return mark;
}

void arena_release(struct arena *arena, struct arena mark)
{
    while (arena->blocks != mark.blocks) {
        struct arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
    *arena = mark;
}

void arena_free(struct arena *arena)
{
    arena_release(arena, (struct arena){0});
}
