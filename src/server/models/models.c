#include "server/models/models.h"

#include <assert.h>
#include <string.h>

#include "base/os/os.h"
#include "model/placement/choice.h"
#include "server/models/model_list.h"

void models_init(struct models *all, const struct server_settings *settings)
{
    *all = (struct models){.settings = settings, .monitor = MONITOR_INIT};
    budget_init(&all->budget, settings, &all->open);
}

void models_destroy(struct models *all)
{
    assert(!all->open);
    budget_destroy(&all->budget);
    monitor_destroy(&all->monitor);
}

/* Sharing those that are open */

static bool is_first(const struct models *all, const char *path, const struct ollama_layers *layers)
{
    return all->first && model_is_same(all->first, path, layers);
}

/* A model whose file has been overwritten is opened anew. This is called within the monitor. */
static bool is_usable(struct model_entry *m)
{
    m->stale = m->stale || model_entry_is_stale(m);
    return !m->stale;
}

static bool matches(struct model_entry *m, const char *id, const struct stored_model *listed)
{
    return ((id && !strcmp(m->id, id)) || (listed && model_is_same(listed, m->path, &m->layers))) &&
           is_usable(m);
}

/* An open model that has this id or is the listed one. Either may be NULL. */
static struct model_entry *share(struct models *all, const char *id,
                                 const struct stored_model *listed)
{
    monitor_enter(&all->monitor);
    struct model_entry *m = all->open;
    while (m && !matches(m, id, listed))
        m = m->next;
    if (m)
        m->users++;
    monitor_leave(&all->monitor);
    return m;
}

/* The first model if it is loaded, else the one that was used last. */
static struct model_entry *share_loaded(struct models *all)
{
    struct model_entry *best = NULL;
    monitor_enter(&all->monitor);
    for (struct model_entry *m = all->open; m; m = m->next) {
        if (m->residence == MODEL_UNLOADED || m->residence == MODEL_UNLOADING || !is_usable(m))
            continue;
        bool first = is_first(all, m->path, &m->layers);
        if (first || !best || m->used > best->used)
            best = m;
        if (first)
            break;
    }
    if (best)
        best->users++;
    monitor_leave(&all->monitor);
    return best;
}

/* The budget covers one GPU, so once a model has chosen one, the others choose between it and the
 * CPU. A choice is made again if another model's has come between. */
static int choose_device(struct models *all, struct model_entry *m, struct trit_error *err)
{
    const struct device *chosen = &m->choice.gpu;
    struct device *budgeted = &all->budget.gpu;
    int rc = 0;
    for (bool settled = false; !rc && !settled;) {
        monitor_enter(&all->monitor);
        const struct device only = *budgeted;
        monitor_leave(&all->monitor);
        rc = device_choose(&m->choice, m->checkpoint, &m->options, only.memory.bytes ? &only : NULL,
                           err);
        monitor_enter(&all->monitor);
        settled = !chosen->memory.bytes || budgeted->memory.bytes == only.memory.bytes;
        if (chosen->memory.bytes && !budgeted->memory.bytes)
            *budgeted = *chosen;
        monitor_leave(&all->monitor);
    }
    return rc;
}

int models_open(struct models *all, const struct stored_model *listed, struct model_entry **out,
                struct trit_error *err)
{
    *out = share(all, NULL, listed);
    if (*out)
        return 0;
    struct model_entry *m;
    int rc = model_entry_open(&m, all->settings, listed,
                              is_first(all, listed->path, &listed->layers), err);
    if (rc)
        return rc;
    rc = choose_device(all, m, err);
    if (rc) {
        model_entry_free(m);
        return rc;
    }
    m->plan = memory_plan_place(m->checkpoint, &m->options, &m->choice.gpu.memory);
    monitor_enter(&all->monitor);
    m->users = 1;
    m->next = all->open;
    *out = all->open = m;
    monitor_leave(&all->monitor);
    return 0;
}

