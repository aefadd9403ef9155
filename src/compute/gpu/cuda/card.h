/* The parts of the CUDA driver, and what they share. Each uses only those listed before it.
 *
 * All work is kernels in one stream, copies included: the staging blocks are mapped into the card's
 * addresses. Launches gather in a chain, which starts as one replayed graph if its kernels and
 * grids have been seen before. */
#ifndef TRIT_COMPUTE_CUDA_CARD_H
#define TRIT_COMPUTE_CUDA_CARD_H

#include "compute/gpu/cuda/api.h"
#include "compute/gpu/cuda/launch_shape.h"

enum { MAX_LAUNCHES = 1024, MAX_MODULES = 16, MAX_FUNCTIONS = 64, MAX_GRAPHS = 64 };

struct launch {
    struct launch_shape shape;
    bool overlaps; /* it may start before the launch before it has ended */
    size_t params_offset, params_bytes;
};

struct chain {
    struct launch *launches;
    size_t count;
    uint8_t *params;
    size_t params_bytes;
};

struct function {
    const char *name;
    CUfunction handle;
    unsigned shared_bytes; /* that it has been allowed */
};

/* A chain that has been seen. It gets a graph when it comes again. */
struct graph {
    uint64_t hash, last_used;
    struct chain chain; /* as the graph holds it */
    CUgraph handle;
    CUgraphExec executable;
    CUgraphNode *nodes;
};

struct card {
    struct gpu gpu;

    struct cuda_api cu;
    char name[256];
    CUdevice device;
    CUcontext context;
    CUstream stream;
    bool can_overlap, can_replay;
    bool hung; /* nothing more is asked of the driver, since even freeing would wait for the card */
    size_t multiprocessors, shared_bytes; /* the last is the most that a block may have */

    CUmodule modules[MAX_MODULES];
    struct function functions[MAX_FUNCTIONS];

    struct graph graphs[MAX_GRAPHS];
    uint64_t chains_started;

    struct chain chain; /* recorded and not yet started */
    size_t open_ranges; /* of its last launch, if that is a copy which may take more */
    bool after_upload;  /* its last launch reads the host's memory */
};

static inline struct card *card_of(struct gpu *g)
{
    return (struct card *)g;
}

/* Whether all is well, given this result too. */
static inline bool card_check(struct card *c, CUresult result, const char *doing)
{
    return !c->gpu.failure.status && !cuda_api_check(&c->cu, result, doing, &c->gpu.failure);
}

/* A back end may be called from any thread, and leaves that thread's own context as it was. The
 * caller leaves only if it has entered. */
static inline bool card_enter(struct card *c)
{
    if (c->hung)
        return false;
    const CUresult result = c->cu.cuCtxPushCurrent(c->context);
    card_check(c, result, "entering its context");
    return result == CUDA_SUCCESS;
}

static inline void card_leave(struct card *c)
{
    c->cu.cuCtxPopCurrent(&(CUcontext){0});
}

/* attention_shape.c, once the card's limits are known. */
void cuda_state_attention_tiles(struct card *c);

/* devices.c: chooses a card, and retains its context. */
int cuda_survey(struct gpu_listing *out, const struct gpu_options *options, struct trit_error *err);
int cuda_open_device(struct card *c, const struct gpu_options *options, struct trit_error *err);

/* functions.c, inside the context. A function is NULL after a failure. */
bool cuda_modules_load(struct card *c);
void cuda_modules_free(struct card *c);
CUfunction cuda_function(struct card *c, const struct launch_shape *shape);

/* graphs.c, inside the context. */
void cuda_start_chain(struct card *c, const struct chain *chain);
void cuda_graphs_free(struct card *c);

/* launches.c */
bool cuda_launches_init(struct card *c);
void cuda_copy(struct gpu *g, const struct transfer *t);
void cuda_launch(struct gpu *g, const struct dispatch *d, const void *params, size_t bytes);
void cuda_submit(struct gpu *g);

#endif
