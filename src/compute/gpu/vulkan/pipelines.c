/* The embedded shaders, and the pipelines made from them. All have one layout: a uniform buffer of
 * parameters, at an offset that each dispatch chooses. */
#include <stdlib.h>
#include <string.h>

#include "compute/gpu/vulkan/vulkan.h"

struct pipeline {
    struct kernel kernel;
    const struct code *code;
    VkPipeline handle;
    struct pipeline *next;
};

/* The build writes this, with an array of SPIR-V for each shader. */
#include "shaders.inc"

struct code {
    const uint32_t *words;
    size_t bytes;
};

#define SHADER(NAME, name) [KERNEL_##NAME] = {spirv_##name, sizeof spirv_##name}
static const struct code CODE[KERNEL_COUNT] = {
    SHADER(PREPARE, prepare),
    SHADER(PRODUCT_FEW, product_few),
    SHADER(PRODUCT_TILED, product_tiled),
    SHADER(UNROTATE, unrotate),
    SHADER(NORMALIZE, normalize),
    SHADER(MIX_ROWS, mix_rows),
    SHADER(SORT_RUNS, sort_runs),
    SHADER(GATHER, gather),
    SHADER(ATTENTION_STORE, attention_store),
    SHADER(ATTENTION_SPAN, attention_span),
    SHADER(ATTENTION_MERGE, attention_merge),
    SHADER(DELTA_NET, delta_net),
};

/* These take the place of the plain ones while their variant is in use, the last of them first. */
static const struct code VARIANT_CODE[VARIANT_COUNT][KERNEL_COUNT] = {
    [VARIANT_DOT_PRODUCTS] = {SHADER(PRODUCT_FEW, product_few_dot),
                              SHADER(PRODUCT_TILED, product_tiled_dot)},
    [VARIANT_SUBGROUPS] = {SHADER(PREPARE, prepare_subgroups),
                           SHADER(ATTENTION_MERGE, attention_merge_subgroups)},
#ifdef TRIT_HAS_COOPERATIVE_MATRICES
    [VARIANT_MATRICES] = {SHADER(PRODUCT_TILED, product_tiled_matrices)},
#endif
};
#undef SHADER

static const VkDescriptorType PARAMS_TYPE = VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC;

static bool create_layouts(struct vulkan *v)
{
    const VkDescriptorSetLayoutCreateInfo set = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .bindingCount = 1,
        .pBindings =
            &(VkDescriptorSetLayoutBinding){0, PARAMS_TYPE, 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL}};
    const VkPipelineLayoutCreateInfo pipeline = {.sType =
                                                     VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                                 .setLayoutCount = 1,
                                                 .pSetLayouts = &v->set_layout};
    return vulkan_check(v, v->vk.CreateDescriptorSetLayout(v->device, &set, NULL, &v->set_layout),
                        "making a layout") &&
           vulkan_check(v,
                        v->vk.CreatePipelineLayout(v->device, &pipeline, NULL, &v->pipeline_layout),
                        "making a layout");
}

static bool create_params_set(struct vulkan *v)
{
    const VkDescriptorPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                             .maxSets = 1,
                                             .poolSizeCount = 1,
                                             .pPoolSizes = &(VkDescriptorPoolSize){PARAMS_TYPE, 1}};
    if (!vulkan_check(v, v->vk.CreateDescriptorPool(v->device, &pool, NULL, &v->descriptor_pool),
                      "making a descriptor"))
        return false;
    const VkDescriptorSetAllocateInfo set = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL,
                                             v->descriptor_pool, 1, &v->set_layout};
    if (!vulkan_check(v, v->vk.AllocateDescriptorSets(v->device, &set, &v->params_set),
                      "making a descriptor"))
        return false;
    const VkWriteDescriptorSet write = {
        .sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
        .dstSet = v->params_set,
        .descriptorCount = 1,
        .descriptorType = PARAMS_TYPE,
        .pBufferInfo = &(VkDescriptorBufferInfo){handles_of(v->gpu.tables->block)->buffer,
                                                 v->gpu.tables->offset, UNIFORM_BYTES}};
    v->vk.UpdateDescriptorSets(v->device, 1, &write, 0, NULL);
    return true;
}

