#include "weights.h"

#include "model/vision/vision_plan.h"

static void read_last_row(const struct source *s)
{
    enum { MAX_WIDTH = 4096 }; /* for speed */
    if (!s->tensor || s->width > MAX_WIDTH)
        return;
    struct trit_error err;
    uint8_t *buffer = malloc(source_buffer_bytes(s, 1));
    CHECK(buffer);
    int rc = source_read(s, s->rows - 1, 1, buffer, &err);
    CHECK(rc >= 0 || rc == TRIT_E_UNSUPPORTED);
    free(buffer);
}

void read_weights(const struct weight_plan *weights, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        read_last_row(&weights[i].source);
        read_last_row(&weights[i].bias);
    }
}

void read_model(const struct checkpoint *c)
{
    read_weights(c->plan->weights, c->plan->n_weights);
    if (!c->plan->mtp_fault.status)
        read_weights(c->plan->mtp, MTP_ROLE_COUNT);
}

void read_tower(const struct checkpoint *c, const char *mmproj, bool quantize)
{
    struct tower_plan *plan;
    struct trit_error err;
    if (!accepted(tower_plan_new(&plan, c, mmproj, quantize, &err), &err))
        return;
    for (size_t i = 0; i < plan->shape.layers; i++)
        read_weights(plan->weights[i], COUNT_OF(plan->weights[i]));
    tower_plan_free(plan);
}
