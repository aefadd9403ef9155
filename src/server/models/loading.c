#include "server/models/loading.h"

#include <assert.h>

#include "base/os/os.h"

/* One token touches the working space and wakes the threads, ahead of the first request. */
static int warm_up(struct trit_model *model, struct trit_error *err)
{
    struct trit_session *session = NULL;
    int rc = trit_session_new(&session, model, err);
    if (!rc)
        rc = trit_session_append(session, &(int32_t){0}, 1, NULL, err);
    trit_session_free(session);
    return rc;
}

static void announce(struct models *all, const struct model_entry *m, double seconds)
{
    const struct trit_model_info *info = trit_model_info(m->weights);
    size_t context = models_context(all, m);
    bool fitted = !all->settings->engine.context && context < m->checkpoint->hp.context;
    if (info->notice)
        log_printf(&all->settings->log, "note: %s", info->notice);
    log_printf(&all->settings->log,
               "loaded %s in %.1f s: %s %s on %s, %s kernels, %zu thread%s, speculation %s, %s"
               "context of %zu%s",
               m->id, seconds, info->architecture, info->packing, engine_device_phrase(m->weights),
               info->kernels, info->threads, info->threads == 1 ? "" : "s", info->speculation,
               m->no_vision.status ? "" : "images, ", context,
               fitted ? " (as much as the memory holds)" : "");
    if (!m->template)
        log_printf(&all->settings->log, "note: %s", m->no_template.message);
}

/* The engine waits for memory and never ends a reply for want of it, since the reservations see to
 * it that the memory comes. */
static int open_engine(struct models *all, struct model_entry *m, struct trit_progress progress,
                       struct trit_error *err)
{
    struct trit_model_options options = m->options;
    options.progress = progress;
    int rc = engine_open_with(&m->weights, m->checkpoint, m->tokenizer, &options, &m->choice, err);
    if (rc)
        return rc;
    monitor_enter(&all->monitor);
    m->plan = engine_weights(m->weights)->plan;
    monitor_leave(&all->monitor);
    engine_promise_memory(m->weights, UINT64_MAX);
    return all->settings->warm_up ? warm_up(m->weights, err) : 0;
}

static void set_residence(struct models *all, struct model_entry *m, enum residence residence)
{
    monitor_enter(&all->monitor);
    assert(m->residence == MODEL_LOADING || m->residence == MODEL_UNLOADING);
    m->residence = residence;
    m->has_tower = false;
    monitor_leave(&all->monitor);
}

/* Closing an engine may write its cache to disk. */
static void close_engine(struct models *all, struct model_entry *m)
{
    trit_model_close(m->weights);
    m->weights = NULL;
    os_trim_memory();
    set_residence(all, m, MODEL_UNLOADED);
}

int weights_load(struct models *all, struct model_entry *m, struct trit_progress progress,
                 struct trit_error *err)
{
    double start = clock_seconds();
    os_trim_memory();
    int rc = open_engine(all, m, progress, err);
    if (rc) {
        close_engine(all, m);
        return rc;
    }
    announce(all, m, clock_seconds() - start);
    if (all->settings->on_loaded)
        all->settings->on_loaded(all->settings->log.user, m->weights);
    set_residence(all, m, MODEL_LOADED);
    return 0;
}

void weights_unload(struct models *all, struct model_entry *m)
{
    log_printf(&all->settings->log, "unloaded %s", m->id);
    close_engine(all, m);
}

/* Counting */

static void add_counters(struct engine_stats *sum, const struct engine_stats *one)
{
    sum->passes += one->passes;
    sum->rows += one->rows;
    sum->segments += one->segments;
    sum->set_aside += one->set_aside;
    sum->restored_tokens += one->restored_tokens;
    sum->idle_tokens += one->idle_tokens;
    sum->images_encoded += one->images_encoded;
    sum->rounds += one->rounds;
}

struct engine_stats weights_stats(const struct models *all)
{
    struct engine_stats sum = all->retired;
    for (const struct model_entry *m = all->open; m; m = m->next) {
        if (m->residence != MODEL_LOADED)
            continue;
        struct engine_stats one = engine_stats(m->weights);
        add_counters(&sum, &one);
        sum.bytes += one.bytes;
        sum.cached_bytes += one.cached_bytes;
        sum.cached_tokens += one.cached_tokens;
        sum.checkpoints += one.checkpoints;
        sum.unsaved += one.unsaved;
        sum.idle_jobs += one.idle_jobs;
    }
    return sum;
}

void weights_retire(struct models *all, struct model_entry *m)
{
    assert(m->residence == MODEL_LOADED && !m->demand.count);
    struct engine_stats last = engine_stats(m->weights);
    add_counters(&all->retired, &last);
    m->residence = MODEL_UNLOADING;
}
