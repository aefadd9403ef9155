#include "compute/gpu/vulkan/api.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/os.h"

#if defined(_WIN32)
static const char *const LOADERS[] = {"vulkan-1.dll"};
#elif defined(__APPLE__)
/* macOS searches neither Homebrew's folders nor the SDK's. MoltenVK also works without a loader. */
static const char *const LOADERS[] = {
    "libvulkan.1.dylib", "/opt/homebrew/lib/libvulkan.1.dylib", "/usr/local/lib/libvulkan.1.dylib",
    "libMoltenVK.dylib", "/opt/homebrew/lib/libMoltenVK.dylib", "/usr/local/lib/libMoltenVK.dylib"};
#else
static const char *const LOADERS[] = {"libvulkan.so.1", "libvulkan.so"};
#endif

#ifdef __APPLE__
#define MAC_ADVICE ", with `brew install molten-vk`"
#else
#define MAC_ADVICE ""
#endif

int api_check(VkResult result, const char *doing, struct trit_error *err)
{
    switch (result) {
    case VK_SUCCESS:
        return 0;
    case VK_ERROR_OUT_OF_HOST_MEMORY:
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
        return fail(err, TRIT_E_NOMEM, "Vulkan: %s: out of memory", doing);
    case VK_ERROR_DEVICE_LOST:
        return fail(err, TRIT_E_IO,
                    "Vulkan: %s: the device was lost; load the model again, or use --device cpu",
                    doing);
    case VK_ERROR_INCOMPATIBLE_DRIVER:
        return fail(err, TRIT_E_NOT_FOUND,
                    "Vulkan: no driver was found; install your GPU's" MAC_ADVICE);
    default:
        return fail(err, TRIT_E_IO, "Vulkan: %s: the driver failed with VkResult %d", doing,
                    result);
    }
}

bool extension_listed(const VkExtensionProperties *list, uint32_t count, const char *name)
{
    for (uint32_t i = 0; i < count; i++)
        if (!strcmp(list[i].extensionName, name))
            return true;
    return false;
}

/* MoltenVK is listed only for programs that ask for portability drivers. */
static bool offers_portability(PFN_vkGetInstanceProcAddr find)
{
    PFN_vkEnumerateInstanceExtensionProperties enumerate =
        (PFN_vkEnumerateInstanceExtensionProperties)find(NULL,
                                                         "vkEnumerateInstanceExtensionProperties");
    uint32_t count = 0;
    if (!enumerate || enumerate(NULL, &count, NULL) < 0)
        return false;
    VkExtensionProperties *list = calloc(count + 1, sizeof *list);
    bool offered = list && enumerate(NULL, &count, list) >= 0 &&
                   extension_listed(list, count, VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME);
    free(list);
    return offered;
}

static int create_instance(struct api *api, PFN_vkGetInstanceProcAddr find, struct trit_error *err)
{
    const bool portability = offers_portability(find);
    const VkInstanceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .flags = portability ? VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR : 0,
        .pApplicationInfo = &(VkApplicationInfo){.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                                 .pApplicationName = "trit",
                                                 .apiVersion = VK_API_VERSION_1_2},
        .enabledExtensionCount = portability,
        .ppEnabledExtensionNames = &(const char *){VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME},
    };
    PFN_vkCreateInstance create = (PFN_vkCreateInstance)find(NULL, "vkCreateInstance");
    VkInstance instance = NULL;
    int rc = api_check(create ? create(&info, NULL, &instance) : VK_ERROR_INCOMPATIBLE_DRIVER,
                       "starting", err);
    if (!rc)
        api->instance = instance;
    return rc;
}

static int open_instance(struct api *api, struct trit_error *err)
{
    for (size_t i = 0; !api->library && i < COUNT_OF(LOADERS); i++)
        api->library = os_library_open(LOADERS[i]);
    void *entry = api->library ? os_library_find(api->library, "vkGetInstanceProcAddr") : NULL;
    if (!entry)
        return fail(
            err, TRIT_E_NOT_FOUND,
            "Vulkan: cannot open its loader, %s; install it and your GPU's driver" MAC_ADVICE,
            LOADERS[0]);
    PFN_vkGetInstanceProcAddr find = (PFN_vkGetInstanceProcAddr)entry;
    int rc = create_instance(api, find, err);
    if (rc)
        return rc;
    api->find = find;
    bool complete = true;
#define FIND(name) complete &= (api->name = (PFN_vk##name)find(api->instance, "vk" #name)) != NULL;
    VULKAN_FUNCTIONS(FIND)
#undef FIND
    return complete ? 0
                    : fail(err, TRIT_E_UNSUPPORTED,
                           "Vulkan: the loader is older than version 1.2; update it");
}

/* The loader unloads the drivers with its last instance, and NVIDIA's cannot be loaded again more
 * than a few dozen times in a process. So one instance is made that is never used or destroyed. */
static void keep_drivers_loaded(void)
{
    static struct api kept;
    open_instance(&kept, NULL);
}

int api_open(struct api *api, struct trit_error *err)
{
    static atomic_flag kept = ATOMIC_FLAG_INIT;
    const int rc = open_instance(api, err);
    if (!rc && !atomic_flag_test_and_set(&kept))
        keep_drivers_loaded();
    return rc;
}

void api_close(struct api *api)
{
    if (api->instance && api->DestroyInstance)
        api->DestroyInstance(api->instance, NULL);
    os_library_close(api->library);
    *api = (struct api){0};
}
