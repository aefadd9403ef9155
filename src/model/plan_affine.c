/* A matrix in one of MLX's ordinary quantisations, whose bits and groups follow from its shapes. */
#include "format/affine.h"
#include "model/planner.h"

static bool parts_fit(const struct source *s)
{
    const struct tensor *codes = s->tensor, *scales = s->scales, *biases = s->biases;
    if (!codes || !scales || !biases || codes->packing != PACK_U32 ||
        !packing_is_float(scales->packing) || biases->packing != scales->packing)
        return false;
    return codes->rows == s->rows && scales->rows == s->rows && biases->rows == s->rows &&
           biases->width == scales->width && s->width % (32 * scales->width) == 0 &&
           32 * codes->width % s->width == 0 && 32 * codes->width / s->width <= 8;
}

struct source planner_affine(struct planner *p, const char *stem, size_t width, size_t rows)
{
    struct source s = {.tensor = plan_claim(p->c->plan, stem, ".weight"),
                       .scales = plan_claim(p->c->plan, stem, ".scales"),
                       .biases = plan_claim(p->c->plan, stem, ".biases"),
                       .width = width,
                       .rows = rows};
    if (!p->rc && !parts_fit(&s))
        p->rc = fail(p->err, TRIT_E_UNSUPPORTED,
                     "the parts of %s are not an affine quantisation of %zu x %zu weights", stem,
                     rows, width);
    if (p->rc)
        return (struct source){0};
    s.stored = s.plain = affine_packing(32 * s.tensor->width / width);
    return s;
}
