/* The CUDA driver's entry in the table: opening, closing, blocks, and the tiles of its kernels. */
#include <limits.h>
#include <stdlib.h>

#include "compute/gpu/cuda/card.h"

/* A card can interrupt a kernel, so no watchdog bounds a submission. This bounds the wait for one.
 */
static const double MOST_WORK = 0x1p44;

static const struct tiles TILES = {
    .fragments = true,
    .few_tokens = FEW_TOKENS_MOST,
    .float_tokens = FLOAT_TOKENS,
    .lone_tokens = LONE_TOKENS,
    .float_rows = FLOAT_ROWS,
    .tiled_tokens = TILED_TOKENS,
    .tiled_rows = (size_t)TILED_ROWS,
    .tiled_gated_rows = (size_t)TILED_ROWS / 2,
    .tiled_uniform = true,
    .delta_dim = DELTA_DIM,
    .delta_tokens = UINT16_MAX,
    .delta_columns = DELTA_COLUMNS,
};

static int cuda_open(struct gpu *g, const struct gpu_options *options, struct trit_error *err)
{
    struct card *c = card_of(g);
    g->backend.device = c->name;
    g->backend.kernels = "cuda";
    g->tiles = TILES;
    g->most_work = MOST_WORK;
    g->most_groups[0] = INT_MAX;
    g->most_groups[1] = g->most_groups[2] = UINT16_MAX;
    int rc = cuda_api_open(&c->cu, err);
    if (!rc && !cuda_launches_init(c))
        rc = fail_nomem(err);
    if (!rc)
        rc = cuda_open_device(c, options, err);
    if (rc)
        return rc;
    if (card_enter(c)) {
        if (cuda_modules_load(c))
            card_check(c, c->cu.cuStreamCreate(&c->stream, CU_STREAM_NON_BLOCKING),
                       "making a stream");
        card_leave(c);
    }
    return 0;
}

static void cuda_close(struct gpu *g)
{
    struct card *c = card_of(g);
    const bool entered = c->context && card_enter(c);
    cuda_graphs_free(c);
    if (entered) {
        if (c->stream)
            c->cu.cuStreamDestroy(c->stream);
        cuda_modules_free(c);
        card_leave(c);
    }
    if (c->context && !c->hung)
        c->cu.cuDevicePrimaryCtxRelease(c->device);
    free(c->chain.launches);
    free(c->chain.params);
}

static bool cuda_block_new(struct gpu *g, struct gpu_block *block)
{
    struct card *c = card_of(g);
    CUdeviceptr address = 0;
    void *mapped = NULL;
    if (!card_enter(c))
        return false;
    CUresult result = block->use == MEMORY_DEVICE
                          ? c->cu.cuMemAlloc(&address, block->bytes)
                          : c->cu.cuMemHostAlloc(&mapped, block->bytes, CU_MEMHOSTALLOC_DEVICEMAP);
    if (!result && mapped) {
        block->mapped = mapped;
        result = c->cu.cuMemHostGetDevicePointer(&address, mapped, 0);
    }
    card_leave(c);
    block->address = result ? 0 : address;
    if (result != CUDA_ERROR_OUT_OF_MEMORY)
        card_check(c, result, "allocating");
    return !result;
}

static void cuda_block_free(struct gpu *g, struct gpu_block *block)
{
    struct card *c = card_of(g);
    if (!card_enter(c))
        return;
    if (block->mapped)
        c->cu.cuMemFreeHost(block->mapped);
    else if (block->address)
        c->cu.cuMemFree(block->address);
    card_leave(c);
}

const struct gpu_driver cuda_driver = {
    .state_bytes = sizeof(struct card),
    .survey = cuda_survey,
    .open = cuda_open,
    .close = cuda_close,
    .block_new = cuda_block_new,
    .block_free = cuda_block_free,
    .copy = cuda_copy,
    .launch = cuda_launch,
    .submit = cuda_submit,
};
