/* The stages that time the passes of a model with the 27B's shape and random weights. */
#include "base/system.h"
#include "tools/doctor/shapes.h"
#include "tools/doctor/stages.h"

enum {
    LAYER_STEP = 4, /* The pattern of layers repeats after so many. */
    PROMPT_TOKENS = 512,
    SMALL_BATCH = 20,
    SPARE_BYTES = 768 << 20, /* These are for working memory and a sequence. */
};

/* A model has fewer layers if a prompt would take longer than this. */
static const double PROMPT_SECONDS = 4;
/* A layout takes at most this many times the bytes of its packing. */
static const double LAYOUT_GROWTH = 1.08;

/* A case with 0 rows has a whole batch. */
static const struct timed_case {
    const char *name;
    struct timed_pass pass;
    bool small, split; /* It is also run on the small model, and on a split one. */
} CASES[] = {
    {"decode", {1, 1, 0, LOGITS_ALL}, .small = true, .split = true},
    {"prefill", {1, 0, 0, LOGITS_LAST}, .small = true, .split = true},
    {"check drafts", {1, 2, 0, LOGITS_ALL}, .small = false},
    {"check drafts", {1, 3, 0, LOGITS_ALL}, .small = false},
    {"check drafts", {1, 4, 0, LOGITS_ALL}, .small = false},
    {"check drafts", {1, 5, 0, LOGITS_ALL}, .small = true, .split = true},
    {"check drafts", {1, 6, 0, LOGITS_ALL}, .small = false},
    {"check drafts", {1, 8, 0, LOGITS_ALL}, .small = false},
    {"check drafts", {1, 12, 0, LOGITS_ALL}, .small = false},
    {"check drafts", {1, 16, 0, LOGITS_ALL}, .small = false},
    {"decode", {2, 1, 0, LOGITS_ALL}, .small = true},
    {"decode", {16, 1, 0, LOGITS_ALL}, .small = false},
    {"decode", {64, 1, 0, LOGITS_ALL}, .small = false},
    {"decode", {1, 1, 512, LOGITS_ALL}, .small = true},
    {"decode", {1, 1, 8192, LOGITS_ALL}, .small = false},
    {"decode", {1, 1, 65536, LOGITS_ALL}, .small = false},
    {"check drafts", {1, 5, 65536, LOGITS_ALL}, .small = false},
    {"prefill", {1, 0, 8192, LOGITS_LAST}, .small = false},
};

struct trial_run {
    const struct exam *e;
    struct capacity capacity;
    struct model *m;
    double share;        /* The model has this part of the 27B's layers and head. */
    double step_seconds; /* A plain step of decoding takes this long. */
    bool split;
};

static bool is_within(const struct model_shape *s, const struct capacity *c)
{
    const struct packing_info *p = packing_info(s->packing);
    const double in_layers = model_shape_layer_weights(s) * (double)s->layers;
    const double weights = in_layers + (double)s->vocabulary * (double)s->embd;
    const double bytes = weights * (double)p->block_bytes / (double)p->block_values;
    return LAYOUT_GROWTH * bytes + SPARE_BYTES <= (double)c->memory &&
           PROMPT_TOKENS * in_layers / c->rate <= PROMPT_SECONDS;
}

/* The head shrinks with the layers, so that the times stay in proportion. */
static int fit_shape(struct model_shape *shape, struct trial_run *r, enum packing packing,
                     struct trit_error *err)
{
    const struct model_shape whole = known_shape(SHAPE_27B, packing);
    *shape = r->capacity.small ? known_shape(SHAPE_SMALL, packing) : whole;
    r->share = 1;
    if (r->capacity.small)
        return exam_note(r->e, err, "The model is a tiny one, not the 27B.");
    while (shape->layers > LAYER_STEP && !is_within(shape, &r->capacity)) {
        shape->layers -= LAYER_STEP;
        shape->vocabulary = whole.vocabulary * shape->layers / whole.layers;
    }
    r->share = (double)shape->layers / (double)whole.layers;
    if (shape->layers == whole.layers)
        return exam_note(r->e, err, "The model has the 27B's shape, and random weights.");
    return exam_note(r->e, err,
                     "The model has %zu of the 27B's %zu layers, and random weights, for want of "
                     "time or memory. Its tokens a second are scaled to all of them.",
                     shape->layers, whole.layers);
}

static bool has_room(const struct trial_run *r, const struct timed_pass *p)
{
    const struct memory_plan *plan = &r->m->plan;
    const struct footprint *f = &plan->on[plan->gpu_layers ? MEMORY_GPU : MEMORY_HOST];
    const uint64_t sequences = p->streams * footprint_sequence(f, p->depth + p->rows);
    return f->weights + f->working + sequences + SPARE_BYTES / 4 <= r->capacity.memory;
}

