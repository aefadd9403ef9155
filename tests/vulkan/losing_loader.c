/* Stands in for Vulkan's loader, and passes every call on to it, but as the environment says:
 *
 *   TRIT_TEST_LOSS    the device is lost for as long as this file exists
 *   TRIT_TEST_CARD    the device poses as a card, so that "auto" considers it
 *   TRIT_TEST_FAULT   "crash" when the device is opened; "hang" in every wait; or "idle", which
 *                     runs no kernel */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <vulkan/vulkan.h>

static _Atomic PFN_vkQueueSubmit real_submit;
static _Atomic PFN_vkGetPhysicalDeviceProperties real_properties;

static bool has_fault(const char *name)
{
    const char *fault = getenv("TRIT_TEST_FAULT");
    return fault && !strcmp(fault, name);
}

static VKAPI_ATTR VkResult VKAPI_CALL submit(VkQueue queue, uint32_t count,
                                             const VkSubmitInfo *info, VkFence fence)
{
    const char *sign = getenv("TRIT_TEST_LOSS");
    if (sign && !access(sign, F_OK))
        return VK_ERROR_DEVICE_LOST;
    return real_submit(queue, count, info, fence);
}

static VKAPI_ATTR void VKAPI_CALL pose_as_card(VkPhysicalDevice device,
                                               VkPhysicalDeviceProperties *properties)
{
    real_properties(device, properties);
    properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
}

/* A wait with a limit reaches it at once. Any other would never end, so it ends the test. */
static VKAPI_ATTR VkResult VKAPI_CALL time_out(VkDevice device, uint32_t count,
                                               const VkFence *fences, VkBool32 all, uint64_t limit)
{
    (void)device, (void)count, (void)fences, (void)all;
    if (limit == UINT64_MAX)
        abort();
    return VK_TIMEOUT;
}

static VKAPI_ATTR void VKAPI_CALL skip_dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y,
                                                uint32_t z)
{
    (void)commands, (void)x, (void)y, (void)z;
}

static PFN_vkVoidFunction faulty(const char *name)
{
    if (has_fault("crash") && !strcmp(name, "vkCreateDevice"))
        return abort;
    if (has_fault("hang") &&
        (!strcmp(name, "vkDeviceWaitIdle") || !strcmp(name, "vkDestroyDevice")))
        return abort;
    if (has_fault("hang") && !strcmp(name, "vkWaitForFences"))
        return (PFN_vkVoidFunction)time_out;
    if (has_fault("idle") && !strcmp(name, "vkCmdDispatch"))
        return (PFN_vkVoidFunction)skip_dispatch;
    return NULL;
}

__attribute__((visibility("default"))) VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL
vkGetInstanceProcAddr(VkInstance instance, const char *pName)
{
    void *find = dlsym(dlopen(REAL_LOADER, RTLD_NOW), "vkGetInstanceProcAddr");
    const PFN_vkVoidFunction found = ((PFN_vkGetInstanceProcAddr)find)(instance, pName);
    if (!strcmp(pName, "vkQueueSubmit")) {
        real_submit = (PFN_vkQueueSubmit)found;
        return (PFN_vkVoidFunction)submit;
    }
    if (getenv("TRIT_TEST_CARD") && !strcmp(pName, "vkGetPhysicalDeviceProperties")) {
        real_properties = (PFN_vkGetPhysicalDeviceProperties)found;
        return (PFN_vkVoidFunction)pose_as_card;
    }
    return faulty(pName) ? faulty(pName) : found;
}
