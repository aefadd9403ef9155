/* Recording and submitting. Each dispatch needs the one before, so a barrier stands between any
 * two; transfers share one until their ranges meet. Parameters and tables gather on the host, and a
 * prologue copies them to the device, where the shaders read them faster. */
#include <assert.h>
#include <string.h>

#include "base/clock.h"
#include "compute/vulkan/gpu.h"

/* A submission is cut after this many multiply-adds, so that no watchdog takes it for a hang. That
 * is a fraction of a second on a slow device of each kind, and several tokens of the 27B. */
static const double CARD_WORK = 0x1p39, OTHER_WORK = 0x1p37;

bool gpu_commands_init(struct gpu *g)
{
    const VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL,
                                          VK_COMMAND_POOL_CREATE_TRANSIENT_BIT, g->queue_family};
    const VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    if (!gpu_check(g, g->vk.CreateCommandPool(g->device, &pool, NULL, &g->command_pool),
                   "making a command pool"))
        return false;
    const VkCommandBufferAllocateInfo one = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL,
                                             g->command_pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    return gpu_check(g, g->vk.AllocateCommandBuffers(g->device, &one, &g->prologue), "recording") &&
           gpu_check(g, g->vk.AllocateCommandBuffers(g->device, &one, &g->commands), "recording") &&
           gpu_check(g, g->vk.CreateFence(g->device, &fence, NULL, &g->fence), "making a fence");
}

void gpu_commands_free(struct gpu *g)
{
    g->vk.DeviceWaitIdle(g->device); /* in case a wait has failed */
    g->vk.DestroyFence(g->device, g->fence, NULL);
    g->vk.DestroyCommandPool(g->device, g->command_pool, NULL);
}

static void barrier_in(struct gpu *g, VkCommandBuffer commands, bool for_host)
{
    const VkPipelineStageFlags stages =
        VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
    const VkAccessFlags writes = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
    const VkAccessFlags reads =
        VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_UNIFORM_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;
    const VkMemoryBarrier all = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, writes,
                                 reads | writes | (for_host ? VK_ACCESS_HOST_READ_BIT : 0)};
    g->vk.CmdPipelineBarrier(commands, stages, stages | (for_host ? VK_PIPELINE_STAGE_HOST_BIT : 0),
                             0, 1, &all, 0, NULL, 0, NULL);
}

/* Most barriers lie between two dispatches, and need to flush fewer caches. */
static void barrier_between_dispatches(struct gpu *g)
{
    const VkMemoryBarrier shaders = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                     VK_ACCESS_SHADER_WRITE_BIT,
                                     VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
    g->vk.CmdPipelineBarrier(g->commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                             VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, 0, 1, &shaders, 0, NULL, 0,
                             NULL);
}

static void barrier(struct gpu *g)
{
    barrier_in(g, g->commands, false);
    g->recording.dispatched = false;
    g->recording.n_touched = 0;
}

static bool begin(struct gpu *g, VkCommandBuffer commands)
{
    const VkCommandBufferBeginInfo once = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, NULL,
                                           VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT, NULL};
    return gpu_check(g, g->vk.BeginCommandBuffer(commands, &once), "recording");
}

static bool ready_to_record(struct gpu *g)
{
    g->downloaded = (struct extent){0};
    if (!g->failure.status && !g->recording.open)
        g->recording.open = begin(g, g->commands);
    return !g->failure.status;
}

static bool meet(struct extent a, struct extent b)
{
    return a.begin < b.end && b.begin < a.end;
}

bool gpu_begin_transfer(struct gpu *g, struct extent to, struct extent from)
{
    struct recording *r = &g->recording;
    if (!ready_to_record(g))
        return false;
    bool waits = r->dispatched || r->n_touched + 2 > MAX_TOUCHED;
    for (size_t i = 0; i < r->n_touched; i++)
        waits = waits || meet(r->touched[i], to) || meet(r->touched[i], from);
    if (waits)
        barrier(g);
    r->touched[r->n_touched++] = to;
    if (from.end)
        r->touched[r->n_touched++] = from;
    return true;
}

static void make_table_room(struct gpu *g, size_t bytes)
{
    if (g->recording.tabled + round_up(bytes, ALIGNMENT) + UNIFORM_BYTES > TABLE_BYTES)
        gpu_submit(g);
}

static size_t take_table_room(struct gpu *g, size_t bytes)
{
    const size_t offset = g->recording.tabled;
    g->recording.tabled += round_up(bytes, ALIGNMENT);
    return offset;
}