static int time_case(struct trial_run *r, const struct timed_case *c, struct trit_error *err)
{
    struct timed_pass p = c->pass;
    p.rows = p.rows ? p.rows : r->m->batch;
    double seconds = 0;
    if (p.streams * p.rows > r->m->batch)
        return 0;
    int rc = has_room(r, &p) ? time_pass(r->m, &p, exam_budget(&r->capacity), &seconds, err)
                             : TRIT_E_NOMEM;
    if (rc == TRIT_E_NOMEM)
        return exam_note(r->e, err, "There is no room to %s with %zu stream%s at a depth of %zu.",
                         c->name, p.streams, p.streams == 1 ? "" : "s", p.depth);
    if (rc)
        return rc;
    r->step_seconds = c == CASES ? seconds : r->step_seconds;
    const struct json_field fields[] = {
        {"pass", json_string(c->name)},
        {"streams", json_size(p.streams)},
        {"rows", json_size(p.rows)},
        {"depth", json_size(p.depth)},
        {"ms", exam_figure(1e3 * seconds)},
        {"plain steps", exam_figure(seconds / r->step_seconds)},
        {"tokens/s", exam_figure((double)(p.streams * p.rows) * r->share / seconds)},
    };
    return exam_row(r->e, "passes", fields, COUNT_OF(fields), err);
}

/* Without a budget the pass runs just once, and the profile covers that. */
static int profile_case(const struct trial_run *r, const struct timed_case *c,
                        struct trit_error *err)
{
    struct timed_pass p = c->pass;
    struct profile profile = {0};
    p.rows = p.rows ? p.rows : r->m->batch;
    model_profile(r->m, &profile);
    int rc = time_pass(r->m, &p, 0, &(double){0}, err);
    model_profile(r->m, NULL);
    for (enum operation op = 0; !rc && op < OP_COUNT; op++) {
        if (!profile.calls[op])
            continue;
        const struct json_field fields[] = {
            {"pass", json_string(c->name)},
            {"kernel", json_string(operation_name(op))},
            {"launches", json_size(profile.calls[op])},
            {"ms, with a wait for each", exam_figure(1e3 * profile.seconds[op])},
        };
        rc = exam_row(r->e, "profile", fields, COUNT_OF(fields), err);
    }
    return rc;
}

static int time_cases(struct trial_run *r, struct trit_error *err)
{
    int rc = 0;
    for (const struct timed_case *c = CASES; !rc && c < CASES + COUNT_OF(CASES); c++)
        if ((c->small || !r->capacity.small) && (c->split || !r->split))
            rc = time_case(r, c, err);
    for (const struct timed_case *c = CASES; !rc && c < CASES + COUNT_OF(CASES); c++)
        if (c->split && !r->split)
            rc = profile_case(r, c, err);
    return rc;
}

static int load_and_time(struct trial_run *r, const struct model_shape *shape,
                         struct trit_error *err)
{
    const struct trit_model_options options = {
        .device = r->e->device,
        .context = PROMPT_TOKENS,
        .batch = r->capacity.small ? SMALL_BATCH : 0,
        .speculation = TRIT_SPEC_OFF,
        .gpu_layers = r->split ? shape->layers / 2 : shape->layers,
    };
    struct checkpoint *c = NULL;
    int rc = random_model_open(&c, shape, err);
    if (!rc)
        rc = model_load(&r->m, c, &options, err);
    if (!rc && r->split)
        rc = exam_note(r->e, err, "Half of its layers are on the CPU.");
    if (!rc)
        rc = time_cases(r, err);
    model_free(r->m);
    random_model_close(c);
    return rc;
}

static int examine(const struct exam *e, bool split, struct trit_error *err)
{
    struct trial_run r = {.e = e, .split = split};
    struct model_shape shape;
    struct trit_error why = {0};
    enum packing packing = 0;
    while (packing < PACK_OPAQUE && strcmp(packing_info(packing)->name, e->argument) != 0)
        packing++;
    int rc = packing == PACK_OPAQUE ? fail(&why, TRIT_E_ARGUMENT, "the request names no packing")
                                    : exam_capacity(&r.capacity, e, &why);
    if (split && r.capacity.memory > memory_available()) /* The host then gives half of that. */
        r.capacity.memory = memory_available();
    if (!rc)
        rc = fit_shape(&shape, &r, packing, &why);
    if (!rc)
        rc = load_and_time(&r, &shape, &why);
    if (rc == TRIT_E_NOMEM)
        return exam_note(e, err, "Skipped: %s.", why.message);
    return rc ? fail(err, rc, "%s", why.message) : 0;
}

int examine_speed(const struct exam *e, struct trit_error *err)
{
    return examine(e, false, err);
}

int examine_split(const struct exam *e, struct trit_error *err)
{
    return examine(e, true, err);
}
