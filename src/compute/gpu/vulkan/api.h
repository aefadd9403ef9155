/* Vulkan's functions, from a loader that is opened at run time: a program starts without one. */
#ifndef TRIT_COMPUTE_VULKAN_API_H
#define TRIT_COMPUTE_VULKAN_API_H

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include "base/error.h"

/* clang-format off */
#define VULKAN_FUNCTIONS(X) \
    X(DestroyInstance) X(EnumeratePhysicalDevices) X(EnumerateDeviceExtensionProperties) \
    X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceFeatures2) \
    X(GetPhysicalDeviceMemoryProperties2) X(GetPhysicalDeviceQueueFamilyProperties) \
    X(CreateDevice) X(DestroyDevice) X(GetDeviceQueue) X(QueueSubmit) X(DeviceWaitIdle) \
    X(CreateFence) X(DestroyFence) X(WaitForFences) X(ResetFences) \
    X(AllocateMemory) X(FreeMemory) X(MapMemory) X(CreateBuffer) X(DestroyBuffer) \
    X(GetBufferMemoryRequirements) X(BindBufferMemory) X(GetBufferDeviceAddress) \
    X(CreateDescriptorSetLayout) X(DestroyDescriptorSetLayout) X(CreateDescriptorPool) \
    X(DestroyDescriptorPool) X(AllocateDescriptorSets) X(UpdateDescriptorSets) \
    X(CreatePipelineLayout) X(DestroyPipelineLayout) X(CreateShaderModule) X(DestroyShaderModule) \
    X(CreateComputePipelines) X(DestroyPipeline) \
    X(CreateCommandPool) X(DestroyCommandPool) X(ResetCommandPool) X(AllocateCommandBuffers) \
    X(BeginCommandBuffer) X(EndCommandBuffer) X(CmdPipelineBarrier) X(CmdCopyBuffer) \
    X(CmdFillBuffer) X(CmdBindPipeline) X(CmdBindDescriptorSets) X(CmdDispatch) \
    X(CmdDispatchBase)
/* clang-format on */

/* Starts zeroed. */
struct api {
    void *library;
    VkInstance instance;
    PFN_vkGetInstanceProcAddr find; /* for the functions of extensions */
#define DECLARE(name) PFN_vk##name name;
    VULKAN_FUNCTIONS(DECLARE)
#undef DECLARE
};

/* TRIT_E_NOT_FOUND without a loader or a driver. The caller closes it even after a failure. */
int api_open(struct api *api, struct trit_error *err);
void api_close(struct api *api);

bool extension_listed(const VkExtensionProperties *list, uint32_t count, const char *name);

/* Returns 0 for VK_SUCCESS, and otherwise fails with "Vulkan: <doing>: <why>". */
int api_check(VkResult result, const char *doing, struct trit_error *err);

#endif
