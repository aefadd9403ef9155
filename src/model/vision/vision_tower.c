/* Carrying out a tower's plan. */
#include "model/vision/vision_tower.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/system.h"
#include "model/weights.h"

static uint64_t weight_bytes(const struct tower_plan *plan)
{
    uint64_t total = 0;
    for (size_t i = 0; i < plan->shape.layers; i++)
        for (enum vision_part part = 0; part < PART_COUNT; part++) {
            const struct weight_plan *w = &plan->weights[i][part];
            total += w->is_matrix ? cpu_matrix_bytes(&w->source) : w->source.rows * sizeof(float);
            total += w->bias.rows * sizeof(float);
        }
    return total;
}

int vision_probe(struct vision_info *out, const struct checkpoint *checkpoint, const char *mmproj,
                 bool quantize, struct trit_error *err)
{
    struct tower_plan *plan = NULL;
    int rc = tower_plan_new(&plan, checkpoint, mmproj, quantize, err);
    if (rc)
        return rc;
    /* A patch has its stream, its angles, and a key and a value of half the size. */
    const struct tower_shape *s = &plan->shape;
    *out = (struct vision_info){
        .memory_bytes = weight_bytes(plan),
        .bytes_per_token = (MERGED * (2 * s->embd + s->head_dim) + s->output) * sizeof(float),
        .min_pixels = plan->min_pixels,
        .max_pixels = plan->max_pixels,
    };
    tower_plan_free(plan);
    return 0;
}

/* Leaves alone what an earlier try has loaded. */
static int load_part(struct model *m, struct weight *out, const struct weight_plan *w,
                     struct trit_error *err)
{
    int rc = 0;
    if (!out->linear.matrix && !out->vector)
        rc = w->is_matrix ? load_matrix(m, m->backend, &out->linear, w, err)
                          : load_vector(m->backend, &out->vector, &w->source, FIX_NONE, err);
    if (!rc && w->bias.tensor && !out->linear.bias)
        rc = load_vector(m->backend, &out->linear.bias, &w->bias, FIX_NONE, err);
    return rc;
}

static int reserve(const struct tower *t, struct trit_error *err)
{
    const struct tower_shape *s = &t->shape;
    const struct workload workload = {
        .rows = TOWER_BATCH,
        .width = max_size(max_size(s->padded_ff, MERGED * s->embd), FRAMES * PATCH_VALUES),
        .heads = s->heads,
        .head_dim = s->head_dim,
    };
    return t->backend->reserve(t->backend, &workload, err);
}

int tower_load_step(struct tower *t, struct trit_error *err)
{
    const size_t count = t->shape.layers * PART_COUNT;
    int rc = t->next ? 0 : reserve(t, err);
    for (bool was_matrix = false; !rc && !was_matrix && t->next < count; t->next += !rc) {
        const size_t layer = t->next / PART_COUNT, part = t->next % PART_COUNT;
        const struct weight_plan *w = &t->plan->weights[layer][part];
        t->input_widths[layer][part] = w->source.width;
        if (w->source.tensor && part != PART_POSITIONS)
            rc = load_part(t->model, &t->layers[layer][part], w, err);
        was_matrix = w->is_matrix;
    }
    if (t->next == count) {
        tower_plan_free(t->plan);
        t->plan = NULL;
    }
    return rc;
}

bool tower_loaded(const struct tower *t)
{
    return !t->plan;
}

static int read_weights(struct tower *t, struct trit_error *err)
{
    const struct tower_plan *plan = t->plan;
    int rc = read_vector(&t->positions, &plan->weights[0][PART_POSITIONS].source, FIX_NONE, err);
    for (size_t i = 0; i < plan->shape.layers; i++)
        for (enum vision_part part = 0; !rc && part < PART_COUNT; part++) {
            rc = source_check(&plan->weights[i][part].source, NULL, err);
            if (!rc)
                rc = source_check(&plan->weights[i][part].bias, NULL, err);
        }
    return rc;
}

static int check_memory(const struct tower_plan *plan, const struct model *m,
                        struct trit_error *err)
{
    const uint64_t needed = model_host_weights(m, weight_bytes(plan));
    if (needed > memory_limit())
        return fail(err, TRIT_E_NOMEM,
                    "%s: with its vision tower the weights need %" PRIu64
                    " MiB, and this process may use %" PRIu64 "; choose a smaller model",
                    m->checkpoint->path, needed >> 20, memory_limit() >> 20);
    return 0;
}

int tower_new(struct tower **out, struct model *m, const char *mmproj, bool quantize,
              struct trit_error *err)
{
    struct tower *t = calloc(1, sizeof *t);
    int rc = t ? tower_plan_new(&t->plan, m->checkpoint, mmproj, quantize, err) : fail_nomem(err);
    for (size_t i = 0; !rc && gguf_file(&m->mmproj, i); i++)
        rc = file_check_same(gguf_file(&m->mmproj, i), gguf_file(&t->plan->gguf, i), err);
    if (!rc)
        rc = check_memory(t->plan, m, err);
    if (!rc)
        rc = read_weights(t, err);
    if (rc) {
        tower_free(t);
        return rc;
    }
    t->model = m;
    t->backend = m->backend;
    t->shape = t->plan->shape;
    const struct rope_params axis = {
        .dims = t->shape.head_dim / 2, .base = t->shape.rope_base, .factor = 1, .magnitude = 1};
    rope_init(&t->rope, &axis, NULL);
    *out = t;
    return 0;
}

void tower_free(struct tower *tower)
{
    if (!tower)
        return;
    for (size_t i = 0; i < tower->shape.layers; i++)
        free_weights(tower->backend, tower->layers[i], PART_COUNT);
    tower_plan_free(tower->plan);
    free(tower->positions);
    free(tower);
}
