/* The embedded shaders, and the pipelines made from them. All have one layout: a uniform buffer of
 * parameters, at an offset that each dispatch chooses. */
#include <stdlib.h>
#include <string.h>

#include "compute/vulkan/gpu.h"

struct pipeline {
    struct kernel kernel;
    VkPipeline handle;
    struct pipeline *next;
};

/* The build writes this, with an array of SPIR-V for each shader. */
#include "shaders.inc"

static const struct {
    const uint32_t *words;
    size_t bytes;
} CODE[SHADER_COUNT] = {
#define SHADER(NAME, name) [SHADER_##NAME] = {spirv_##name, sizeof spirv_##name}
    SHADER(PREPARE, prepare),
    SHADER(PRODUCT_FEW, product_few),
    SHADER(PRODUCT_FEW_DOT, product_few_dot),
    SHADER(PRODUCT_TILED, product_tiled),
    SHADER(PRODUCT_TILED_DOT, product_tiled_dot),
    SHADER(UNROTATE, unrotate),
    SHADER(NORMALIZE, normalize),
    SHADER(MIX_ROWS, mix_rows),
    SHADER(ATTENTION_STORE, attention_store),
    SHADER(ATTENTION_SPAN, attention_span),
    SHADER(ATTENTION_MERGE, attention_merge),
    SHADER(DELTA_NET, delta_net),
#undef SHADER
};

static const VkDescriptorType PARAMS_TYPE = VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC;

static bool create_layouts(struct gpu *g)
{
    const VkDescriptorSetLayoutCreateInfo set = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .bindingCount = 1,
        .pBindings =
            &(VkDescriptorSetLayoutBinding){0, PARAMS_TYPE, 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL}};
    const VkPipelineLayoutCreateInfo pipeline = {.sType =
                                                     VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                                 .setLayoutCount = 1,
                                                 .pSetLayouts = &g->set_layout};
    return gpu_check(g, g->vk.CreateDescriptorSetLayout(g->device, &set, NULL, &g->set_layout),
                     "making a layout") &&
           gpu_check(g, g->vk.CreatePipelineLayout(g->device, &pipeline, NULL, &g->pipeline_layout),
                     "making a layout");
}

static bool create_params_set(struct gpu *g)
{
    const VkDescriptorPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                             .maxSets = 1,
                                             .poolSizeCount = 1,
                                             .pPoolSizes = &(VkDescriptorPoolSize){PARAMS_TYPE, 1}};
    if (!gpu_check(g, g->vk.CreateDescriptorPool(g->device, &pool, NULL, &g->descriptor_pool),
                   "making a descriptor"))
        return false;
    const VkDescriptorSetAllocateInfo set = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL,
                                             g->descriptor_pool, 1, &g->set_layout};
    if (!gpu_check(g, g->vk.AllocateDescriptorSets(g->device, &set, &g->params_set),
                   "making a descriptor"))
        return false;
    const VkWriteDescriptorSet write = {
        .sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
        .dstSet = g->params_set,
        .descriptorCount = 1,
        .descriptorType = PARAMS_TYPE,
        .pBufferInfo =
            &(VkDescriptorBufferInfo){g->tables->block->handle, g->tables->offset, UNIFORM_BYTES}};
    g->vk.UpdateDescriptorSets(g->device, 1, &write, 0, NULL);
    return true;
}

bool gpu_pipelines_init(struct gpu *g)
{
    return create_layouts(g) && create_params_set(g);
}

void gpu_pipelines_free(struct gpu *g)
{
    for (struct pipeline *p = g->pipelines, *next; p; p = next) {
        next = p->next;
        g->vk.DestroyPipeline(g->device, p->handle, NULL);
        free(p);
    }
    g->vk.DestroyDescriptorPool(g->device, g->descriptor_pool, NULL);
    g->vk.DestroyPipelineLayout(g->device, g->pipeline_layout, NULL);
    g->vk.DestroyDescriptorSetLayout(g->device, g->set_layout, NULL);
}

static VkResult compile(struct gpu *g, struct pipeline *p)
{
    static const VkSpecializationMapEntry entries[] = {{0, 0, 4}, {1, 4, 4}, {2, 8, 4}, {3, 12, 4}};
    const struct kernel *k = &p->kernel;
    const uint32_t constants[] = {k->constants[0], k->constants[1], k->constants[2],
                                  g->facts.software};
    const VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                           .codeSize = CODE[k->shader].bytes,
                                           .pCode = CODE[k->shader].words};
    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .pName = "main",
                  .pSpecializationInfo = &(VkSpecializationInfo){COUNT_OF(entries), entries,
                                                                 sizeof constants, constants}},
        .layout = g->pipeline_layout};
    VkResult result = g->vk.CreateShaderModule(g->device, &code, NULL, &info.stage.module);
    if (result)
        return result;
    result = g->vk.CreateComputePipelines(g->device, VK_NULL_HANDLE, 1, &info, NULL, &p->handle);
    g->vk.DestroyShaderModule(g->device, info.stage.module, NULL);
    return result;
}

VkPipeline gpu_pipeline(struct gpu *g, const struct kernel *kernel)
{
    for (const struct pipeline *p = g->pipelines; p; p = p->next)
        if (!memcmp(&p->kernel, kernel, sizeof *kernel))
            return p->handle;
    struct pipeline *p = malloc(sizeof *p);
    if (p)
        *p = (struct pipeline){*kernel, VK_NULL_HANDLE, g->pipelines};
    if (!gpu_check(g, p ? compile(g, p) : VK_ERROR_OUT_OF_HOST_MEMORY, "compiling a shader") ||
        !p) {
        free(p);
        return VK_NULL_HANDLE;
    }
    g->pipelines = p;
    return p->handle;
}
