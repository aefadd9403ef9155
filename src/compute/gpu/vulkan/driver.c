/* The Vulkan driver's entry in the table: opening, closing, and the tiles of its shaders. */
#include <assert.h>

#include "compute/gpu/vulkan/vulkan.h"

static_assert((int)UNIFORM_BYTES <= LAUNCH_TABLE_BYTES, "a shader sees no byte past the tables");

/* A submission is cut after this many multiply-adds. That is a fraction of a second on a slow
 * device of each kind, and several tokens of the 27B. */
static const double CARD_WORK = 0x1p39, OTHER_WORK = 0x1p37;

static const struct tiles TILES = {
    .few_tokens = FEW_AT_ONCE,
    .float_tokens = FEW_AT_ONCE,
    .tiled_tokens = TILED_SIDE,
    .tiled_rows = TILED_SIDE,
    .tiled_gated_rows = TILED_SIDE,
    .delta_dim = WORKGROUP,
    .delta_tokens = 256, /* lavapipe ends a thread's loops after 65,535 rounds in all */
};

static void describe(struct vulkan *v)
{
    struct gpu *g = &v->gpu;
    const bool card = v->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    g->tiles = TILES;
    g->most_work = card ? CARD_WORK : OTHER_WORK;
    for (size_t i = 0; i < 3; i++)
        g->most_groups[i] = v->properties.limits.maxComputeWorkGroupCount[i];
    g->backend.device = v->properties.deviceName;
    g->backend.kernels = v->dot_product ? "vulkan-dot" : "vulkan";
    if (g->facts.software)
        g->backend.notice = "this Vulkan device is a software rasteriser, which is far slower than "
                            "--device cpu";
    else if (!v->dot_product)
        g->backend.notice = "this GPU's driver has no integer dot products, so slower kernels are "
                            "in use";
}

static int vulkan_open(struct gpu *g, const struct gpu_options *options, struct trit_error *err)
{
    struct vulkan *v = vulkan_of(g);
    int rc = api_open(&v->vk, err);
    if (!rc)
        rc = vulkan_open_device(v, options, err);
    if (rc)
        return rc;
    describe(v);
    return vulkan_commands_init(v) ? 0 : fail(err, g->failure.status, "%s", g->failure.message);
}

static void vulkan_close(struct gpu *g)
{
    struct vulkan *v = vulkan_of(g);
    if (v->device) {
        vulkan_commands_free(v);
        vulkan_pipelines_free(v);
        v->vk.DestroyDevice(v->device, NULL);
    }
    api_close(&v->vk);
}

const struct gpu_driver vulkan_driver = {
    .state_bytes = sizeof(struct vulkan),
    .survey = vulkan_survey,
    .open = vulkan_open,
    .close = vulkan_close,
    .block_new = vulkan_block_new,
    .block_free = vulkan_block_free,
    .copy = vulkan_copy,
    .launch = vulkan_launch,
    .submit = vulkan_submit,
};
