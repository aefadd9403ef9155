#include "weights.h"

#include "format/codec.h"
#include "model/lora/lora_file.h"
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
    if (!rc && packing_is_k(s->plain)) {
        float values[MAX_WIDTH];
        codec_to_floats(values, buffer, s->plain, s->width);
    }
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

void read_adapter(const struct checkpoint *c, const char *path)
{
    const struct trit_model_options options = {.loras = &(struct trit_lora){path, 1}, .n_loras = 1};
    struct lora_files files = {0};
    struct trit_error err;
    const bool sound = accepted(lora_files_open(&files, c, &options, &err), &err);
    for (size_t i = 0; sound && i < c->plan->n_weights; i++) {
        const struct lora_pair *pair = &files.items->pairs[i];
        CHECK(!pair->rank || (c->plan->weights[i].is_matrix && pair->rank <= MAX_LORA_RANK));
        read_last_row(&pair->a);
        read_last_row(&pair->b);
    }
    lora_files_close(&files);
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