void vulkan_pipelines_free(struct vulkan *v)
{
    for (struct pipeline *p = v->pipelines, *next; p; p = next) {
        next = p->next;
        v->vk.DestroyPipeline(v->device, p->handle, NULL);
        free(p);
    }
    v->vk.DestroyDescriptorPool(v->device, v->descriptor_pool, NULL);
    v->vk.DestroyPipelineLayout(v->device, v->pipeline_layout, NULL);
    v->vk.DestroyDescriptorSetLayout(v->device, v->set_layout, NULL);
}

/* Returns the variant to take, or VARIANT_COUNT for the plain shader. Matrices pay only for slabs
 * of 128 columns, and a product's first constant is the lowest of its kinds. */
static enum variant variant_of(const struct vulkan *v, const struct kernel *k)
{
    for (enum variant i = VARIANT_COUNT; i-- > 0;)
        if (v->gpu.variants >> i & 1 && VARIANT_CODE[i][k->name].words &&
            (i != VARIANT_MATRICES || k->constants[0] <= SLAB_TRITS))
            return i;
    return VARIANT_COUNT;
}

static VkResult compile(struct vulkan *v, struct pipeline *p, bool full_subgroups)
{
    const struct features *f = &v->features;
    const uint32_t *own = p->kernel.constants;
    const uint32_t constants[] = {own[0],      own[1],     own[2],     v->gpu.facts.software,
                                  f->subgroup, f->shape.m, f->shape.n, f->shape.k};
    VkSpecializationMapEntry entries[COUNT_OF(constants)];
    for (uint32_t i = 0; i < COUNT_OF(entries); i++)
        entries[i] = (VkSpecializationMapEntry){i, i * sizeof *constants, sizeof *constants};
    const VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                           .codeSize = p->code->bytes,
                                           .pCode = p->code->words};
    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .flags = VK_PIPELINE_CREATE_DISPATCH_BASE,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .pName = "main",
                  .pSpecializationInfo = &(VkSpecializationInfo){COUNT_OF(entries), entries,
                                                                 sizeof constants, constants}},
        .layout = v->pipeline_layout};
    if (full_subgroups)
        info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT;
    VkResult result = v->vk.CreateShaderModule(v->device, &code, NULL, &info.stage.module);
    if (result)
        return result;
    result = v->vk.CreateComputePipelines(v->device, VK_NULL_HANDLE, 1, &info, NULL, &p->handle);
    v->vk.DestroyShaderModule(v->device, info.stage.module, NULL);
    return result;
}

static VkResult find_pipeline(struct vulkan *v, const struct kernel *kernel, enum variant variant,
                              VkPipeline *out)
{
    const struct code *code =
        &(variant < VARIANT_COUNT ? VARIANT_CODE[variant] : CODE)[kernel->name];
    struct pipeline *p = v->pipelines;
    while (p && (p->code != code || memcmp(&p->kernel, kernel, sizeof *kernel) != 0))
        p = p->next;
    if (!p) {
        p = malloc(sizeof *p);
        if (!p)
            return VK_ERROR_OUT_OF_HOST_MEMORY;
        *p = (struct pipeline){*kernel, code, VK_NULL_HANDLE, v->pipelines};
        const VkResult result =
            compile(v, p, variant == VARIANT_SUBGROUPS || variant == VARIANT_MATRICES);
        if (result) {
            free(p);
            return result;
        }
        v->pipelines = p;
    }
    *out = p->handle;
    return VK_SUCCESS;
}

VkPipeline vulkan_pipeline(struct vulkan *v, const struct kernel *kernel)
{
    /* The descriptor needs the tables, which are allocated after the device has opened. */
    if (!v->params_set && !(create_layouts(v) && create_params_set(v)))
        return VK_NULL_HANDLE;
    for (;;) {
        VkPipeline handle = VK_NULL_HANDLE;
        const enum variant variant = variant_of(v, kernel);
        const VkResult result = find_pipeline(v, kernel, variant, &handle);
        if (!result || variant == VARIANT_COUNT)
            return vulkan_check(v, result, "compiling a shader") ? handle : VK_NULL_HANDLE;
        v->gpu.variants &= ~(1u << variant);
    }
}
