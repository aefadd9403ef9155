#include "model/gpu_needs.h"

#include "compute/vulkan/vulkan.h"
#include "model/draft/draft.h"
#include "model/vision.h"

enum { SHORT_CONTEXT = 4096 };

static uint64_t weight_bytes(const struct weight_plan *weights, size_t count)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        const struct source *s = &weights[i].source;
        if (i != ROLE_EMBEDDING) /* which stays in its file */
            bytes += weights[i].is_matrix ? vulkan_matrix_bytes(s)
                                          : (uint64_t)s->width * s->rows * sizeof(float);
    }
    return bytes;
}

/* Their sizes on the CPU stand in, which are no smaller. If either cannot be opened, that is for
 * its own loader to say. */
static uint64_t companion_bytes(const struct checkpoint *c,
                                const struct trit_model_options *options, size_t tokens)
{
    struct drafter_info drafter;
    struct vision_info tower;
    uint64_t bytes = 0;
    if (!drafter_probe(&drafter, c, options->drafter, options->speculation, NULL))
        bytes +=
            drafter.memory_bytes + (uint64_t)drafter.bytes_per_token *
                                       min_size(drafter.window ? drafter.window : tokens, tokens);
    if (options->mmproj && !vision_probe(&tower, c, options->mmproj, !options->no_quantize, NULL))
        bytes += tower.memory_bytes;
    return bytes;
}

struct device_needs gpu_needs(const struct checkpoint *c, const struct trit_model_options *options,
                              const struct workload *workload, size_t activation_bytes)
{
    const struct hparams *hp = &c->hp;
    const bool base3 = c->packing == PACK_PTQ1_0 || c->packing == PACK_TQ1_0;
    struct device_needs needs = {
        .tokens = options->context ? options->context : min_size(hp->context, SHORT_CONTEXT),
        .packing = base3 ? PACK_PTQ1_0 : plain_packing(c->packing, hp->embd),
        .head_dim = hp->head_dim,
        .kv = {options->key_type, options->value_type},
        .gdn_dim = hp->gdn_dim,
    };
    for (size_t i = 0; i < c->plan->n_rotations; i++)
        needs.rotation_block = max_size(needs.rotation_block, c->plan->rotations[i].block);
    const size_t tokens = round_up(needs.tokens, KV_PAGE);
    needs.bytes = weight_bytes(c->plan->weights, c->plan->n_weights) +
                  companion_bytes(c, options, tokens) + vulkan_working_bytes(workload) +
                  activation_bytes + hparams_state_bytes(hp) +
                  (uint64_t)tokens * hparams_kv_bytes_per_token(hp, needs.kv);
    return needs;
}
