/* These calls concern a model's engine as a whole: its counters, its memory and its cache. */
#include <stdlib.h>

#include "engine/model.h"

/* Counters */

struct engine_stats engine_stats(struct trit_model *model)
{
    struct engine *e = &engine_loop(model)->engine;
    monitor_enter(&e->showing);
    const struct engine_stats stats = e->shown;
    monitor_leave(&e->showing);
    return stats;
}

bool engine_device_lost(struct trit_model *model)
{
    return engine_stats(model).device_lost;
}

/* Memory */

void engine_limit_memory(struct trit_model *model, uint64_t bytes)
{
    ledger_set_limit(&engine_loop(model)->engine.ledger, bytes);
}

void engine_promise_memory(struct trit_model *model, uint64_t bytes)
{
    struct loop *l = engine_loop(model);
    l->engine.promised = bytes;
    loop_wake(l);
}

/* Idle work */

struct prefetch {
    struct idle_job *job;
    size_t *cached;
};

static void start_prefetch(struct loop *l, void *user)
{
    const struct prefetch *p = user;
    *p->cached = idle_work_load(&l->idle_work, p->job);
}

int engine_prefetch(struct trit_model *model, const struct tenant *tenant,
                    const struct trit_prompt *prompt, size_t *cached, struct trit_error *err)
{
    struct prefetch p = {NULL, cached};
    *cached = 0;
    int rc = engine_check_prompt(model, prompt, err);
    if (!rc)
        rc = idle_job_new(&p.job, tenant, prompt, err);
    if (!rc)
        loop_call(engine_loop(model), start_prefetch, &p);
    return rc;
}

void engine_suspend_idle_work(struct trit_model *model, bool suspended)
{
    struct loop *l = engine_loop(model);
    if (atomic_exchange(&l->idle_work.suspended, suspended) != suspended)
        loop_wake(l);
}

/* Eviction */

struct eviction {
    struct loop *loop;
    const struct tenant *tenant;
    struct keys prefix;
    size_t freed;
    struct trit_error error;
    bool answered;
};

/* A task that holds the prefix goes on, but must not put it back. */
static void bar_tasks(struct engine *e, const struct eviction *ev)
{
    for (enum task_state state = 0; state < TASK_STATES; state++)
        for (struct task *t = e->tasks[state].first; t; t = t->next) {
            /* A session's thread may be adding to its tokens while it is idle. */
            const bool moving = state == TASK_IDLE && t->has_own_thread;
            const struct keys held = {t->keys, moving ? t->sequence.length : t->length};
            if (held.count && tenant_equal(&t->cache.tenant, ev->tenant) &&
                keys_common(held, ev->prefix) == ev->prefix.count)
                t->uncacheable = true;
        }
}

static void end_eviction(void *user, size_t freed, const struct trit_error *failure)
{
    struct eviction *ev = user;
    ev->freed = freed;
    if (failure)
        ev->error = *failure;
    engine_show_stats(&ev->loop->engine);
    loop_answer(ev->loop, &ev->answered);
}

static void start_eviction(void *user)
{
    struct eviction *ev = user;
    ev->loop->engine.evictions++;
    idle_work_drop(&ev->loop->idle_work, ev->tenant);
    history_forget(&ev->loop->engine.speculation.history, ev->tenant);
    bar_tasks(&ev->loop->engine, ev);
    cache_evict(ev->loop->engine.cache, ev->tenant, ev->prefix, end_eviction, ev);
}

static int make_keys(struct trit_model *model, const struct trit_prompt *prefix, uint64_t *keys,
                     struct trit_error *err)
{
    struct placed_images images = {0};
    for (size_t i = 0; i < prefix->count; i++)
        keys[i] = (uint32_t)prefix->tokens[i];
    int rc = images_check(&engine_loop(model)->engine.vision_encoder, prefix->images,
                          prefix->n_images, prefix->count, err);
    for (size_t i = 0; !rc && i < prefix->n_images; i++)
        rc = placed_images_add(&images, &prefix->images[i], keys, err);
    placed_images_cut(&images, 0);
    return rc;
}

int engine_evict(struct trit_model *model, const struct tenant *tenant,
                 const struct trit_prompt *prefix, size_t *freed, struct trit_error *err)
{
    uint64_t *keys = calloc(prefix->count + 1, sizeof *keys);
    struct eviction ev = {
        .loop = engine_loop(model), .tenant = tenant, .prefix = {keys, prefix->count}};
    int rc = keys ? make_keys(model, prefix, keys, err) : fail_nomem(err);
    if (!rc) {
        loop_post(ev.loop, &(struct loop_command){.run = start_eviction, .user = &ev});
        loop_await(ev.loop, &ev.answered);
        rc = ev.error.status ? fail(err, ev.error.status, "%s", ev.error.message) : 0;
    }
    if (freed)
        *freed = ev.freed;
    free(keys);
    return rc;
}

int trit_cache_evict(struct trit_model *model, const struct trit_prompt *prefix, size_t *freed,
                     struct trit_error *err)
{
    return engine_evict(model, &(struct tenant){0}, prefix, freed, err);
}

/* For benchmarks and tests */

struct reset {
    size_t tokens, parallel;
};

static void reset_cache(struct loop *l, void *user)
{
    const struct reset *reset = user;
    idle_work_drop(&l->idle_work, NULL);
    history_forget(&l->engine.speculation.history, NULL);
    cache_reset(l->engine.cache, reset->tokens);
    l->engine.parallel = reset->parallel ? reset->parallel : SIZE_MAX;
    l->engine.admission_due = true;
}

void engine_reset_cache(struct trit_model *model, size_t tokens, size_t parallel)
{
    loop_call(engine_loop(model), reset_cache, &(struct reset){tokens, parallel});
}

static void set_drafter(struct loop *l, void *drafter)
{
    speculation_replace(&l->engine.speculation, drafter);
}

void engine_set_drafter(struct trit_model *model, struct drafter *drafter)
{
    loop_call(engine_loop(model), set_drafter, drafter);
}

static void set_profile(struct loop *l, void *profile)
{
    model_profile(l->engine.model, profile);
}

void engine_profile(struct trit_model *model, struct profile *profile)
{
    loop_call(engine_loop(model), set_profile, profile);
}

static void set_held(struct loop *l, void *held)
{
    l->held = *(bool *)held;
}

void engine_hold(struct trit_model *model, bool held)
{
    loop_call(engine_loop(model), set_held, &held);
}

static void step_once(struct loop *l, void *moved)
{
    idle_work_step(&l->idle_work);
    *(bool *)moved = loop_step(l);
}

bool engine_step(struct trit_model *model)
{
    bool moved = false;
    loop_call(engine_loop(model), step_once, &moved);
    return moved;
}