void models_release(struct models *all, struct model_entry *m)
{
    if (!m)
        return;
    monitor_enter(&all->monitor);
    assert(m->users);
    bool last = !--m->users;
    struct model_entry **link = &all->open;
    while (*link != m)
        link = &(*link)->next;
    if (last)
        *link = m->next;
    monitor_leave(&all->monitor);
    if (last) {
        assert(m->residence == MODEL_UNLOADED && !m->demand.count);
        model_entry_free(m);
        os_trim_memory();
    }
}

/* Names */

/* A server with keys has guests, who must not reach whatever else its operator has downloaded. */
int models_list(const struct models *all, struct store *out, struct trit_error *err)
{
    const struct server_settings *s = all->settings;
    bool chosen = all->first || s->models_root;
    int rc = all->first ? model_list_add(out, all->first, err) : 0;
    if (!rc && s->models_root)
        rc = model_list_add_root(out, s->models_root, err);
    return rc || (chosen && s->api_keys.count) ? rc : model_list_add_downloads(out, err);
}

static int refuse_name(const struct store *list, const char *name, struct trit_error *err)
{
    enum { MOST_BYTES = 300 };
    if (!list->models)
        return fail(err, TRIT_E_NOT_FOUND, "model: there are none; `trit pull` fetches one");
    struct bytes names = {0};
    size_t shown = 0;
    for (; shown < list->count && names.size < MOST_BYTES; shown++)
        if (model_list_find(list, list->models[shown].name) == &list->models[shown])
            bytes_printf(&names, "%s%s", shown ? ", " : "", list->models[shown].name);
    error_set(err, TRIT_E_NOT_FOUND, "model: %s; name one of those at /v1/models: %s%s",
              name ? "there is none of that name" : "none was named, and none is loaded",
              bytes_span(&names).data, shown < list->count ? " and more" : "");
    bytes_free(&names);
    return TRIT_E_NOT_FOUND;
}

static int find_listed(struct models *all, const struct store *list, const char *name, bool exact,
                       struct model_entry **out, struct store *to_open, struct trit_error *err)
{
    const struct stored_model *listed = name ? model_list_find(list, name) : NULL;
    bool has_default = all->first || list->count == 1;
    if (!listed && !exact && (!name || (has_default && !all->settings->models_root))) {
        *out = share_loaded(all);
        if (*out)
            return 0;
        listed = has_default ? list->models : NULL;
    }
    if (!listed)
        return refuse_name(list, name, err);
    *out = share(all, NULL, listed);
    return *out ? 0 : model_list_add(to_open, listed, err);
}

int models_find(struct models *all, const char *name, bool exact, struct model_entry **out,
                struct store *to_open, struct trit_error *err)
{
    name = name && *name ? name : NULL;
    *out = name ? share(all, name, NULL) : exact ? NULL : share_loaded(all);
    if (*out)
        return 0;
    struct store list = {0};
    int rc = models_list(all, &list, err);
    if (!rc)
        rc = find_listed(all, &list, name, exact, out, to_open, err);
    store_free(&list);
    return rc;
}

/* Memory */

size_t models_context(struct models *all, const struct model_entry *m)
{
    monitor_enter(&all->monitor);
    size_t context = budget_context(&all->budget, m);
    monitor_leave(&all->monitor);
    return context;
}

uint64_t models_sequence(struct models *all, const struct model_entry *m, size_t tokens)
{
    monitor_enter(&all->monitor);
    uint64_t bytes = budget_sequence(m, tokens);
    monitor_leave(&all->monitor);
    return bytes;
}

size_t models_room(struct models *all, const struct model_entry *m, bool images)
{
    monitor_enter(&all->monitor);
    size_t room = budget_room(&all->budget, m, images);
    monitor_leave(&all->monitor);
    return room;
}

int models_refuse(struct models *all, const struct model_entry *m, size_t tokens, bool images,
                  struct trit_error *err)
{
    monitor_enter(&all->monitor);
    int rc = budget_refuse(&all->budget, m, tokens, images, err);
    monitor_leave(&all->monitor);
    return rc;
}
