/* The table of drivers; opening and closing the back end; its buffers. */
#include "compute/gpu/gpu.h"

#include <stdlib.h>

#ifdef TRIT_HAS_CUDA
#define CUDA_DRIVER (&cuda_driver)
#else
#define CUDA_DRIVER NULL
#endif
#ifdef TRIT_HAS_VULKAN
#define VULKAN_DRIVER (&vulkan_driver)
#else
#define VULKAN_DRIVER NULL
#endif

static const struct {
    const char *word, *name, *tools;
    const struct gpu_driver *driver; /* or NULL in a build that lacked the tools */
} APIS[GPU_API_COUNT] = {
    [GPU_CUDA] = {"cuda", "CUDA", "nvcc 13 or later", CUDA_DRIVER},
    [GPU_VULKAN] = {"vulkan", "Vulkan", "glslc and Vulkan's headers", VULKAN_DRIVER},
};

bool gpu_parse_name(const char *name, struct gpu_options *options)
{
    const size_t length = strcspn(name, ":");
    const char *rest = name + length;
    const size_t digits = *rest ? strspn(rest + 1, "0123456789") : 0;
    if (*rest && (!digits || digits > 9 || rest[1 + digits]))
        return false;
    for (enum gpu_api api = 0; api < GPU_API_COUNT; api++)
        if (length == strlen(APIS[api].name) && !strncasecmp(name, APIS[api].name, length)) {
            options->api = api;
            options->choice = digits ? GPU_NUMBERED : GPU_BEST;
            options->number = digits ? strtoul(rest + 1, NULL, 10) : 0;
            return true;
        }
    return false;
}

const char *gpu_api_name(enum gpu_api api)
{
    return APIS[api].word;
}

static int not_built(enum gpu_api api, struct trit_error *err)
{
    return fail(err, TRIT_E_NOT_FOUND,
                "%s: this build has no back end for it; install %s, and build again",
                APIS[api].name, APIS[api].tools);
}

int gpu_survey(struct gpu_listing *out, const struct gpu_options *options, struct trit_error *err)
{
    const struct gpu_driver *driver = APIS[options->api].driver;
    *out = (struct gpu_listing){0};
    return driver ? driver->survey(out, options, err) : not_built(options->api, err);
}

static int finish(struct backend *b, struct trit_error *err)
{
    struct gpu *g = gpu_of(b);
    gpu_submit(g);
    b->lost = g->failure.status != TRIT_OK;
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

/* An empty block goes back to the driver at once, since an idle model never calls finish and
 * another may be waiting for the memory. */
static void buffer_free(struct backend *b, struct buffer *buffer)
{
    const struct gpu_block *block = buffer ? buffer->block : NULL;
    gpu_release(buffer);
    if (block && block->free_bytes == block->bytes)
        finish(b, NULL);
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
    gpu_submit(g); /* the driver may have started some of what is recorded */
    gpu_block_free(g, g->uploads);
    gpu_block_free(g, g->downloads);
    gpu_block_free(g, g->table_stage);
    for (struct gpu_block *block = g->blocks, *next; block; block = next) {
        next = block->next;
        gpu_block_free(g, block);
    }
    g->driver->close(g);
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
    return 0;
}

int backend_open_gpu(struct backend **out, const struct gpu_options *options,
                     struct trit_error *err)
{
    const struct gpu_driver *driver = APIS[options->api].driver;
    if (!driver)
        return not_built(options->api, err);
    struct gpu *g = calloc(1, driver->state_bytes);
    if (!g)
        return fail_nomem(err);
    g->driver = driver;
    g->backend = (struct backend){
        .workers = options->workers,
        .free = gpu_free,
        .reserve = reserve,
        .finish = finish,
        .buffer_new = buffer_new,
        .buffer_free = buffer_free,
        .weights_new = buffer_new,
        .write = gpu_write,
        .read = gpu_read,
        .read_rows = gpu_read_rows,
        .copy = gpu_copy,
        .matrix_new = gpu_matrix_new,
        .unrotate = gpu_unrotate,
        .project = gpu_project,
        .normalize = gpu_normalize,
        .mix_rows = gpu_mix_rows,
        .select = gpu_select,
        .attend = gpu_attend,
        .delta_net = gpu_delta_net,
    };
    int rc = driver->open(g, options, err);
    if (!rc)
        rc = finish(&g->backend, err);
    if (!rc)
        rc = equip(g, err);
    /* Timing a software rasteriser tells nothing. It keeps every variant, so that tests reach them.
     */
    if (!rc && g->variants && !g->facts.software)
        rc = gpu_tune(g, (struct tuning_size){.rows = 4096, .tokens = 256, .repeats = 32}, err);
    if (rc) {
        gpu_free(&g->backend);
        return rc;
    }
    g->backend.memory = g->facts.memory;
    *out = &g->backend;
    return 0;
}

const struct gpu_facts *gpu_facts(const struct backend *b)
{
    return &((const struct gpu *)b)->facts;
}

int gpu_check_shape(const struct backend *b, size_t rotation_block, size_t gdn_dim,
                    struct trit_error *err)
{
    const size_t delta_dim = ((const struct gpu *)b)->tiles.delta_dim;
    if (rotation_block > MAX_ROTATION_BLOCK)
        return fail(err, TRIT_E_UNSUPPORTED,
                    "the model rotates blocks of %zu, and the GPU kernels at most %d",
                    rotation_block, MAX_ROTATION_BLOCK);
    if (gdn_dim > delta_dim)
        return fail(err, TRIT_E_UNSUPPORTED,
                    "the model's recurrent heads have size %zu, and the GPU kernels' at most %zu",
                    gdn_dim, delta_dim);
    return 0;
}
