/* Stands in for Vulkan's loader, and passes every call on to it. But the device is lost for as long
 * as the file exists that TRIT_TEST_LOSS names. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <vulkan/vulkan.h>

static _Atomic PFN_vkQueueSubmit real_submit;

static VKAPI_ATTR VkResult VKAPI_CALL submit(VkQueue queue, uint32_t count,
                                             const VkSubmitInfo *info, VkFence fence)
{
    const char *sign = getenv("TRIT_TEST_LOSS");
    if (sign && !access(sign, F_OK))
        return VK_ERROR_DEVICE_LOST;
    return real_submit(queue, count, info, fence);
}

__attribute__((visibility("default"))) VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL
vkGetInstanceProcAddr(VkInstance instance, const char *pName)
{
    void *find = dlsym(dlopen(REAL_LOADER, RTLD_NOW), "vkGetInstanceProcAddr");
    const PFN_vkVoidFunction found = ((PFN_vkGetInstanceProcAddr)find)(instance, pName);
    if (strcmp(pName, "vkQueueSubmit") != 0)
        return found;
    real_submit = (PFN_vkQueueSubmit)found;
    return (PFN_vkVoidFunction)submit;
}
