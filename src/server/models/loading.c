/* Loading and unloading weights. */
#include <stdio.h>

#include "base/clock.h"
#include "engine/engine.h"
#include "server/models/models.h"

static void set_residence(struct models *all, struct served *m, enum residence residence)
{
    monitor_enter(&all->monitor);
    m->users += m->residence == MODEL_UNLOADED;
    m->residence = residence;
    m->used = clock_seconds();
    monitor_leave(&all->monitor);
}

void models_unload(struct models *all, struct served *m)
{
    if (m->residence == MODEL_UNLOADED)
        return;
    if (m->residence == MODEL_LOADED)
        server_log(all->settings, "unloaded %s", m->id);
    for (size_t i = 0; i < all->settings->slots; i++)
        slot_empty(all, &m->slots[i]);
    token_index_free(m->index);
    trit_model_close(m->weights);
    m->index = NULL;
    m->weights = NULL;
    budget_return_freed();
    set_residence(all, m, MODEL_UNLOADED);
    models_release(all, m);
}

/* The least recently used of the loaded models but `keep`, and how many those are. */
static struct served *oldest(struct models *all, const struct served *keep, size_t *count)
{
    struct served *found = NULL;
    *count = 0;
    monitor_enter(&all->monitor);
    for (struct served *m = all->open; m; m = m->next) {
        if (m == keep || m->residence != MODEL_LOADED)
            continue;
        ++*count;
        if (!found || m->used < found->used)
            found = m;
    }
    monitor_leave(&all->monitor);
    return found;
}

bool models_unload_oldest(struct models *all, const struct served *keep)
{
    size_t count;
    struct served *m = oldest(all, keep, &count);
    if (m)
        models_unload(all, m);
    return count;
}

static int make_room(struct models *all, const struct served *m, struct trit_error *err)
{
    if (!budget_room(all, m))
        return budget_refuse(all, m, 1, err);
    uint64_t need = budget_model(all, m) + budget_slot(m, 1);
    size_t count;
    while (oldest(all, m, &count) &&
           (count >= all->settings->max_models || budget_used(all) + need > budget_total(all)))
        models_unload_oldest(all, m);
    return 0;
}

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

static void announce(const struct models *all, const struct served *m, double seconds)
{
    const struct trit_model_info *info = trit_model_info(m->weights);
    bool fitted = !all->settings->engine.context && m->context < m->checkpoint->hp.context;
    if (info->notice)
        server_log(all->settings, "note: %s", info->notice);
    server_log(
        all->settings, "loaded %s in %.1f s: %s %s, %s kernels, %zu thread%s, context of %zu%s",
        m->id, seconds, info->architecture, info->packing, info->kernels, info->threads,
        info->threads == 1 ? "" : "s", m->context, fitted ? " (as much as the memory holds)" : "");
    if (!m->chat)
        server_log(all->settings, "note: %s", m->no_chat.message);
}

static int load_weights(struct models *all, struct served *m, struct trit_progress progress,
                        struct trit_error *err)
{
    struct trit_model_options options = all->settings->engine;
    options.context = m->context;
    options.progress = progress;
    int rc = trit_model_open(&m->weights, m->path, &options, err);
    if (rc)
        return rc;
    const struct checkpoint *loaded = engine_checkpoint(m->weights);
    if (loaded->hp.vocabulary != m->checkpoint->hp.vocabulary ||
        loaded->memory_bytes != m->checkpoint->memory_bytes)
        return fail(err, TRIT_E_IO, "%s: changed while it was being loaded; try again", m->path);
    return all->settings->warm_up ? warm_up(m->weights, err) : 0;
}

int models_load(struct models *all, struct served *m, struct trit_progress progress,
                struct trit_error *err)
{
    if (m->residence == MODEL_LOADED) {
        set_residence(all, m, MODEL_LOADED); /* as the most recently used */
        return 0;
    }
    int rc = make_room(all, m, err);
    if (rc)
        return rc;
    double start = clock_seconds();
    set_residence(all, m, MODEL_LOADING);
    rc = load_weights(all, m, progress, err);
    if (rc) {
        models_unload(all, m);
        return rc;
    }
    set_residence(all, m, MODEL_LOADED);
    announce(all, m, clock_seconds() - start);
    return 0;
}
