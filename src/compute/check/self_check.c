/* The checks of the kernels that one model uses. */
#include <math.h>

#include "compute/check/check.h"

enum { MAX_CHECKS = 2 * PACK_COUNT + 3 };

/* The first product of a packing is exact, and has rows enough for the kernels of prompts. The
 * second has the model's own width, with the norm and the rotation. */
static size_t list_checks(struct check *checks, const struct model_kernels *k)
{
    /* The product that follows the heads must be as wide as whole blocks. */
    const size_t heads = packing_is_k(k->packing) ? 8 : 4;
    size_t n = 0;
    for (enum packing p = 0; p < PACK_COUNT; p++) {
        if (!k->products[p].width)
            continue;
        checks[n++] =
            (struct check){"products", CHECK_PRODUCT, 131,
                           .product = {p, p, packing_is_k(p) ? 1280 : 1152, 70, .normed = false}};
        checks[n++] = (struct check){"normed products", CHECK_PRODUCT, 2,
                                     .product = {p, p, k->products[p].width, 70, true,
                                                 k->products[p].rotation, ACTIVATION_NONE}};
    }
    checks[n++] =
        (struct check){"attention", CHECK_ATTENTION, 5,
                       .attention = {2, 1, k->head_dim, k->kv, .past = 254, .qwen = true}};
    checks[n++] =
        (struct check){"attention and its product", CHECK_ATTENTION, 3,
                       .attention = {heads, 1, k->head_dim, k->kv, .past = 254, .start = 250,
                                     .projected = true, .packing = k->packing}};
    if (k->gdn_dim)
        checks[n++] = (struct check){"the delta rule", CHECK_DELTA, 9,
                                     .delta = {1, 4, k->gdn_dim, .projected = true}};
    return n;
}

int check_model_kernels(const struct model_kernels *k, struct backend *tested,
                        struct backend *reference, double *error, struct trit_error *err)
{
    struct check checks[MAX_CHECKS];
    const size_t count = list_checks(checks, k);
    double worst = 0;
    int rc = 0;
    for (size_t i = 0; !rc && i < count; i++) {
        double one = 0;
        rc = check_run(&checks[i], tested, reference, &one, err);
        worst = fmax(worst, one);
    }
    if (error)
        *error = worst;
    return rc;
}
