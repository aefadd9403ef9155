/* Device memory: large blocks from the driver, cut into buffers by first fit. A driver allows only
 * a few thousand allocations, and a long context alone has that many pages. */
#include <stdlib.h>

#include "compute/gpu/gpu.h"

struct gpu_block *gpu_block_new(struct gpu *g, size_t bytes, enum memory_use use)
{
    struct gpu_block *block = calloc(1, sizeof *block);
    if (!block)
        return NULL;
    block->use = use;
    block->bytes = block->free_bytes = bytes;
    block->ranges = malloc(sizeof *block->ranges);
    if (block->ranges)
        *block->ranges = (struct buffer){.block = block, .bytes = bytes};
    if (block->ranges && g->driver->block_new(g, block))
        return block;
    gpu_block_free(g, block);
    return NULL;
}

void gpu_block_free(struct gpu *g, struct gpu_block *block)
{
    if (!block)
        return;
    for (struct buffer *range = block->ranges, *next; range; range = next) {
        next = range->after;
        free(range);
    }
    g->driver->block_free(g, block);
    free(block);
}

static struct buffer *find_room(const struct gpu *g, size_t bytes)
{
    for (const struct gpu_block *block = g->blocks; block; block = block->next)
        for (struct buffer *r = block->ranges; r && block->free_bytes >= bytes; r = r->after)
            if (!r->used && r->bytes >= bytes)
                return r;
    return NULL;
}

/* New blocks go last, so that the gaps in the old ones fill first. */
static struct buffer *add_block(struct gpu *g, size_t bytes)
{
    struct gpu_block *block = gpu_block_new(g, bytes, MEMORY_DEVICE), **end = &g->blocks;
    if (!block)
        return NULL;
    while (*end)
        end = &(*end)->next;
    *end = block;
    g->facts.taken += bytes;
    return block->ranges;
}

struct buffer *gpu_allocate(struct gpu *g, size_t bytes)
{
    if (bytes > UINT32_MAX - ALIGNMENT) /* kernels count a buffer's bytes in 32 bits */
        return NULL;
    bytes = round_up(max_size(bytes, 1), ALIGNMENT);
    struct buffer *room = find_room(g, bytes);
    /* A block is a whole number of the buffer that opens it, since more of its size tend to come.
     */
    if (!room)
        room = add_block(g, max_size(BLOCK_BYTES / bytes, 1) * bytes);
    if (!room)
        return NULL;
    if (room->bytes > bytes) {
        struct buffer *rest = malloc(sizeof *rest);
        if (!rest)
            return NULL;
        *rest = (struct buffer){room->block, room->offset + bytes, room->bytes - bytes, false,
                                room,        room->after};
        if (rest->after)
            rest->after->before = rest;
        room->after = rest;
        room->bytes = bytes;
    }
    room->used = true;
    room->block->free_bytes -= bytes;
    return room;
}

static void join_if_free(struct buffer *first)
{
    struct buffer *second = first ? first->after : NULL;
    if (!second || first->used || second->used)
        return;
    first->bytes += second->bytes;
    first->after = second->after;
    if (first->after)
        first->after->before = first;
    free(second);
}

void gpu_release(struct buffer *buffer)
{
    if (!buffer)
        return;
    buffer->used = false;
    buffer->block->free_bytes += buffer->bytes;
    join_if_free(buffer);
    join_if_free(buffer->before);
}

void gpu_trim(struct gpu *g)
{
    for (struct gpu_block **link = &g->blocks, *block; (block = *link);)
        if (block->free_bytes == block->bytes) {
            *link = block->next;
            g->facts.taken -= block->bytes;
            gpu_block_free(g, block);
        } else {
            link = &block->next;
        }
}
