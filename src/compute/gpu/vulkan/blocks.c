/* Blocks of memory: one allocation each, and a Vulkan buffer that covers it. */
#include <stdlib.h>

#include "compute/gpu/vulkan/vulkan.h"

enum {
    LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
    VISIBLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
    CACHED = VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
};

/* Drivers list the plainest types first. A full heap need not refuse: RADV moves blocks to the
 * host's memory instead, which is slow and unannounced. So the heap's room is checked here. */
static bool allocate_with(struct vulkan *v, struct gpu_block *block,
                          const VkMemoryRequirements *needs, VkMemoryPropertyFlags flags)
{
    const VkMemoryAllocateFlagsInfo addressed = {.sType =
                                                     VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                                 .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    uint32_t full_heaps = 0;
    for (uint32_t i = 0; i < v->memory.memoryTypeCount; i++) {
        const VkMemoryType *type = &v->memory.memoryTypes[i];
        if (!(needs->memoryTypeBits >> i & 1) || (type->propertyFlags & flags) != flags ||
            full_heaps >> type->heapIndex & 1 || needs->size > vulkan_heap_room(v, type->heapIndex))
            continue;
        const VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &addressed,
                                           needs->size, i};
        VkDeviceMemory memory = VK_NULL_HANDLE;
        if (v->vk.AllocateMemory(v->device, &info, NULL, &memory) == VK_SUCCESS) {
            handles_of(block)->memory = memory;
            handles_of(block)->heap = type->heapIndex;
            handles_of(block)->bytes = needs->size;
            v->allocated[type->heapIndex] += needs->size;
            return true;
        }
        full_heaps |= 1U << type->heapIndex;
    }
    return false;
}

/* A card does not spill into the host's memory, which would be slow and unannounced. */
static bool allocate_for(struct vulkan *v, struct gpu_block *block)
{
    VkMemoryRequirements needs;
    v->vk.GetBufferMemoryRequirements(v->device, handles_of(block)->buffer, &needs);
    if (block->use == MEMORY_DEVICE)
        return allocate_with(v, block, &needs, LOCAL) ||
               (v->properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU &&
                allocate_with(v, block, &needs, 0));
    return (block->use == MEMORY_DOWNLOAD && allocate_with(v, block, &needs, VISIBLE | CACHED)) ||
           allocate_with(v, block, &needs, VISIBLE);
}

static bool back_block(struct vulkan *v, struct gpu_block *block)
{
    const VkBufferCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = block->bytes,
        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                 VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                 VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
    VkBuffer handle = VK_NULL_HANDLE;
    if (v->vk.CreateBuffer(v->device, &info, NULL, &handle))
        return false;
    handles_of(block)->buffer = handle;
    if (!allocate_for(v, block) ||
        v->vk.BindBufferMemory(v->device, handle, handles_of(block)->memory, 0))
        return false;
    block->address = v->vk.GetBufferDeviceAddress(
        v->device,
        &(VkBufferDeviceAddressInfo){VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, NULL, handle});
    return block->use == MEMORY_DEVICE ||
           !v->vk.MapMemory(v->device, handles_of(block)->memory, 0, VK_WHOLE_SIZE, 0,
                            (void **)&block->mapped);
}

bool vulkan_block_new(struct gpu *g, struct gpu_block *block)
{
    block->handles = calloc(1, sizeof(struct block_handles));
    return block->handles && back_block(vulkan_of(g), block);
}

void vulkan_block_free(struct gpu *g, struct gpu_block *block)
{
    struct vulkan *v = vulkan_of(g);
    if (block->handles && !v->hung) {
        if (g->failure.status) /* a failed wait may have left the device using the block */
            v->vk.DeviceWaitIdle(v->device);
        v->vk.DestroyBuffer(v->device, handles_of(block)->buffer, NULL);
        v->vk.FreeMemory(v->device, handles_of(block)->memory, NULL);
        v->allocated[handles_of(block)->heap] -= handles_of(block)->bytes;
    }
    free(block->handles);
}
