/* Graphs, which must be straight chains of kernels. A graph keeps the arguments of its nodes, an
 * executable graph has its own copies, and a launch takes those that it finds at the time. */
#include <cstring>

#include "driver.h"

struct CUgraphNode_st {
    emulator::launch work;
    CUgraphNode before, after;
    size_t place; /* in the chain, once the graph is instantiated */
};

struct CUgraph_st {
    std::vector<std::unique_ptr<CUgraphNode_st>> nodes;
};

struct CUgraphExec_st {
    CUgraph graph;
    std::vector<emulator::launch> chain;
};

using namespace emulator;

static handles<CUgraph_st> graphs;
static handles<CUgraphExec_st> executables;
static std::map<CUgraphNode, CUgraph> owners; /* of every node that exists */

static bool is_node_of(CUgraphNode node, CUgraph graph)
{
    const auto owner = owners.find(node);
    return owner != owners.end() && owner->second == graph;
}

static CUresult describe_node(launch &work, const CUDA_KERNEL_NODE_PARAMS &p)
{
    return describe_launch(work, p.func, {p.gridDimX, p.gridDimY, p.gridDimZ},
                           {p.blockDimX, p.blockDimY, p.blockDimZ}, p.sharedMemBytes,
                           p.kernelParams, p.extra);
}

static CUresult add_edge(CUgraph graph, CUgraphNode from, CUgraphNode to,
                         const CUgraphEdgeData &data)
{
    const CUgraphEdgeData plain = {};
    const CUgraphEdgeData programmatic = {
        CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, 0, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC, {}};
    const bool early = !memcmp(&data, &programmatic, sizeof data);
    if (!is_node_of(from, graph) || !is_node_of(to, graph) || from->after || to->before)
        return refuse(CUDA_ERROR_INVALID_VALUE, "an edge does not extend a chain of this graph");
    if (!early && memcmp(&data, &plain, sizeof data) != 0)
        return refuse(CUDA_ERROR_INVALID_VALUE, "an edge is neither plain nor programmatic");
    if (early && card().number < 90)
        return refuse(CUDA_ERROR_NOT_SUPPORTED, "a programmatic edge needs sm_90");
    from->after = to;
    to->before = from;
    to->work.may_start_early = early;
    return CUDA_SUCCESS;
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags)
{
    ENTER_CONTEXT();
    if (flags)
        return refuse(CUDA_ERROR_INVALID_VALUE, "cuGraphCreate takes no flags");
    *graph = graphs.create();
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    ENTER_CONTEXT();
    if (graphs.has(graph))
        for (const auto &node : graph->nodes)
            owners.erase(node.get());
    for (const auto &executable : executables.held)
        if (executable.second->graph == graph)
            executable.second->graph = nullptr;
    return graphs.destroy(graph);
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                              size_t n_dependencies, const CUDA_KERNEL_NODE_PARAMS *params)
{
    ENTER_CONTEXT();
    if (!graphs.has(graph))
        return refuse(CUDA_ERROR_INVALID_VALUE, "the graph does not exist");
    auto added = std::make_unique<CUgraphNode_st>();
    CUresult result = describe_node(added->work, *params);
    if (result)
        return result;
    *node = added.get();
    owners[*node] = graph;
    graph->nodes.push_back(std::move(added));
    for (size_t i = 0; i < n_dependencies && !result; i++)
        result = add_edge(graph, dependencies[i], *node, {});
    return result;
}

CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                                const CUgraphEdgeData *data, size_t n_edges)
{
    ENTER_CONTEXT();
    CUresult result = CUDA_SUCCESS;
    for (size_t i = 0; i < n_edges && !result; i++)
        result = add_edge(graph, from[i], to[i], data ? data[i] : CUgraphEdgeData{});
    return result;
}

CUresult cuGraphInstantiate(CUgraphExec *executable, CUgraph graph, unsigned long long flags)
{
    ENTER_CONTEXT();
    if (!graphs.has(graph) || flags)
        return refuse(CUDA_ERROR_INVALID_VALUE, "the graph does not exist, or has flags");
    if (has_fault("out_of_memory"))
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUgraphNode node = nullptr;
    for (const auto &candidate : graph->nodes)
        if (!candidate->before)
            node = candidate.get();
    std::vector<launch> chain;
    for (; node; node = node->after) {
        node->place = chain.size();
        chain.push_back(node->work);
    }
    if (chain.size() != graph->nodes.size())
        return refuse(CUDA_ERROR_INVALID_VALUE, "the graph is not one chain");
    *executable = executables.create();
    **executable = {graph, std::move(chain)};
    counts.graphs_built++;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
    ENTER_CONTEXT();
    return executables.destroy(executable);
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *params)
{
    ENTER_CONTEXT();
    if (!executables.has(executable) || !is_node_of(node, executable->graph) ||
        node->place >= executable->chain.size())
        return refuse(CUDA_ERROR_INVALID_VALUE, "the node is not in the graph, or that is gone");
    launch work;
    if (const CUresult result = describe_node(work, *params))
        return result;
    work.may_start_early = executable->chain[node->place].may_start_early;
    executable->chain[node->place] = std::move(work);
    counts.nodes_patched++;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream)
{
    ENTER_CONTEXT();
    if (!executables.has(executable))
        return refuse(CUDA_ERROR_INVALID_VALUE, "the executable graph does not exist");
    for (const launch &work : executable->chain)
        if (const CUresult result = enqueue(stream, work))
            return result;
    counts.graph_launches++;
    return CUDA_SUCCESS;
}
