#include "model/rotation.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool holds(const struct weight_plan *w, const struct tensor *t)
{
    return t && w->source.tensor == t && w->is_matrix;
}

/* An embedding of the MTP head's own is read with no inverse, so it is left out. */
struct weight_plan *rotation_find_matrix(struct model_plan *plan, const char *name)
{
    const struct tensor *t = tensor_find(plan->tensors, name);
    for (size_t i = 0; i < plan->n_weights; i++)
        if (holds(&plan->weights[i], t) && i % ROLE_COUNT != ROLE_ALPHA &&
            i % ROLE_COUNT != ROLE_BETA)
            return &plan->weights[i];
    for (size_t role = ROLE_HEAD; role < MTP_ROLE_COUNT; role++)
        if (holds(&plan->mtp[role], t))
            return &plan->mtp[role];
    return NULL;
}

bool rotation_is_block_size(double n)
{
    int exponent;
    return n >= 1 && n <= 1 << 24 && frexp(n, &exponent) == 0.5;
}

int rotation_add(const struct rotation_plan **out, struct model_plan *plan, struct rotation_plan r,
                 struct trit_error *err)
{
    int rc = r.width % r.block ? rotation_refuse(err, "block size %zu does not divide width %zu",
                                                 r.block, r.width)
                               : 0;
    for (size_t i = 0; !rc && i < r.width; i++)
        if (fabsf(r.signs[i]) != 1)
            rc = rotation_refuse(err, "a sign is %g, not 1 or -1", r.signs[i]);
    struct rotation_plan *same = plan->rotations, *end = same + plan->n_rotations;
    while (same < end &&
           (same->width != r.width || same->block != r.block ||
            memcmp((void *)same->signs, (void *)r.signs, r.width * sizeof *r.signs) != 0))
        same++;
    if (!rc && same == plan->rotations + MAX_ROTATIONS)
        rc = rotation_refuse(err, "more than %d sign vectors", MAX_ROTATIONS);
    if (rc || same < end)
        free(r.signs);
    else
        plan->rotations[plan->n_rotations++] = r;
    *out = rc ? NULL : same;
    return rc;
}

const struct rotation_plan *rotation_for_width(const struct model_plan *plan, size_t width)
{
    for (size_t i = 0; i < plan->n_rotations; i++)
        if (plan->rotations[i].width == width)
            return &plan->rotations[i];
    return NULL;
}

int rotation_check_tying(const struct checkpoint *c, bool declared, struct trit_error *err)
{
    const bool actual = c->tied && c->plan->weights[ROLE_EMBEDDING].rotation;
    if (declared && !actual)
        return rotation_refuse(
            err, "tied_output needs a rotated token_embd.weight and no output.weight");
    if (actual && !declared)
        return rotation_refuse(
            err, "a rotated embedding with no output.weight needs version 2 and tied_output");
    return 0;
}
