/* What there is to check about a planned model: its weights, and the kernels that will run it. */
#include "model/plan.h"

static enum packing kernel_packing(enum packing stored, enum packing plain)
{
    return stored == PACK_PTQ1_0 || stored == PACK_TQ1_0 ? PACK_PTQ1_0 : plain;
}

/* Of the matrices of a packing, the one with the largest rotation and then the widest stands for
 * all. */
struct model_kernels plan_kernels(const struct checkpoint *c, struct kv_format kv)
{
    struct model_kernels k = {
        .packing = kernel_packing(c->packing, plain_packing(c->packing, c->hp.embd)),
        .head_dim = c->hp.head_dim,
        .kv = kv,
        .gdn_dim = c->hp.gdn_dim,
    };
    for (size_t i = 0; i < c->plan->n_rotations; i++)
        k.rotation_block = max_size(k.rotation_block, c->plan->rotations[i].block);
    for (size_t i = ROLE_HEAD; i < c->plan->n_weights; i++) {
        const struct weight_plan *w = &c->plan->weights[i];
        const enum packing p = kernel_packing(w->source.stored, w->source.plain);
        const size_t rotation = w->rotation ? w->rotation->block : 0;
        if (!w->is_matrix || rotation < k.products[p].rotation)
            continue;
        if (rotation > k.products[p].rotation || w->source.width > k.products[p].width) {
            k.products[p].width = w->source.width;
            k.products[p].rotation = rotation;
        }
    }
    return k;
}

static uint64_t stored_bytes(const struct weight_plan *w)
{
    return w->source.tensor ? tensor_bytes(w->source.tensor) : 0;
}

int plan_check_weights(const struct checkpoint *c, const struct trit_progress *progress,
                       struct trit_error *err)
{
    const struct model_plan *plan = c->plan;
    const size_t count = plan->n_weights + (plan->mtp_fault.status ? 0 : MTP_ROLE_COUNT);
    if (plan->mtp_fault.status && plan->mtp_fault.status != TRIT_E_NOT_FOUND)
        return fail(err, plan->mtp_fault.status, "%s: its MTP head: %s", c->path,
                    plan->mtp_fault.message);
    uint64_t total = 0, done = 0;
    for (size_t i = 0; i < plan->n_weights; i++)
        total += stored_bytes(&plan->weights[i]);
    int rc = 0;
    for (size_t i = 0; !rc && i < count; i++) {
        const struct weight_plan *w =
            i < plan->n_weights ? &plan->weights[i] : &plan->mtp[i - plan->n_weights];
        rc = progress_report(progress, min_size(done, total), total, err);
        if (!rc)
            rc = source_check(&w->source, NULL, err);
        if (!rc)
            rc = source_check(&w->bias, NULL, err);
        done += stored_bytes(w);
    }
    return rc;
}