void *gpu_table(struct gpu *g, size_t bytes, device_address *at)
{
    assert(bytes <= TABLE_BYTES / 2);
    make_table_room(g, bytes);
    const size_t offset = take_table_room(g, bytes);
    *at = address_of(g->tables) + offset;
    return g->table_stage->mapped + offset;
}

static bool within_limits(struct gpu *g, const struct dispatch *d)
{
    for (size_t i = 0; i < 3; i++)
        if (!g->failure.status && d->groups[i] > g->properties.limits.maxComputeWorkGroupCount[i])
            error_set(&g->failure, TRIT_E_UNSUPPORTED,
                      "Vulkan: %s needs %zu workgroups, more than the device allows; use a smaller "
                      "batch or --device cpu",
                      operation_name(d->operation), d->groups[i]);
    return !g->failure.status;
}

static void record_dispatch(struct gpu *g, const struct dispatch *d, VkPipeline pipeline,
                            uint32_t params_offset)
{
    struct recording *r = &g->recording;
    if (r->n_touched)
        barrier(g);
    else if (r->dispatched)
        barrier_between_dispatches(g);
    g->vk.CmdBindPipeline(g->commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    g->vk.CmdBindDescriptorSets(g->commands, VK_PIPELINE_BIND_POINT_COMPUTE, g->pipeline_layout, 0,
                                1, &g->params_set, 1, &params_offset);
    g->vk.CmdDispatch(g->commands, (uint32_t)d->groups[0], (uint32_t)d->groups[1],
                      (uint32_t)d->groups[2]);
    r->dispatched = true;
    r->work += d->work;
    g->facts.dispatches++;
}

/* While a profile is taken each dispatch is submitted alone, and its time includes that. */
void gpu_dispatch(struct gpu *g, const struct dispatch *d, const void *params, size_t bytes)
{
    assert(bytes <= MAX_PARAMS_BYTES);
    if (!d->groups[0] || !d->groups[1] || !d->groups[2] || !within_limits(g, d))
        return;
    VkPipeline pipeline = gpu_pipeline(g, &d->kernel);
    make_table_room(g, 0); /* which gpu_table has left, if there is a table */
    if (!ready_to_record(g))
        return;
    const size_t offset = take_table_room(g, PARAMS_OFFSET + bytes);
    memset(g->table_stage->mapped + offset, 0, PARAMS_OFFSET);
    memcpy(g->table_stage->mapped + offset + PARAMS_OFFSET, params, bytes);
    record_dispatch(g, d, pipeline, (uint32_t)offset);

    struct profile *profile = g->backend.profile;
    const bool card = g->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    const double start = profile ? clock_seconds() : 0;
    if (profile || g->recording.work > (card ? CARD_WORK : OTHER_WORK))
        gpu_submit(g);
    if (profile) {
        profile->seconds[d->operation] += clock_seconds() - start;
        profile->calls[d->operation]++;
    }
}

static bool record_prologue(struct gpu *g)
{
    const VkBufferCopy tables = {0, g->tables->offset, g->recording.tabled};
    if (!begin(g, g->prologue))
        return false;
    if (tables.size) {
        g->vk.CmdCopyBuffer(g->prologue, g->table_stage->handle, g->tables->block->handle, 1,
                            &tables);
        barrier_in(g, g->prologue, false);
    }
    return gpu_check(g, g->vk.EndCommandBuffer(g->prologue), "recording");
}

static void run_recording(struct gpu *g)
{
    const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                               .commandBufferCount = 2,
                               .pCommandBuffers = (VkCommandBuffer[]){g->prologue, g->commands}};
    barrier_in(g, g->commands, true);
    g->facts.submissions++;
    if (gpu_check(g, g->vk.EndCommandBuffer(g->commands), "recording") && record_prologue(g) &&
        gpu_check(g, g->vk.QueueSubmit(g->queue, 1, &info, g->fence), "computing") &&
        gpu_check(g, g->vk.WaitForFences(g->device, 1, &g->fence, VK_TRUE, UINT64_MAX),
                  "computing") &&
        gpu_check(g, g->vk.ResetFences(g->device, 1, &g->fence), "computing"))
        gpu_check(g, g->vk.ResetCommandPool(g->device, g->command_pool, 0), "recording");
}

void gpu_submit(struct gpu *g)
{
    if (g->recording.open && !g->failure.status)
        run_recording(g);
    g->recording = (struct recording){0};
}
