/* The parts of the Vulkan back end, and what they share.
 *
 * Operations and transfers are recorded into one command buffer, which is submitted when the host
 * needs a result or room. A submission is always waited for, so outside gpu_submit the device is
 * idle. The first failure is kept, and after it nothing is recorded.
 */
#ifndef TRIT_COMPUTE_VULKAN_GPU_H
#define TRIT_COMPUTE_VULKAN_GPU_H

#include "base/memory.h"
#include "base/pool.h"
#include "compute/vulkan/api.h"
#include "compute/vulkan/sizes.h"

enum {
    PARAMS_OFFSET = 16, /* in a shader's uniform buffer, after a zero */
    MAX_PARAMS_BYTES = 1024,
    UNIFORM_BYTES = PARAMS_OFFSET + 2 * MAX_PARAMS_BYTES, /* as TAKES declares it */
    ALIGNMENT = 256, /* of buffers and parameters; no device asks for more */
    MAX_TOUCHED = 64,
};

/* One allocation of the driver's, and a Vulkan buffer that covers it. */
struct block {
    VkDeviceMemory memory;
    VkBuffer handle;
    device_address address;
    uint8_t *mapped; /* of the host's blocks */
    size_t bytes, free_bytes;
    struct buffer *ranges; /* used and free, in order */
    struct block *next;
};

struct buffer {
    struct block *block;
    size_t offset, bytes;
    bool used;
    struct buffer *before, *after;
};

struct matrix {
    struct buffer *slabs;
    uint32_t kind, per_tile;
};

struct extent {
    device_address begin, end;
};

/* What has been recorded and not yet submitted. */
struct recording {
    bool open;
    bool dispatched;                    /* since the last barrier */
    struct extent touched[MAX_TOUCHED]; /* by transfers since then */
    size_t n_touched;
    size_t uploaded, tabled; /* bytes of the two staging blocks */
    double work;             /* in multiply-adds */
};

struct gpu {
    struct backend backend;
    struct vulkan_facts facts;
    struct trit_error failure;
    struct pool *threads;
    struct heap matrices;

    struct api vk;
    VkPhysicalDevice physical;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    bool dot_product;
    VkDevice device;
    VkQueue queue;
    uint32_t queue_family;

    struct block *blocks;                            /* the device's */
    struct block *uploads, *downloads, *table_stage; /* the host's */
    struct buffer *tables, *bounce, *scratch[SCRATCH_COUNT];
    struct workload workload;
    size_t partial_bytes; /* of SCRATCH_PARTIALS, that a wave of attention may use */

    VkCommandPool command_pool;
    VkCommandBuffer prologue, commands;
    VkFence fence;
    struct recording recording;
    struct extent results;    /* of the last product */
    struct extent downloaded; /* what `downloads` holds, until anything more is recorded */

    VkDescriptorSetLayout set_layout;
    VkDescriptorPool descriptor_pool;
    VkDescriptorSet params_set;
    VkPipelineLayout pipeline_layout;
    struct pipeline *pipelines;
};

static inline struct gpu *gpu_of(struct backend *b)
{
    return (struct gpu *)b;
}

/* Whether all is well, given this result too. */
static inline bool gpu_check(struct gpu *g, VkResult result, const char *doing)
{
    return !g->failure.status && !api_check(result, doing, &g->failure);
}

static inline device_address address_of(const struct buffer *buffer)
{
    return buffer ? buffer->block->address + buffer->offset : 0;
}

static inline struct view view_of(struct rows r)
{
    return (struct view){r.buffer ? address_of(r.buffer) + r.offset * sizeof(float) : 0,
                         (uint32_t)r.stride, (uint32_t)r.width};
}

/* adapter.c: chooses a device and opens it. */
int gpu_open_device(struct gpu *g, const struct vulkan_options *options, struct trit_error *err);

/* memory.c. Those that return a pointer give NULL if memory ran out. */
enum memory_use { MEMORY_DEVICE, MEMORY_UPLOAD, MEMORY_DOWNLOAD };

