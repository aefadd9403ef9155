/* The command buffer. A barrier stands before each dispatch, and before each transfer that waits.
 * Parameters go with the tables, which a prologue copies to the device.
 *
 * A submission is sent in parts, so that the device does not idle while a whole pass is recorded.
 */
#include <string.h>

#include "base/os/os.h"
#include "compute/gpu/vulkan/vulkan.h"

/* The dispatches after which each part but the last is sent. Running a dispatch takes several times
 * as long as recording one, so each part lasts until the next, longer one is ready. */
static const size_t PART_ENDS[PARTS - 1] = {20, 120};

void vulkan_commands_init(struct vulkan *v)
{
    const VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL,
                                          VK_COMMAND_POOL_CREATE_TRANSIENT_BIT, v->queue_family};
    const VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    if (!vulkan_check(v, v->vk.CreateCommandPool(v->device, &pool, NULL, &v->command_pool),
                      "making a command pool"))
        return;
    const VkCommandBufferAllocateInfo two = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL,
                                             v->command_pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 2};
    for (size_t i = 0; i < PARTS; i++)
        if (!vulkan_check(v, v->vk.AllocateCommandBuffers(v->device, &two, v->parts[i]),
                          "recording"))
            return;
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
    v->vk.CmdPipelineBarrier(v->progress.commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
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
    struct progress *p = &v->progress;
    if (p->commands)
        return true;
    p->commands = v->parts[p->parts_sent][1];
    return begin(v, p->commands);
}

/* It copies the tables that no earlier part has. */
static bool record_prologue(struct vulkan *v, VkCommandBuffer prologue)
{
    const size_t sent = take_unsent_tables(&v->gpu);
    const VkBufferCopy tables = {sent, v->gpu.tables->offset + sent,
                                 v->gpu.recording.tabled - sent};
    if (!begin(v, prologue))
        return false;
    if (tables.size) {
        if (sent) /* the uniform buffers of the last dispatches reach into these tables */
            barrier_in(v, prologue, false);
        v->vk.CmdCopyBuffer(prologue, handles_of(v->gpu.table_stage)->buffer,
                            handles_of(v->gpu.tables->block)->buffer, 1, &tables);
        barrier_in(v, prologue, false);
    }
    return vulkan_check(v, v->vk.EndCommandBuffer(prologue), "recording");
}

static bool send_part(struct vulkan *v, VkFence fence)
{
    struct progress *p = &v->progress;
    const VkCommandBuffer *part = v->parts[p->parts_sent];
    const VkSubmitInfo info = {
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 2, .pCommandBuffers = part};
    if (!vulkan_check(v, v->vk.EndCommandBuffer(p->commands), "recording") ||
        !record_prologue(v, part[0]))
        return false;
    if (!p->parts_sent++)
        p->start = clock_seconds();
    p->commands = NULL;
    return vulkan_check(v, v->vk.QueueSubmit(v->queue, 1, &info, fence), "computing");
}

void vulkan_copy(struct gpu *g, const struct transfer *t)
{
    struct vulkan *v = vulkan_of(g);
    VkBuffer to = handles_of(t->to.block)->buffer;
    if (!ready_to_record(v))
        return;
    if (t->waits)
        barrier_in(v, v->progress.commands, false);
    if (t->from.block)
        v->vk.CmdCopyBuffer(v->progress.commands, handles_of(t->from.block)->buffer, to, 1,
                            &(VkBufferCopy){t->from.offset, t->to.offset, t->bytes});
    else
        v->vk.CmdFillBuffer(v->progress.commands, to, t->to.offset, t->bytes, 0);
}

/* The product for few has a variant for one token. A software rasteriser gains nothing by it, and
 * would have twice as much to compile. */
static struct kernel variant_for(const struct gpu *g, struct kernel kernel, const void *params)
{
    if (kernel.name == KERNEL_PRODUCT_FEW) {
        const struct product_params *product = params;
        kernel.constants[2] = product->n_tokens == 1 && !g->facts.software ? 1 : FEW_AT_ONCE;
    }
    return kernel;
}

static void record_dispatch(struct vulkan *v, const struct dispatch *d)
{
    const uint32_t x = (uint32_t)d->groups[0], y = (uint32_t)d->groups[1],
                   z = (uint32_t)d->groups[2];
    if (d->first_y)
        v->vk.CmdDispatchBase(v->progress.commands, 0, (uint32_t)d->first_y, 0, x, y, z);
    else
        v->vk.CmdDispatch(v->progress.commands, x, y, z);
}

void vulkan_launch(struct gpu *g, const struct dispatch *d, const void *params, size_t bytes)
{
    struct vulkan *v = vulkan_of(g);
    struct progress *p = &v->progress;
    const struct kernel kernel = variant_for(g, d->kernel, params);
    VkPipeline pipeline = vulkan_pipeline(v, &kernel);
    if (!pipeline || !ready_to_record(v))
        return;
    const uint32_t offset = (uint32_t)take_table_room(g, PARAMS_OFFSET + bytes);
    memset(g->table_stage->mapped + offset, 0, PARAMS_OFFSET);
    memcpy(g->table_stage->mapped + offset + PARAMS_OFFSET, params, bytes);

    if (g->recording.dispatched)
        barrier_between_dispatches(v);
    else if (g->recording.n_touched)
        barrier_in(v, p->commands, false);
    v->vk.CmdBindPipeline(p->commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    v->vk.CmdBindDescriptorSets(p->commands, VK_PIPELINE_BIND_POINT_COMPUTE, v->pipeline_layout, 0,
                                1, &v->params_set, 1, &offset);
    record_dispatch(v, d);
    if (p->parts_sent < PARTS - 1 && g->recording.dispatches + 1 == PART_ENDS[p->parts_sent])
        send_part(v, VK_NULL_HANDLE);
}

/* Not every driver has a watchdog. A software rasteriser may take any time to compile a shader. */
static bool wait_for_fence(struct vulkan *v)
{
    const uint64_t limit = v->gpu.facts.software ? UINT64_MAX : HUNG_SECONDS * UINT64_C(1000000000);
    const VkResult result = v->vk.WaitForFences(v->device, 1, &v->fence, VK_TRUE, limit);
    v->hung = result == VK_TIMEOUT;
    if (v->hung)
        error_set(&v->gpu.failure, TRIT_E_IO,
                  "Vulkan: computing: the device was lost (it has not answered for %d s); restart "
                  "the program, or use --device cpu",
                  HUNG_SECONDS);
    return vulkan_check(v, result, "computing");
}

void vulkan_submit(struct gpu *g)
{
    struct vulkan *v = vulkan_of(g);
    if (!ready_to_record(v))
        return;
    barrier_in(v, v->progress.commands, true);
    if (!send_part(v, v->fence) || !wait_for_fence(v))
        return;
    g->most_work =
        vulkan_next_work(g->most_work, g->recording.work, clock_seconds() - v->progress.start);
    v->progress = (struct progress){0};
    if (vulkan_check(v, v->vk.ResetFences(v->device, 1, &v->fence), "computing"))
        vulkan_check(v, v->vk.ResetCommandPool(v->device, v->command_pool, 0), "recording");
}
