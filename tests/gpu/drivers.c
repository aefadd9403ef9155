#include "drivers.h"

#ifdef TRIT_HAS_CUDA
#include "compute/gpu/cuda/card.h"

static CUresult find_illegal_address(CUstream stream)
{
    (void)stream;
    return CUDA_ERROR_ILLEGAL_ADDRESS;
}

static CUresult skip_launch(const CUlaunchConfig *config, CUfunction function, void **params,
                            void **extra)
{
    (void)config, (void)function, (void)params, (void)extra;
    return CUDA_SUCCESS;
}

static CUresult skip_graph(CUgraphExec graph, CUstream stream)
{
    (void)graph, (void)stream;
    return CUDA_SUCCESS;
}
#endif

#ifdef TRIT_HAS_VULKAN
#include "compute/gpu/vulkan/vulkan.h"

static VKAPI_ATTR VkResult VKAPI_CALL find_device_lost(VkQueue queue, uint32_t count,
                                                       const VkSubmitInfo *info, VkFence fence)
{
    (void)queue, (void)count, (void)info, (void)fence;
    return VK_ERROR_DEVICE_LOST;
}

static VKAPI_ATTR void VKAPI_CALL skip_dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y,
                                                uint32_t z)
{
    (void)commands, (void)x, (void)y, (void)z;
}
#endif

void lose_device(struct backend *b)
{
    struct gpu *g = gpu_of(b);
#ifdef TRIT_HAS_CUDA
    if (g->driver == &cuda_driver)
        card_of(g)->cu.cuStreamQuery = find_illegal_address;
#endif
#ifdef TRIT_HAS_VULKAN
    if (g->driver == &vulkan_driver)
        vulkan_of(g)->vk.QueueSubmit = find_device_lost;
#endif
}

void skip_kernels(struct backend *b)
{
    struct gpu *g = gpu_of(b);
#ifdef TRIT_HAS_CUDA
    if (g->driver == &cuda_driver) {
        card_of(g)->cu.cuLaunchKernelEx = skip_launch;
        card_of(g)->cu.cuGraphLaunch = skip_graph;
    }
#endif
#ifdef TRIT_HAS_VULKAN
    if (g->driver == &vulkan_driver)
        vulkan_of(g)->vk.CmdDispatch = skip_dispatch;
#endif
}
