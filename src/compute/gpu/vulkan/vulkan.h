/* The parts of the Vulkan driver, and what they share. */
#ifndef TRIT_COMPUTE_VULKAN_VULKAN_H
#define TRIT_COMPUTE_VULKAN_VULKAN_H

#include "compute/gpu/driver.h"
#include "compute/gpu/vulkan/api.h"

enum {
    PARAMS_OFFSET = 16, /* in a shader's uniform buffer, after a zero */
    UNIFORM_BYTES = PARAMS_OFFSET + 2 * MAX_PARAMS_BYTES, /* as TAKES declares it */
    PARTS = 3, /* of a submission; the device runs each while the next is recorded */
};

struct block_handles {
    VkDeviceMemory memory;
    VkBuffer buffer;
    uint32_t heap;
    VkDeviceSize bytes; /* of the allocation */
};

/* The optional forms of shaders. All give the plain ones' bits. */
enum variant {
    VARIANT_DOT_PRODUCTS, /* of packed bytes, in both products */
    VARIANT_SUBGROUPS,    /* shuffles in place of barriers, where an input is prepared */
    VARIANT_MATRICES,     /* cooperative ones, in the tiled product of low-bit weights */
    VARIANT_COUNT,
};

/* What a device offers, and how to open it with that. It points into itself, and must not move. */
struct features {
    unsigned variants;
    bool fast_dot_products;
    uint32_t subgroup;
    struct matrix_shape {
        uint32_t m, n, k;
    } shape;

    const char *extensions[1 + VARIANT_COUNT];
    uint32_t n_extensions;
    VkPhysicalDeviceVulkan12Features core; /* It leads a chain of those below that are enabled. */
    VkPhysicalDeviceShaderIntegerDotProductFeaturesKHR dot;
    VkPhysicalDeviceSubgroupSizeControlFeaturesEXT sizes;
#ifdef TRIT_HAS_COOPERATIVE_MATRICES
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices;
#endif
};

/* How far a submission has come. It starts zeroed. */
struct progress {
    VkCommandBuffer commands; /* being recorded, or NULL */
    size_t parts_sent;
    double start; /* the time at which the first part was sent */
};

struct vulkan {
    struct gpu gpu;

    struct api vk;
    VkPhysicalDevice physical;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    VkDeviceSize allocated[VK_MAX_MEMORY_HEAPS];
    struct features features;
    bool has_budget;
    VkDevice device;
    VkQueue queue;
    uint32_t queue_family;

    VkCommandPool command_pool;
    VkCommandBuffer parts[PARTS][2]; /* a prologue, and the commands */
    VkFence fence;
    bool hung; /* nothing is destroyed, since the device may still use it and would be waited for */
    struct progress progress;

    VkDescriptorSetLayout set_layout;
    VkDescriptorPool descriptor_pool;
    VkDescriptorSet params_set;
    VkPipelineLayout pipeline_layout;
    struct pipeline *pipelines;
};

static inline struct vulkan *vulkan_of(struct gpu *g)
{
    return (struct vulkan *)g;
}

static inline struct block_handles *handles_of(const struct gpu_block *block)
{
    return block->handles;
}

/* Whether all is well, given this result too. */
static inline bool vulkan_check(struct vulkan *v, VkResult result, const char *doing)
{
    return !v->gpu.failure.status && !api_check(result, doing, &v->gpu.failure);
}

/* features.c: `list` holds the device's extensions. */
void vulkan_find_features(const struct api *vk, VkPhysicalDevice handle,
                          const VkExtensionProperties *list, uint32_t count, struct features *f);

/* adapter.c: chooses a device and opens it. */
int vulkan_survey(struct gpu_listing *out, const struct gpu_options *options,
                  struct trit_error *err);
int vulkan_open_device(struct vulkan *v, const struct gpu_options *options, struct trit_error *err);
/* What the driver's budget leaves of a heap, or without a budget what this device has not taken. */
uint64_t vulkan_heap_room(const struct vulkan *v, uint32_t heap);

/* pace.c: the work that a submission may hold, at first and after one of `work` took `seconds`. */
extern const double VULKAN_FIRST_WORK;
double vulkan_next_work(double most_work, double work, double seconds);

/* blocks.c */
bool vulkan_block_new(struct gpu *g, struct gpu_block *block);
void vulkan_block_free(struct gpu *g, struct gpu_block *block);

/* pipelines.c. A pipeline is compiled when it is first asked for, and is null after a failure. */
VkPipeline vulkan_pipeline(struct vulkan *v, const struct kernel *kernel);
void vulkan_pipelines_free(struct vulkan *v);

/* commands.c */
void vulkan_commands_init(struct vulkan *v);
void vulkan_commands_free(struct vulkan *v);
void vulkan_copy(struct gpu *g, const struct transfer *t);
void vulkan_launch(struct gpu *g, const struct dispatch *d, const void *params, size_t bytes);
void vulkan_submit(struct gpu *g);

#endif
