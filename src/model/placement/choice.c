#include "model/placement/choice.h"

#include <stdlib.h>

#include "model/placement/probe.h"
#include "model/placement/ranking.h"

/* The CPU has answered with a model of fewer parameters before a GPU's driver has started. */
static const uint64_t LEAST_PARAMETERS = 200000000;

/* All that a choice is made from. */
struct contest {
    const struct checkpoint *c;
    const struct trit_model_options *options;
    struct model_shape shape;
    struct device_needs needs;
    struct candidate *candidates;
    size_t count;
    struct layer_times cpu;
    bool cpu_asked, cpu_timed;
};

/* A card that works through CUDA is not timed again through Vulkan, which is the slower there. */
static bool is_entered(const struct contest *t, const struct device *d)
{
    for (const struct candidate *c = t->candidates; c < t->candidates + t->count; c++)
        if (!c->fault.status && !strcmp(c->device->model, d->model) &&
            strcmp(c->device->driver, d->driver) != 0 &&
            span_starts_with(span_of(c->device->name), gpu_api_name(GPU_CUDA)))
            return true;
    return false;
}

/* A driver that is not installed is no fault worth telling. */
static void enter(struct contest *t, const struct device *d)
{
    if (d->software || d->fault.status == TRIT_E_NOT_FOUND || is_entered(t, d))
        return;
    struct candidate *c = &t->candidates[t->count++];
    *c = (struct candidate){.device = d, .fault = d->fault};
    if (c->fault.status || device_check_room(d->memory.bytes, &t->needs, &c->fault))
        return;
    c->layers = memory_plan_place(t->c, t->options, &d->memory).gpu_layers;
    probe_time(&c->times, d, &t->shape, &t->needs.kernels, t->options, &c->fault);
}

/* The devices must outlive the contest. */
static int enter_all(struct contest *t, const struct device *devices, size_t count,
                     struct trit_error *err)
{
    struct candidate *more = realloc(t->candidates, (t->count + count + 1) * sizeof *more);
    if (!more)
        return fail_nomem(err);
    t->candidates = more;
    for (size_t i = 0; i < count; i++)
        enter(t, &devices[i]);
    return 0;
}

static bool any_works(const struct contest *t)
{
    for (size_t i = 0; i < t->count; i++)
        if (!t->candidates[i].fault.status)
            return true;
    return false;
}

/* Returns NULL if the CPU has no rival, or could not be timed. */
static const struct layer_times *cpu_times(struct contest *t)
{
    if (!t->cpu_asked && any_works(t)) {
        t->cpu_asked = true;
        t->cpu_timed = !probe_time(&t->cpu, NULL, &t->shape, &t->needs.kernels, t->options, NULL);
    }
    return t->cpu_timed ? &t->cpu : NULL;
}

static bool has_clear_winner(struct contest *t)
{
    for (size_t i = 0; i < t->count; i++)
        if (is_clear_winner(&t->candidates[i], cpu_times(t), &t->shape))
            return true;
    return false;
}

static int decide(struct device_choice *out, struct contest *t, struct trit_error *err)
{
    struct bytes why = {0};
    if (!t->count)
        return 0;
    const struct candidate *best =
        rank_candidates(t->candidates, t->count, cpu_times(t), &t->shape, &why);
    if (best)
        out->gpu = *best->device;
    snprintf(out->why, sizeof out->why, "%s", bytes_span(&why).data);
    const int rc = why.failed ? fail_nomem(err) : 0;
    bytes_free(&why);
    return rc;
}

/* Tells whether the model would fit on a GPU that is too full of other models to be timed now. */
static bool is_crowded(const struct candidate *c)
{
    return c->layers && c->fault.status == TRIT_E_NOMEM;
}

/* The GPU has been the best for another model, so it is taken if it is crowded. */
static int choose_again(struct device_choice *out, struct contest *t, const struct device *gpu,
                        struct trit_error *err)
{
    const int rc = enter_all(t, gpu, 1, err);
    if (rc || !t->count || !is_crowded(t->candidates))
        return rc ? rc : decide(out, t, err);
    out->gpu = *gpu;
    snprintf(out->why, sizeof out->why, "auto chose %s (%s), as it did for an earlier model",
             gpu->model, gpu->name);
    return 0;
}

/* A clear winner ends the search. The next driver would delay every start, and the first one by
 * many seconds, as it compiles kernels for an integrated GPU that cannot win. */
static int choose_among_all(struct device_choice *out, struct contest *t, struct trit_error *err)
{
    struct device_list lists[GPU_API_COUNT] = {0};
    int rc = 0;
    for (enum gpu_api api = 0; !rc && api < GPU_API_COUNT && !has_clear_winner(t); api++) {
        rc = probe_list(&lists[api], api, t->options, err);
        if (!rc)
            rc = enter_all(t, lists[api].items, lists[api].count, err);
    }
    if (!rc)
        rc = decide(out, t, err);
    for (enum gpu_api api = 0; api < GPU_API_COUNT; api++)
        free(lists[api].items);
    return rc;
}

int device_choose(struct device_choice *out, const struct checkpoint *c,
                  const struct trit_model_options *options, const struct device *only,
                  struct trit_error *err)
{
    struct gpu_options named = {0};
    *out = (struct device_choice){0};
    if (options->device && gpu_parse_name(options->device, &named)) {
        if (only)
            out->gpu = *only;
        else
            device_describe(&out->gpu, &named);
        out->gpu.memory.named = true;
        return 0;
    }
    if (!device_is_auto(options) || options->isa || !os_may_have_gpu())
        return 0;
    if (!only && !options->gpu_layers && c->parameters < LEAST_PARAMETERS)
        return 0;
    struct contest t = {c, options, model_shape_of(c), .needs = memory_plan_needs(c, options)};
    const int rc = only ? choose_again(out, &t, only, err) : choose_among_all(out, &t, err);
    free(t.candidates);
    return rc;
}

/* Loading */

/* If the GPU is refused, *choice becomes the CPU, and the GPU will be checked and timed afresh. */
static int try_choice(struct model **out, const struct checkpoint *c,
                      const struct trit_model_options *options, struct device_choice *choice,
                      struct trit_error *err)
{
    struct trit_error why = {0};
    const struct model_kernels kernels = memory_plan_needs(c, options).kernels;
    const int rc = model_load_on(out, c, options, choice, &kernels, &why);
    if (rc != MODEL_GPU_REFUSED)
        return rc ? fail(err, rc, "%s", why.message) : 0;
    const struct model_shape shape = model_shape_of(c);
    probe_forget(&choice->gpu, &shape, &kernels, options);
    snprintf(choice->why, sizeof choice->why, "auto chose the CPU; not %s: %s", choice->gpu.name,
             why.message);
    choice->gpu = (struct device){0};
    return rc;
}

int device_load_model(struct model **out, const struct checkpoint *c,
                      const struct trit_model_options *options, const struct device_choice *choice,
                      struct trit_error *err)
{
    struct device_choice tried = choice ? *choice : (struct device_choice){0};
    int rc = MODEL_GPU_REFUSED;
    /* A second choice is made without the cached times, and so finds the fault itself. */
    for (size_t choices = choice || !device_is_auto(options) ? 0 : 2; rc == MODEL_GPU_REFUSED;) {
        rc = choices ? device_choose(&tried, c, options, NULL, err) : 0;
        choices -= choices > 0;
        if (!rc)
            rc = try_choice(out, c, options, &tried, err);
    }
    return rc;
}
