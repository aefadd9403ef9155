/* The Vulkan driver's entry in the table: opening, closing, and the tiles of its shaders. */
#include <assert.h>

#include "compute/gpu/vulkan/vulkan.h"

static_assert((int)UNIFORM_BYTES <= LAUNCH_TABLE_BYTES, "a shader sees no byte past the tables");

static const struct tiles TILES = {
    .few_tokens = FEW_AT_ONCE,
    .float_tokens = FEW_AT_ONCE,
    .float_rows = FEW_FLOAT_ROWS,
    .tiled_tokens = TILED_SIDE,
    .tiled_rows = TILED_SIDE,
    .tiled_gated_rows = TILED_SIDE,
    .delta_dim = WORKGROUP,
    .delta_tokens = 256, /* lavapipe ends a thread's loops after 65,535 rounds in all */
};

static const char *const VARIANT_NAMES[VARIANT_COUNT] = {
    [VARIANT_DOT_PRODUCTS] = "Dot products",
    [VARIANT_SUBGROUPS] = "Subgroups",
    [VARIANT_MATRICES] = "Cooperative matrices",
};

static void describe(struct vulkan *v)
{
    struct gpu *g = &v->gpu;
    g->tiles = TILES;
    g->most_work = VULKAN_FIRST_WORK;
    for (size_t i = 0; i < 3; i++)
        g->most_groups[i] = v->properties.limits.maxComputeWorkGroupCount[i];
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
    vulkan_commands_init(v);
    return 0;
}

static void vulkan_close(struct gpu *g)
{
    struct vulkan *v = vulkan_of(g);
    if (v->hung)
        return;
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
    .takes_pieces = true,
    .variant_names = VARIANT_NAMES,
};
