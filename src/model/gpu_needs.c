#include "model/gpu_needs.h"

#include "compute/gpu/open.h"
#include "model/draft/draft.h"
#include "model/vision/vision.h"

enum { SHORT_CONTEXT = 4096 };

static uint64_t weight_bytes(const struct weight_plan *weights, size_t count)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        const struct source *s = &weights[i].source;
        if (i != ROLE_EMBEDDING) /* which stays in its file */
            bytes += weights[i].is_matrix ? gpu_matrix_bytes(s)
                                          : (uint64_t)s->width * s->rows * sizeof(float);
    }
    return bytes;
}

/* Their sizes on the CPU stand in, which are no smaller. If either cannot be opened, that is for
 * its own loader to say. */
static void add_companions(struct gpu_plan *plan, const struct checkpoint *c,
                           const struct trit_model_options *options)
{
    struct drafter_info drafter;
    struct vision_info tower;
    if (!drafter_probe(&drafter, c, options->drafter, options->speculation, NULL)) {
        plan->weights += drafter.memory_bytes;
        plan->draft_per_token = drafter.bytes_per_token;
        plan->draft_window = drafter.window;
    }
    if (options->mmproj && !vision_probe(&tower, c, options->mmproj, !options->no_quantize, NULL))
        plan->tower = tower.memory_bytes;
}

/* All but the bytes. */
static struct device_needs shape_of(const struct checkpoint *c,
                                    const struct trit_model_options *options)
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
    return needs;
}

struct gpu_plan gpu_plan(const struct checkpoint *c, const struct trit_model_options *options,
                         const struct workload *workload, size_t activation_bytes)
{
    struct gpu_plan plan = {
        .needs = shape_of(c, options),
        .weights = weight_bytes(c->plan->weights, c->plan->n_weights),
        .working = gpu_working_bytes(workload) + activation_bytes,
        .state = hparams_state_bytes(&c->hp),
    };
    plan.per_token = hparams_kv_bytes_per_token(&c->hp, plan.needs.kv);
    add_companions(&plan, c, options);
    plan.needs.bytes = gpu_plan_bytes(&plan, plan.needs.tokens);
    return plan;
}

uint64_t gpu_plan_bytes(const struct gpu_plan *plan, size_t tokens)
{
    tokens = round_up(tokens, KV_PAGE);
    const size_t drafted = plan->draft_window ? min_size(plan->draft_window, tokens) : tokens;
    return plan->weights + plan->tower + plan->working + plan->state +
           (uint64_t)tokens * plan->per_token + (uint64_t)drafted * plan->draft_per_token;
}

size_t gpu_plan_tokens(const struct gpu_plan *plan, uint64_t memory)
{
    size_t tokens = 0;
    for (size_t step = (size_t)1 << 30; step >= KV_PAGE; step /= 2)
        if (gpu_plan_bytes(plan, tokens + step) <= memory)
            tokens += step;
    return tokens;
}