struct block *gpu_block_new(struct gpu *g, size_t bytes, enum memory_use use);
void gpu_block_free(struct gpu *g, struct block *block);
/* Not zeroed. A range may be given out again at once, since commands run in order. */
struct buffer *gpu_allocate(struct gpu *g, size_t bytes);
void gpu_release(struct buffer *buffer);
/* Gives empty blocks back to the driver. Nothing may be recorded. */
void gpu_trim(struct gpu *g);

/* pipelines.c */
enum shader {
    SHADER_PREPARE,
    SHADER_PRODUCT_FEW,
    SHADER_PRODUCT_FEW_DOT,
    SHADER_PRODUCT_TILED,
    SHADER_PRODUCT_TILED_DOT,
    SHADER_UNROTATE,
    SHADER_NORMALIZE,
    SHADER_MIX_ROWS,
    SHADER_ATTENTION_STORE,
    SHADER_ATTENTION_SPAN,
    SHADER_ATTENTION_MERGE,
    SHADER_DELTA_NET,
    SHADER_COUNT,
};

struct kernel {
    enum shader shader;
    uint32_t constants[3]; /* by constant_id */
};

bool gpu_pipelines_init(struct gpu *g);
void gpu_pipelines_free(struct gpu *g);
/* Compiled when it is first asked for. */
VkPipeline gpu_pipeline(struct gpu *g, const struct kernel *kernel);

/* commands.c */
struct dispatch {
    struct kernel kernel;
    size_t groups[3];
    enum operation operation;
    double work; /* roughly, in multiply-adds */
};

bool gpu_commands_init(struct gpu *g);
void gpu_commands_free(struct gpu *g);
/* Room for a table of the next dispatch, at most half of TABLE_BYTES; *at is where it sees it. */
void *gpu_table(struct gpu *g, size_t bytes, device_address *at);
void gpu_dispatch(struct gpu *g, const struct dispatch *d, const void *params, size_t bytes);
/* Orders a transfer, which the caller then records, after all that it depends on. False after a
 * failure. */
bool gpu_begin_transfer(struct gpu *g, struct extent to, struct extent from);
/* Runs what has been recorded, and waits. */
void gpu_submit(struct gpu *g);

/* transfer.c */
/* Where to put bytes for a buffer, at most UPLOAD_BYTES, before anything else is asked of `g`. */
void *gpu_upload(struct gpu *g, struct buffer *to, size_t offset, size_t bytes);
void gpu_write(struct backend *b, struct buffer *to, size_t offset, const void *from, size_t bytes);
void gpu_read(struct backend *b, void *to, const struct buffer *from, size_t offset, size_t bytes);
void gpu_copy(struct backend *b, struct buffer *to, size_t to_offset, const struct buffer *from,
              size_t from_offset, size_t bytes);

/* project.c: a product without a gate, of at most RUN_ROWS rows, whose input another kernel
 * prepares. The first says where and how, and the second then multiplies. */
struct prepared gpu_form_for(const struct gpu *g, const struct product *product);
void gpu_multiply_prepared(struct gpu *g, const struct product *product, size_t width,
                           size_t n_rows);

/* The rest of backend.h. */
int gpu_matrix_new(struct backend *b, struct matrix **out, const struct source *source,
                   struct trit_error *err);
void gpu_project(struct backend *b, const struct projection *op, size_t n_rows);
void gpu_unrotate(struct backend *b, struct rows x, size_t n_rows, const struct rotation *r);
void gpu_normalize(struct backend *b, const struct normalization *op, size_t n_rows);
void gpu_mix_rows(struct backend *b, const struct row_mixing *op, size_t n_rows);
void gpu_attend(struct backend *b, const struct attention *op, const struct batch *batch);
void gpu_delta_net(struct backend *b, const struct delta_net *op, const struct batch *batch);

#endif
