/* Device memory: large blocks from the driver, cut into buffers by first fit. A driver allows only
 * a few thousand allocations, and a long context alone has that many pages. */
#include <stdlib.h>

#include "compute/vulkan/gpu.h"

enum {
    LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
    VISIBLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
    CACHED = VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
};

/* Drivers list the plainest types first. */
static bool allocate_with(struct gpu *g, struct block *block, const VkMemoryRequirements *needs,
                          VkMemoryPropertyFlags flags)
{
    const VkMemoryAllocateFlagsInfo addressed = {.sType =
                                                     VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                                 .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    uint32_t full_heaps = 0;
    for (uint32_t i = 0; i < g->memory.memoryTypeCount; i++) {
        const VkMemoryType *type = &g->memory.memoryTypes[i];
        if (!(needs->memoryTypeBits >> i & 1) || (type->propertyFlags & flags) != flags ||
            full_heaps >> type->heapIndex & 1 ||
            needs->size > g->memory.memoryHeaps[type->heapIndex].size)
            continue;
        const VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &addressed,
                                           needs->size, i};
        VkDeviceMemory memory = VK_NULL_HANDLE;
        if (g->vk.AllocateMemory(g->device, &info, NULL, &memory) == VK_SUCCESS) {
            block->memory = memory;
            return true;
        }
        full_heaps |= 1U << type->heapIndex;
    }
    return false;
}

/* A card does not spill into the host's memory, which would be slow and unannounced. */
static bool allocate_for(struct gpu *g, struct block *block, enum memory_use use)
{
    VkMemoryRequirements needs;
    g->vk.GetBufferMemoryRequirements(g->device, block->handle, &needs);
    if (use == MEMORY_DEVICE)
        return allocate_with(g, block, &needs, LOCAL) ||
               (g->properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU &&
                allocate_with(g, block, &needs, 0));
    return (use == MEMORY_DOWNLOAD && allocate_with(g, block, &needs, VISIBLE | CACHED)) ||
           allocate_with(g, block, &needs, VISIBLE);
}

static bool back_block(struct gpu *g, struct block *block, enum memory_use use)
{
    const VkBufferCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = block->bytes,
        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                 VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                 VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
    VkBuffer handle = VK_NULL_HANDLE;
    if (g->vk.CreateBuffer(g->device, &info, NULL, &handle))
        return false;
    block->handle = handle;
    if (!allocate_for(g, block, use) || g->vk.BindBufferMemory(g->device, handle, block->memory, 0))
        return false;
    block->address = g->vk.GetBufferDeviceAddress(
        g->device,
        &(VkBufferDeviceAddressInfo){VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, NULL, handle});
    return use == MEMORY_DEVICE ||
           !g->vk.MapMemory(g->device, block->memory, 0, VK_WHOLE_SIZE, 0, (void **)&block->mapped);
}

struct block *gpu_block_new(struct gpu *g, size_t bytes, enum memory_use use)
{
    struct block *block = calloc(1, sizeof *block);
    if (!block)
        return NULL;
    block->bytes = block->free_bytes = bytes;
    block->ranges = malloc(sizeof *block->ranges);
    if (block->ranges)
        *block->ranges = (struct buffer){.block = block, .bytes = bytes};
    if (block->ranges && back_block(g, block, use))
        return block;
    gpu_block_free(g, block);
    return NULL;
}

void gpu_block_free(struct gpu *g, struct block *block)
{
    if (!block)
        return;
    for (struct buffer *range = block->ranges, *next; range; range = next) {
        next = range->after;
        free(range);
    }
    g->vk.DestroyBuffer(g->device, block->handle, NULL);
    g->vk.FreeMemory(g->device, block->memory, NULL);
    free(block);
}

static struct buffer *find_room(const struct gpu *g, size_t bytes)
{
    for (const struct block *block = g->blocks; block; block = block->next)
        for (struct buffer *r = block->ranges; r && block->free_bytes >= bytes; r = r->after)
            if (!r->used && r->bytes >= bytes)
                return r;
    return NULL;
}

/* New blocks go last, so that the gaps in the old ones fill first. */
static struct buffer *add_block(struct gpu *g, size_t bytes)
{
    struct block *block = gpu_block_new(g, bytes, MEMORY_DEVICE), **end = &g->blocks;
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
    if (bytes > UINT32_MAX - ALIGNMENT) /* shaders count a buffer's bytes in 32 bits */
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
    for (struct block **link = &g->blocks, *block; (block = *link);)
        if (block->free_bytes == block->bytes) {
            *link = block->next;
            g->facts.taken -= block->bytes;
            gpu_block_free(g, block);
        } else {
            link = &block->next;
        }
}
