/* Choosing among the loader's devices, and opening one with the features that the kernels use. */
#include <stdio.h>
#include <stdlib.h>

#include "compute/gpu/vulkan/vulkan.h"

enum { MAX_DEVICES = 64, MAX_FAMILIES = 32, SHARED_BYTES = 32768 };

struct adapter {
    uint32_t number, count; /* of the loader's devices */
    VkPhysicalDevice handle;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    uint64_t free_bytes;
    uint32_t queue_family;
    bool budget;
    const char *lacks; /* or NULL */
};

/* The caller frees the list, which is empty after a failure. */
static VkExtensionProperties *list_extensions(const struct api *vk, VkPhysicalDevice handle,
                                              uint32_t *count)
{
    VkExtensionProperties *list = NULL;
    if (vk->EnumerateDeviceExtensionProperties(handle, NULL, count, NULL) >= 0)
        list = calloc(*count + 1, sizeof *list);
    if (!list || vk->EnumerateDeviceExtensionProperties(handle, NULL, count, list) < 0)
        *count = 0;
    return list;
}

static void check_requirements(const struct api *vk, struct adapter *a)
{
    VkPhysicalDeviceVulkan12Features core = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
    vk->GetPhysicalDeviceFeatures2(
        a->handle, &(VkPhysicalDeviceFeatures2){
                       .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, .pNext = &core});
    const VkPhysicalDeviceLimits *limits = &a->properties.limits;
    if (!core.bufferDeviceAddress)
        a->lacks = "buffer device addresses";
    else if (limits->maxComputeWorkGroupInvocations < WORKGROUP ||
             limits->maxComputeWorkGroupSize[0] < WORKGROUP)
        a->lacks = "workgroups of 256 threads";
    else if (limits->maxComputeSharedMemorySize < SHARED_BYTES)
        a->lacks = "32 KiB of shared memory";
}

/* A queue without graphics, where there is one, does not hold up the desktop. */
static void find_queue(const struct api *vk, struct adapter *a)
{
    VkQueueFamilyProperties families[MAX_FAMILIES];
    uint32_t count = MAX_FAMILIES, best = 0;
    vk->GetPhysicalDeviceQueueFamilyProperties(a->handle, &count, families);
    for (uint32_t i = 0; i < count; i++) {
        const VkQueueFlags flags = families[i].queueFlags;
        uint32_t merit = !(flags & VK_QUEUE_COMPUTE_BIT) ? 0
                         : flags & VK_QUEUE_GRAPHICS_BIT ? 1
                                                         : 2;
        if (merit > best) {
            best = merit;
            a->queue_family = i;
        }
    }
    if (!best)
        a->lacks = "a compute queue";
}

static uint64_t left_of(uint64_t all, uint64_t used)
{
    return all > used ? all - used : 0;
}

/* Fills `room` for each heap. Without a budget, that is its size. */
static VkPhysicalDeviceMemoryProperties read_heaps(const struct api *vk, VkPhysicalDevice handle,
                                                   bool has_budget, uint64_t *room)
{
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    VkPhysicalDeviceMemoryProperties2 all = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
        .pNext = has_budget ? &budget : NULL};
    vk->GetPhysicalDeviceMemoryProperties2(handle, &all);
    for (uint32_t i = 0; i < all.memoryProperties.memoryHeapCount; i++)
        room[i] = has_budget ? left_of(budget.heapBudget[i], budget.heapUsage[i])
                             : all.memoryProperties.memoryHeaps[i].size;
    return all.memoryProperties;
}

uint64_t vulkan_heap_room(const struct vulkan *v, uint32_t heap)
{
    uint64_t room[VK_MAX_MEMORY_HEAPS] = {0};
    read_heaps(&v->vk, v->physical, v->has_budget, room);
    return left_of(room[heap], v->has_budget ? 0 : v->allocated[heap]);
}

/* A card has its largest heap. Other devices share the host's memory, through any of theirs. */
static void find_memory(const struct api *vk, struct adapter *a)
{
    uint64_t room[VK_MAX_MEMORY_HEAPS] = {0};
    a->memory = read_heaps(vk, a->handle, a->budget, room);
    for (uint32_t i = 0; i < a->memory.memoryHeapCount; i++) {
        const VkMemoryHeap *heap = &a->memory.memoryHeaps[i];
        const uint64_t left = room[i];
        if (a->properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU)
            a->free_bytes += left;
        else if (heap->flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT && left > a->free_bytes)
            a->free_bytes = left;
    }
}

