/* Loading and unloading weights. */
#include "base/os/os.h"
#include "server/models/models.h"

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

static void announce(const struct models *all, const struct model_entry *m, double seconds)
{
    const struct trit_model_info *info = trit_model_info(m->weights);
    bool fitted = !all->settings->engine.context && m->context < m->checkpoint->hp.context;
    if (info->notice)
        log_printf(&all->settings->log, "note: %s", info->notice);
    log_printf(&all->settings->log,
               "loaded %s in %.1f s: %s %s on %s%s, %s kernels, %zu thread%s, speculation %s, %s"
               "context of %zu%s",
               m->id, seconds, info->architecture, info->packing,
               strcmp(info->device, "CPU") ? "" : "the ", info->device, info->kernels,
               info->threads, info->threads == 1 ? "" : "s", info->speculation,
               m->no_vision.status ? "" : "images, ", m->context,
               fitted ? " (as much as the memory holds)" : "");
    if (!m->chat)
        log_printf(&all->settings->log, "note: %s", m->no_chat.message);
}

static int open_engine(struct models *all, struct model_entry *m, struct trit_progress progress,
                       struct trit_error *err)
{
    struct trit_model_options options = model_entry_options(all, m);
    options.context = m->context;
    options.progress = progress;
    int rc = engine_open_with(&m->weights, m->checkpoint, m->tokenizer, &options, err);
    if (!rc)
        m->on_gpu = engine_weights(m->weights)->plan.gpu_layers;
    return !rc && all->settings->warm_up ? warm_up(m->weights, err) : rc;
}

/* Closing an engine may write its cache to disk, so it too is done outside the monitor. */
static void close_engine(struct models *all, struct model_entry *m)
{
    m->residence = MODEL_UNLOADING;
    monitor_leave(&all->monitor);
    trit_model_close(m->weights);
    m->weights = NULL;
    os_trim_memory();

    monitor_enter(&all->monitor);
    m->residence = MODEL_UNLOADED;
    m->has_tower = false;
    monitor_notify(&all->monitor);
    monitor_leave(&all->monitor);
    models_release(all, m);
    monitor_enter(&all->monitor);
}

int weights_load(struct models *all, struct model_entry *m, struct trit_progress progress,
                 struct trit_error *err)
{
    double start = clock_seconds();
    m->users++;
    m->residence = MODEL_LOADING;
    m->used = start;
    budget_share(all); /* the others' caches shrink first */
    monitor_leave(&all->monitor);
    os_trim_memory();
    int rc = open_engine(all, m, progress, err);
    if (!rc)
        announce(all, m, clock_seconds() - start);
    monitor_enter(&all->monitor);
    if (rc)
        close_engine(all, m);
    else
        m->residence = MODEL_LOADED;
    return rc;
}

static void add_counters(struct engine_stats *sum, const struct engine_stats *one)
{
    sum->passes += one->passes;
    sum->rows += one->rows;
    sum->segments += one->segments;
    sum->set_aside += one->set_aside;
    sum->restored_tokens += one->restored_tokens;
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
        sum.running += one.running;
        sum.bytes += one.bytes;
        sum.cached_bytes += one.cached_bytes;
        sum.cached_tokens += one.cached_tokens;
        sum.checkpoints += one.checkpoints;
        sum.unsaved += one.unsaved;
    }
    return sum;
}

void weights_unload(struct models *all, struct model_entry *m)
{
    struct engine_stats last = engine_stats(m->weights);
    add_counters(&all->retired, &last);
    log_printf(&all->settings->log, "unloaded %s", m->id);
    close_engine(all, m);
}
