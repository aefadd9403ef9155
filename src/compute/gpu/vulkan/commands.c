/* The command buffer. A barrier stands before each dispatch, and before each transfer that waits.
 * Parameters go with the tables, which a prologue copies to the device. */
#include <string.h>

#include "compute/gpu/vulkan/vulkan.h"

bool vulkan_commands_init(struct vulkan *v)
{
    const VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL,
                                          VK_COMMAND_POOL_CREATE_TRANSIENT_BIT, v->queue_family};
    const VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    if (!vulkan_check(v, v->vk.CreateCommandPool(v->device, &pool, NULL, &v->command_pool),
                      "making a command pool"))
        return false;
    const VkCommandBufferAllocateInfo one = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL,
                                             v->command_pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    return vulkan_check(v, v->vk.AllocateCommandBuffers(v->device, &one, &v->prologue),
                        "recording") &&
           vulkan_check(v, v->vk.AllocateCommandBuffers(v->device, &one, &v->commands),
                        "recording") &&
           vulkan_check(v, v->vk.CreateFence(v->device, &fence, NULL, &v->fence), "making a fence");
}

void vulkan_commands_free(struct vulkan *v)
{
    v->vk.DestroyFence(v->device, v->fence, NULL);
    v->vk.DestroyCommandPool(v->device, v->command_pool, NULL);
}

static void barrier_in(struct vulkan *v, VkCommandBuffer commands, bool for_host)
{
    const VkPipelineStageFlags stages =
        VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
    const VkAccessFlags writes = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
    const VkAccessFlags reads =
        VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_UNIFORM_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;
    const VkMemoryBarrier all = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, writes,
                                 reads | writes | (for_host ? VK_ACCESS_HOST_READ_BIT : 0)};
    v->vk.CmdPipelineBarrier(commands, stages, stages | (for_host ? VK_PIPELINE_STAGE_HOST_BIT : 0),
                             0, 1, &all, 0, NULL, 0, NULL);
}

/* Most barriers lie between two dispatches, and need to flush fewer caches. */
static void barrier_between_dispatches(struct vulkan *v)
{
    const VkMemoryBarrier shaders = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                     VK_ACCESS_SHADER_WRITE_BIT,
                                     VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
    v->vk.CmdPipelineBarrier(v->commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                             VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, 0, 1, &shaders, 0, NULL, 0,
                             NULL);
}

static bool begin(struct vulkan *v, VkCommandBuffer commands)
{
    const VkCommandBufferBeginInfo once = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, NULL,
                                           VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT, NULL};
    return vulkan_check(v, v->vk.BeginCommandBuffer(commands, &once), "recording");
}

static bool ready_to_record(struct vulkan *v)
{
    return v->last != RECORDED_NOTHING || begin(v, v->commands);
}

void vulkan_copy(struct gpu *g, const struct transfer *t)
{
    struct vulkan *v = vulkan_of(g);
    VkBuffer to = handles_of(t->to.block)->buffer;
    if (!ready_to_record(v))
        return;
    if (t->waits)
        barrier_in(v, v->commands, false);
    if (t->from.block)
        v->vk.CmdCopyBuffer(v->commands, handles_of(t->from.block)->buffer, to, 1,
                            &(VkBufferCopy){t->from.offset, t->to.offset, t->bytes});
    else
        v->vk.CmdFillBuffer(v->commands, to, t->to.offset, t->bytes, 0);
    v->last = RECORDED_TRANSFER;
}

void vulkan_launch(struct gpu *g, const struct dispatch *d, const void *params, size_t bytes)
{
    struct vulkan *v = vulkan_of(g);
    VkPipeline pipeline = vulkan_pipeline(v, &d->kernel);
    if (!pipeline || !ready_to_record(v))
        return;
    const uint32_t offset = (uint32_t)take_table_room(g, PARAMS_OFFSET + bytes);
    memset(g->table_stage->mapped + offset, 0, PARAMS_OFFSET);
    memcpy(g->table_stage->mapped + offset + PARAMS_OFFSET, params, bytes);

    if (v->last == RECORDED_TRANSFER)
        barrier_in(v, v->commands, false);
    else if (v->last == RECORDED_DISPATCH)
        barrier_between_dispatches(v);
    v->vk.CmdBindPipeline(v->commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    v->vk.CmdBindDescriptorSets(v->commands, VK_PIPELINE_BIND_POINT_COMPUTE, v->pipeline_layout, 0,
                                1, &v->params_set, 1, &offset);
    v->vk.CmdDispatch(v->commands, (uint32_t)d->groups[0], (uint32_t)d->groups[1],
                      (uint32_t)d->groups[2]);
    v->last = RECORDED_DISPATCH;
}

static bool record_prologue(struct vulkan *v)
{
    const VkBufferCopy tables = {0, v->gpu.tables->offset, v->gpu.recording.tabled};
    if (!begin(v, v->prologue))
        return false;
    if (tables.size) {
        v->vk.CmdCopyBuffer(v->prologue, handles_of(v->gpu.table_stage)->buffer,
                            handles_of(v->gpu.tables->block)->buffer, 1, &tables);
        barrier_in(v, v->prologue, false);
    }
    return vulkan_check(v, v->vk.EndCommandBuffer(v->prologue), "recording");
}

void vulkan_submit(struct gpu *g)
{
    struct vulkan *v = vulkan_of(g);
    const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                               .commandBufferCount = 2,
                               .pCommandBuffers = (VkCommandBuffer[]){v->prologue, v->commands}};
    barrier_in(v, v->commands, true);
    v->last = RECORDED_NOTHING;
    if (vulkan_check(v, v->vk.EndCommandBuffer(v->commands), "recording") && record_prologue(v) &&
        vulkan_check(v, v->vk.QueueSubmit(v->queue, 1, &info, v->fence), "computing") &&
        vulkan_check(v, v->vk.WaitForFences(v->device, 1, &v->fence, VK_TRUE, UINT64_MAX),
                     "computing") &&
        vulkan_check(v, v->vk.ResetFences(v->device, 1, &v->fence), "computing"))
        vulkan_check(v, v->vk.ResetCommandPool(v->device, v->command_pool, 0), "recording");
}