static struct adapter examine(const struct api *vk, VkPhysicalDevice handle)
{
    struct adapter a = {.handle = handle};
    vk->GetPhysicalDeviceProperties(handle, &a.properties);
    if (a.properties.apiVersion < VK_API_VERSION_1_2) {
        a.lacks = "version 1.2";
        return a;
    }
    uint32_t count;
    VkExtensionProperties *list = list_extensions(vk, handle, &count);
    a.budget = extension_listed(list, count, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
    free(list);
    check_requirements(vk, &a);
    find_queue(vk, &a);
    find_memory(vk, &a);
    return a;
}

static bool is_software(const struct adapter *a)
{
    return a->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
}

static bool is_discrete(const struct adapter *a)
{
    return a->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
}

static int merit(const struct adapter *a)
{
    return !a->handle ? 0 : a->lacks ? 1 : is_software(a) ? 2 : is_discrete(a) ? 4 : 3;
}

static int choose(const struct api *vk, const struct gpu_options *options, struct adapter *best,
                  struct trit_error *err)
{
    VkPhysicalDevice handles[MAX_DEVICES];
    uint32_t count = MAX_DEVICES;
    if (vk->EnumeratePhysicalDevices(vk->instance, &count, handles) < 0)
        count = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (options->choice == GPU_NUMBERED && i != options->number)
            continue;
        struct adapter a = examine(vk, handles[i]);
        a.number = i;
        if (options->choice == GPU_BEST_HARDWARE && is_software(&a))
            continue;
        if (merit(&a) > merit(best) ||
            (merit(&a) == merit(best) && a.free_bytes > best->free_bytes))
            *best = a;
    }
    best->count = count;
    if (!best->handle && count && options->choice == GPU_NUMBERED)
        return fail(err, TRIT_E_NOT_FOUND, "Vulkan: there is no device %zu; the last is vulkan:%u",
                    options->number, count - 1);
    if (!best->handle)
        return fail(err, TRIT_E_NOT_FOUND, "Vulkan: %s; install your GPU's driver",
                    count ? "the only devices are software rasterisers" : "there is no device");
    if (best->lacks)
        return fail(err, TRIT_E_UNSUPPORTED, "Vulkan: %s lacks %s; a newer driver may have it",
                    best->properties.deviceName, best->lacks);
    return 0;
}

static int create_device(struct vulkan *v, struct trit_error *err)
{
    const struct features *f = &v->features;
    const VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                           .queueFamilyIndex = v->queue_family,
                                           .queueCount = 1,
                                           .pQueuePriorities = &(float){1}};
    const VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                     .pNext = &f->core,
                                     .queueCreateInfoCount = 1,
                                     .pQueueCreateInfos = &queue,
                                     .enabledExtensionCount = f->n_extensions,
                                     .ppEnabledExtensionNames = f->extensions};
    VkDevice device = NULL;
    int rc =
        api_check(v->vk.CreateDevice(v->physical, &info, NULL, &device), "opening the device", err);
    if (rc)
        return rc;
    v->device = device;
    v->vk.GetDeviceQueue(device, v->queue_family, 0, &v->queue);
    return 0;
}

static void describe(const struct api *vk, const struct adapter *a, struct gpu_facts *facts)
{
    VkPhysicalDeviceSubgroupProperties subgroup = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
    VkPhysicalDeviceDriverProperties driver = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES, .pNext = &subgroup};
    vk->GetPhysicalDeviceProperties2(
        a->handle, &(VkPhysicalDeviceProperties2){
                       .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &driver});
    const VkPhysicalDeviceType type = a->properties.deviceType;
    *facts = (struct gpu_facts){
        .type = type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU     ? "discrete GPU"
                : type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU ? "integrated GPU"
                : is_software(a)                                 ? "software rasteriser"
                                                                 : "virtual or other GPU",
        .software = is_software(a),
        .memory = a->free_bytes,
    };
    snprintf(facts->driver, sizeof facts->driver, "%s, %s", driver.driverName, driver.driverInfo);
    snprintf(facts->features, sizeof facts->features, "Vulkan %u.%u, subgroups of %u",
             VK_API_VERSION_MAJOR(a->properties.apiVersion),
             VK_API_VERSION_MINOR(a->properties.apiVersion), subgroup.subgroupSize);
}

int vulkan_survey(struct gpu_listing *out, const struct gpu_options *options,
                  struct trit_error *err)
{
    struct api vk = {0};
    struct adapter a = {0};
    int rc = api_open(&vk, err);
    if (!rc)
        rc = choose(&vk, options, &a, err);
    if (!rc)
        describe(&vk, &a, &out->facts);
    api_close(&vk);
    snprintf(out->device, sizeof out->device, "%s", a.properties.deviceName);
    out->number = a.number;
    out->count = a.count;
    out->card = is_discrete(&a);
    out->facts.software = is_software(&a);
    return rc;
}

/* Saved prompts are keyed by the kernels' name, so its number rises when their arithmetic changes.
 */
static void choose_kernels(struct vulkan *v, const struct adapter *a, bool plain)
{
    struct backend *b = &v->gpu.backend;
    uint32_t count;
    VkExtensionProperties *list = list_extensions(&v->vk, a->handle, &count);
    vulkan_find_features(&v->vk, a->handle, list, count, &v->features);
    free(list);
    v->gpu.variants = plain ? 0 : v->features.variants;
    b->kernels = "vulkan-2";
    if (is_software(a))
        b->notice = "this Vulkan device is a software rasteriser, which is far slower than "
                    "--device cpu";
    else if (!v->features.fast_dot_products)
        b->notice = "this GPU or its driver has no fast integer dot products, so slower kernels "
                    "are in use";
}

int vulkan_open_device(struct vulkan *v, const struct gpu_options *options, struct trit_error *err)
{
    struct adapter a = {0};
    int rc = choose(&v->vk, options, &a, err);
    if (rc)
        return rc;
    v->physical = a.handle;
    v->properties = a.properties;
    v->memory = a.memory;
    v->queue_family = a.queue_family;
    v->has_budget = a.budget;
    v->gpu.backend.device = v->properties.deviceName;
    choose_kernels(v, &a, options->plain);
    describe(&v->vk, &a, &v->gpu.facts);
    return create_device(v, err);
}
