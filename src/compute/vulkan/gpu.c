/* Opening and closing the back end, and its buffers. */
#include "compute/vulkan/gpu.h"

#include <stdlib.h>

#include "base/system.h"

static int finish(struct backend *b, struct trit_error *err)
{
    struct gpu *g = gpu_of(b);
    gpu_submit(g);
    if (!g->failure.status)
        gpu_trim(g);
    else if (err)
        *err = g->failure;
    return g->failure.status;
}

static struct buffer *buffer_new(struct backend *b, size_t bytes)
{
    struct buffer *buffer = gpu_allocate(gpu_of(b), bytes);
    if (!buffer && !finish(b, NULL)) /* which gives back the blocks that were too small */
        buffer = gpu_allocate(gpu_of(b), bytes);
    if (buffer)
        gpu_copy(b, buffer, 0, NULL, 0, buffer->bytes);
    return buffer;
}

/* An idle model never calls finish, and another may be waiting for its memory. */
static void buffer_free(struct backend *b, struct buffer *buffer)
{
    struct gpu *g = gpu_of(b);
    gpu_release(buffer);
    if (buffer && !g->recording.open && !g->failure.status)
        gpu_trim(g);
}

static int out_of_memory(const struct gpu *g, struct trit_error *err)
{
    return fail(err, TRIT_E_NOMEM, "%s: out of memory; use a smaller batch or --device cpu",
                g->backend.device);
}

/* A buffer that has grown stays so even if a later one cannot. */
static int reserve(struct backend *b, const struct workload *workload, struct trit_error *err)
{
    struct gpu *g = gpu_of(b);
    const struct workload grown = workload_union(&g->workload, workload);
    for (enum scratch which = 0; which < SCRATCH_COUNT; which++) {
        const size_t bytes = scratch_bytes(&grown, which);
        if (g->scratch[which] && g->scratch[which]->bytes >= bytes)
            continue;
        struct buffer *buffer =
            which == SCRATCH_ARRIVALS ? buffer_new(b, bytes) : gpu_allocate(g, bytes);
        if (!buffer)
            return out_of_memory(g, err);
        gpu_release(g->scratch[which]);
        g->scratch[which] = buffer;
        if (which == SCRATCH_PARTIALS)
            g->partial_bytes = bytes;
    }
    g->workload = grown;
    return 0;
}

static void gpu_free(struct backend *b)
{
    struct gpu *g = gpu_of(b);
    if (g->device) {
        gpu_commands_free(g);
        gpu_pipelines_free(g);
        gpu_block_free(g, g->uploads);
        gpu_block_free(g, g->downloads);
        gpu_block_free(g, g->table_stage);
        for (struct block *block = g->blocks, *next; block; block = next) {
            next = block->next;
            gpu_block_free(g, block);
        }
        g->vk.DestroyDevice(g->device, NULL);
    }
    api_close(&g->vk);
    pool_free(g->threads);
    heap_free(&g->matrices);
    free(g);
}

static int equip(struct gpu *g, struct trit_error *err)
{
    g->uploads = gpu_block_new(g, UPLOAD_BYTES, MEMORY_UPLOAD);
    g->table_stage = gpu_block_new(g, TABLE_BYTES, MEMORY_UPLOAD);
    g->downloads = gpu_block_new(g, DOWNLOAD_BYTES, MEMORY_DOWNLOAD);
    g->tables = gpu_allocate(g, TABLE_BYTES);
    g->bounce = gpu_allocate(g, BOUNCE_BYTES);
    if (!g->uploads || !g->table_stage || !g->downloads || !g->tables || !g->bounce)
        return out_of_memory(g, err);
    if (!gpu_commands_init(g) || !gpu_pipelines_init(g))
        return finish(&g->backend, err);
    g->backend.kernels = g->dot_product ? "vulkan-dot" : "vulkan";
    if (g->facts.software)
        g->backend.notice = "this Vulkan device is a software rasteriser, which is far slower than "
                            "--device cpu";
    else if (!g->dot_product)
        g->backend.notice = "this GPU's driver has no integer dot products, so slower kernels are "
                            "in use";
    return pool_new(&g->threads, g->backend.threads, err);
}

int backend_open_vulkan(struct backend **out, const struct vulkan_options *options,
                        struct trit_error *err)
{
    struct gpu *g = calloc(1, sizeof *g);
    if (!g)
        return fail_nomem(err);
    g->backend = (struct backend){
        .device = g->properties.deviceName,
        .threads =
            options->threads ? options->threads : min_size(default_threads(), POOL_MAX_THREADS),
        .free = gpu_free,
        .reserve = reserve,
        .finish = finish,
        .buffer_new = buffer_new,
        .buffer_free = buffer_free,
        .write = gpu_write,
        .read = gpu_read,
        .copy = gpu_copy,
        .matrix_new = gpu_matrix_new,
        .unrotate = gpu_unrotate,
        .project = gpu_project,
        .normalize = gpu_normalize,
        .mix_rows = gpu_mix_rows,
        .attend = gpu_attend,
        .delta_net = gpu_delta_net,
    };
    int rc = api_open(&g->vk, err);
    if (!rc)
        rc = gpu_open_device(g, options, err);
    if (!rc)
        rc = equip(g, err);
    if (rc) {
        gpu_free(&g->backend);
        return rc;
    }
    *out = &g->backend;
    return 0;
}

const struct vulkan_facts *vulkan_facts(const struct backend *b)
{
    return &((const struct gpu *)b)->facts;
}
