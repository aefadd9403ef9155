/* Starting a chain of launches. A plain launch costs the host a few microseconds, which is as long
 * as many kernels run. So a chain whose kernels and grids recur becomes a graph, in which only the
 * parameters that have changed are set again. */
#include <stdlib.h>
#include <string.h>

#include "compute/gpu/cuda/card.h"

enum { SHORTEST_GRAPH = 4 };

static void start_plainly(struct card *c, const struct chain *chain)
{
    CUlaunchAttribute overlap = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                 .value.programmaticStreamSerializationAllowed = 1};
    for (const struct launch *l = chain->launches; l < chain->launches + chain->count; l++) {
        const struct launch_shape *s = &l->shape;
        const CUlaunchConfig config = {s->grid[0],      s->grid[1], s->grid[2], s->threads, 1, 1,
                                       s->shared_bytes, c->stream,  &overlap,   l->overlaps};
        void *params = chain->params + l->params_offset;
        CUfunction function = cuda_function(c, s);
        if (!function ||
            !card_check(c, c->cu.cuLaunchKernelEx(&config, function, &params, NULL), s->name))
            return;
    }
}

/* Adds launch i to the graph, or once that is executable, gives it its parameters again. */
static bool set_node(struct card *c, struct graph *graph, size_t i)
{
    const struct launch_shape *s = &graph->chain.launches[i].shape;
    void *params = graph->chain.params + graph->chain.launches[i].params_offset;
    const CUDA_KERNEL_NODE_PARAMS node = {.func = cuda_function(c, s),
                                          .gridDimX = s->grid[0],
                                          .gridDimY = s->grid[1],
                                          .gridDimZ = s->grid[2],
                                          .blockDimX = s->threads,
                                          .blockDimY = 1,
                                          .blockDimZ = 1,
                                          .sharedMemBytes = s->shared_bytes,
                                          .kernelParams = &params};
    if (!node.func)
        return false;
    const CUresult result =
        graph->executable
            ? c->cu.cuGraphExecKernelNodeSetParams(graph->executable, graph->nodes[i], &node)
            : c->cu.cuGraphAddKernelNode(&graph->nodes[i], graph->handle, NULL, 0, &node);
    return card_check(c, result, s->name);
}

static bool follow_previous(struct card *c, const struct graph *graph, size_t i)
{
    const CUgraphEdgeData early = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                   .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    const CUgraphEdgeData *edge = graph->chain.launches[i].overlaps ? &early : NULL;
    return card_check(c,
                      c->cu.cuGraphAddDependencies(graph->handle, &graph->nodes[i - 1],
                                                   &graph->nodes[i], edge, 1),
                      "making a graph");
}

/* The driver keeps a graph that is running until it has ended. */
static void forget(struct card *c, struct graph *graph)
{
    if (graph->executable && !c->hung)
        c->cu.cuGraphExecDestroy(graph->executable);
    if (graph->handle && !c->hung)
        c->cu.cuGraphDestroy(graph->handle);
    free(graph->chain.launches);
    free(graph->chain.params);
    free(graph->nodes);
    *graph = (struct graph){0};
}

/* Want of memory is no failure, since the chain can still start plainly. */
static bool build(struct card *c, struct graph *graph, const struct chain *chain)
{
    graph->chain = (struct chain){malloc(chain->count * sizeof *chain->launches), chain->count,
                                  malloc(chain->params_bytes), chain->params_bytes};
    graph->nodes = calloc(chain->count, sizeof(CUgraphNode));
    if (!graph->chain.launches || !graph->chain.params || !graph->nodes)
        return false;
    memcpy(graph->chain.launches, chain->launches, chain->count * sizeof *chain->launches);
    memcpy(graph->chain.params, chain->params, chain->params_bytes);

    bool ok = card_check(c, c->cu.cuGraphCreate(&graph->handle, 0), "making a graph");
    for (size_t i = 0; ok && i < chain->count; i++)
        ok = set_node(c, graph, i) && (!i || follow_previous(c, graph, i));
    if (!ok)
        return false;
    CUgraphExec executable = NULL;
    const CUresult result = c->cu.cuGraphInstantiate(&executable, graph->handle, 0);
    if (result != CUDA_ERROR_OUT_OF_MEMORY && card_check(c, result, "making a graph"))
        graph->executable = executable;
    return graph->executable;
}

static bool same_launch(const struct launch *a, const struct launch *b)
{
    return a->shape.name == b->shape.name &&
           !memcmp(a->shape.grid, b->shape.grid, sizeof a->shape.grid) &&
           a->shape.threads == b->shape.threads && a->shape.shared_bytes == b->shape.shared_bytes &&
           a->overlaps == b->overlaps;
}

/* Returns false if the chain is not the graph's after all. */
static bool update(struct card *c, struct graph *graph, const struct chain *chain)
{
    if (graph->chain.count != chain->count)
        return false;
    for (size_t i = 0; i < chain->count; i++) {
        const struct launch *l = &chain->launches[i];
        if (!same_launch(l, &graph->chain.launches[i]))
            return false;
        uint8_t *held = graph->chain.params + l->params_offset;
        if (!memcmp(held, chain->params + l->params_offset, l->params_bytes))
            continue;
        memcpy(held, chain->params + l->params_offset, l->params_bytes);
        if (!set_node(c, graph, i))
            return false;
    }
    return true;
}

static uint64_t hash_of(const struct chain *chain)
{
    uint64_t hash = 1;
    for (const struct launch *l = chain->launches; l < chain->launches + chain->count; l++) {
        const uint64_t x = l->shape.grid[0], y = l->shape.grid[1], z = l->shape.grid[2];
        hash = (hash ^ (uintptr_t)l->shape.name) * UINT64_C(0x9e3779b97f4a7c15);
        hash = (hash ^ hash >> 29) + (x << 33 | y << 17 | z << 1 | l->overlaps);
    }
    return hash;
}

/* The entry with this hash, or else the one that has been unused for longest. */
static struct graph *find_entry(struct card *c, uint64_t hash)
{
    struct graph *oldest = c->graphs;
    for (struct graph *graph = c->graphs; graph < c->graphs + MAX_GRAPHS; graph++) {
        if (graph->hash == hash)
            return graph;
        if (graph->last_used < oldest->last_used)
            oldest = graph;
    }
    return oldest;
}

/* Returns NULL if the chain has no graph yet. */
static CUgraphExec graph_for(struct card *c, const struct chain *chain)
{
    const uint64_t hash = hash_of(chain);
    struct graph *graph = find_entry(c, hash);
    if (graph->hash != hash || !(graph->executable ? update : build)(c, graph, chain))
        forget(c, graph);
    graph->hash = hash;
    graph->last_used = ++c->chains_started;
    return graph->executable;
}

void cuda_start_chain(struct card *c, const struct chain *chain)
{
    CUgraphExec graph =
        c->can_replay && chain->count >= SHORTEST_GRAPH ? graph_for(c, chain) : NULL;
    if (graph && card_check(c, c->cu.cuGraphLaunch(graph, c->stream), "computing"))
        c->gpu.facts.replayed += chain->count;
    else if (!c->gpu.failure.status)
        start_plainly(c, chain);
}

void cuda_graphs_free(struct card *c)
{
    for (size_t i = 0; i < MAX_GRAPHS; i++)
        forget(c, &c->graphs[i]);
}
