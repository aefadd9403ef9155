/* The optional features of a device, and the variants of the shaders that they allow. */
#include "compute/gpu/vulkan/vulkan.h"

#define STRUCTURE(name) VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##name

enum { MIN_SUBGROUP = 4, MAX_SUBGROUP = 64, MAX_SHAPES = 128 };

static void read_features(const struct api *vk, VkPhysicalDevice handle, void *features)
{
    vk->GetPhysicalDeviceFeatures2(
        handle, &(VkPhysicalDeviceFeatures2){.sType = STRUCTURE(FEATURES_2), .pNext = features});
}

static void read_properties(const struct api *vk, VkPhysicalDevice handle, void *properties)
{
    vk->GetPhysicalDeviceProperties2(
        handle,
        &(VkPhysicalDeviceProperties2){.sType = STRUCTURE(PROPERTIES_2), .pNext = properties});
}

/* Has the device opened with an extension, and with the features that its structure names. */
static void enable(struct features *f, enum variant variant, const char *extension, void *structure)
{
    f->variants |= 1u << variant;
    f->extensions[f->n_extensions++] = extension;
    ((VkBaseOutStructure *)structure)->pNext = f->core.pNext;
    f->core.pNext = structure;
}

/* Some drivers offer dot products and emulate them, as on Polaris and Navi 10. */
static void offer_dot_products(const struct api *vk, VkPhysicalDevice handle, struct features *f)
{
    VkPhysicalDeviceShaderIntegerDotProductPropertiesKHR properties = {
        .sType = STRUCTURE(SHADER_INTEGER_DOT_PRODUCT_PROPERTIES_KHR)};
    f->dot.sType = STRUCTURE(SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR);
    read_features(vk, handle, &f->dot);
    read_properties(vk, handle, &properties);
    f->fast_dot_products = properties.integerDotProduct4x8BitPackedSignedAccelerated;
    if (f->dot.shaderIntegerDotProduct)
        enable(f, VARIANT_DOT_PRODUCTS, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME, &f->dot);
}

/* Only a pipeline that asks for full subgroups is sure to get the size that the device reports. */
static void offer_subgroups(const struct api *vk, VkPhysicalDevice handle, struct features *f)
{
    VkPhysicalDeviceSubgroupProperties subgroups = {.sType = STRUCTURE(SUBGROUP_PROPERTIES)};
    f->sizes.sType = STRUCTURE(SUBGROUP_SIZE_CONTROL_FEATURES_EXT);
    read_features(vk, handle, &f->sizes);
    read_properties(vk, handle, &subgroups);
    f->subgroup = subgroups.subgroupSize;
    if (f->sizes.computeFullSubgroups && f->subgroup >= MIN_SUBGROUP &&
        f->subgroup <= MAX_SUBGROUP && subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT &&
        subgroups.supportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT)
        enable(f, VARIANT_SUBGROUPS, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, &f->sizes);
}

#ifdef TRIT_HAS_COOPERATIVE_MATRICES

/* Whether the shape multiplies bytes exactly, and shares a tile evenly among the subgroups. */
static bool suits_tiles(const VkCooperativeMatrixPropertiesKHR *s, uint32_t subgroup)
{
    return s->AType == VK_COMPONENT_TYPE_SINT8_KHR && s->BType == s->AType &&
           s->CType == VK_COMPONENT_TYPE_SINT32_KHR && s->ResultType == s->CType &&
           s->scope == VK_SCOPE_SUBGROUP_KHR && !s->saturatingAccumulation &&
           TILED_SIDE % s->MSize == 0 && TILED_SIDE % s->NSize == 0 && s->KSize % 4 == 0 &&
           SLAB_COLUMNS(SLAB_BITS2) % s->KSize == 0 &&
           TILED_SIDE / s->MSize * (TILED_SIDE / s->NSize) % (WORKGROUP / subgroup) == 0;
}

/* Takes the largest shape that suits. */
static void find_matrix_shape(const struct api *vk, VkPhysicalDevice handle, struct features *f)
{
    const PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR list =
        (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)vk->find(
            vk->instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    VkCooperativeMatrixPropertiesKHR shapes[MAX_SHAPES];
    uint32_t count = MAX_SHAPES;
    for (size_t i = 0; i < MAX_SHAPES; i++)
        shapes[i] = (VkCooperativeMatrixPropertiesKHR){
            .sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
    if (!list || list(handle, &count, shapes) < 0)
        return;
    struct matrix_shape *best = &f->shape;
    for (const VkCooperativeMatrixPropertiesKHR *s = shapes; s < shapes + count; s++)
        if (s->MSize * s->NSize * s->KSize > best->m * best->n * best->k &&
            suits_tiles(s, f->subgroup))
            *best = (struct matrix_shape){s->MSize, s->NSize, s->KSize};
}

/* That shader also has dot products, for the other kinds of slab, and needs full subgroups. Once
 * its memory model is on, the other shaders' atomics and barriers need that model's device scope.
 */
static void offer_matrices(const struct api *vk, VkPhysicalDevice handle, struct features *f)
{
    VkPhysicalDeviceVulkan12Features core = {.sType = STRUCTURE(VULKAN_1_2_FEATURES)};
    f->matrices.sType = STRUCTURE(COOPERATIVE_MATRIX_FEATURES_KHR);
    read_features(vk, handle, &core);
    read_features(vk, handle, &f->matrices);
    if (f->variants != (1u << VARIANT_DOT_PRODUCTS | 1u << VARIANT_SUBGROUPS) ||
        !f->matrices.cooperativeMatrix || !core.shaderInt8 || !core.vulkanMemoryModel ||
        !core.vulkanMemoryModelDeviceScope)
        return;
    find_matrix_shape(vk, handle, f);
    if (!f->shape.k)
        return;
    f->core.shaderInt8 = f->core.vulkanMemoryModel = f->core.vulkanMemoryModelDeviceScope = VK_TRUE;
    f->matrices.cooperativeMatrixRobustBufferAccess = VK_FALSE;
    enable(f, VARIANT_MATRICES, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME, &f->matrices);
}

#endif

void vulkan_find_features(const struct api *vk, VkPhysicalDevice handle,
                          const VkExtensionProperties *list, uint32_t count, struct features *f)
{
    static const char PORTABILITY[] = "VK_KHR_portability_subset";
    *f = (struct features){
        .core = {.sType = STRUCTURE(VULKAN_1_2_FEATURES), .bufferDeviceAddress = VK_TRUE}};
    if (extension_listed(list, count, PORTABILITY))
        f->extensions[f->n_extensions++] = PORTABILITY;
    if (extension_listed(list, count, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME))
        offer_dot_products(vk, handle, f);
    if (extension_listed(list, count, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME))
        offer_subgroups(vk, handle, f);
#ifdef TRIT_HAS_COOPERATIVE_MATRICES
    if (extension_listed(list, count, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME))
        offer_matrices(vk, handle, f);
#endif
}
