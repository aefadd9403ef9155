/* From a name to an open model. */
#include "server/models/models.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/os/os.h"
#include "model/vision/vision.h"
#include "server/models/library.h"

static void served_free(struct model_entry *m)
{
    chat_close(m->chat);
    tokenizer_free(m->tokenizer);
    checkpoint_close(m->checkpoint);
    sidecars_free(&m->sidecars);
    free(m->path);
    free(m->id);
    free(m);
}

/* A model with no usable template of its own still completes raw prompts. */
static int open_template(struct model_entry *m, const struct server_settings *s,
                         struct trit_error *err)
{
    int rc = chat_open(&m->chat, m->tokenizer, s->template_file, &m->no_chat);
    if (!rc)
        return call_format_detect(m->chat, s->variables, &m->call_format, err);
    if (s->template_file || rc == TRIT_E_NOMEM)
        return fail(err, rc, "%s", m->no_chat.message);
    if (rc == TRIT_E_NOT_FOUND)
        error_set(&m->no_chat, rc,
                  "%s: has no chat template; use /v1/completions, or start the server with "
                  "--chat-template-file",
                  m->id);
    return 0;
}

/* Sidecars */

static bool is_first(const struct models *all, const struct model_entry *m)
{
    return all->first_path && library_same_file(m->path, all->first_path);
}

/* The files that the user named belong to the first model. */
static struct trit_model_options asked_options(const struct models *all,
                                               const struct model_entry *m)
{
    struct trit_model_options options = all->settings->engine;
    if (!is_first(all, m))
        options.mmproj = options.drafter = options.key_bias = NULL;
    if (all->settings->no_vision)
        options.mmproj = NULL;
    return options;
}

struct trit_model_options model_entry_options(const struct models *all, const struct model_entry *m)
{
    struct trit_model_options options = asked_options(all, m);
    options.mmproj = m->no_vision.status ? NULL : m->sidecars.mmproj;
    options.drafter = m->sidecars.drafter;
    return options;
}

/* The tower is counted with the activations of the largest image. */
static int probe_tower(const struct server_settings *s, struct model_entry *m,
                       struct trit_error *err)
{
    struct vision_info tower;
    int rc = vision_probe(&tower, m->checkpoint, m->sidecars.mmproj, !s->engine.no_quantize, err);
    if (rc)
        return rc;
    size_t most = s->image_max_tokens ? s->image_max_tokens : IMAGE_DEFAULT_TOKENS;
    m->tower_bytes = tower.memory_bytes + most * tower.bytes_per_token;
    m->image_limits = image_limits_of(tower.min_pixels, tower.max_pixels, s->image_min_tokens,
                                      s->image_max_tokens);
    return 0;
}

/* A model serves text whatever is wrong with its tower, unless the user named that tower. */
static int find_tower(const struct server_settings *s, struct model_entry *m, bool named,
                      struct trit_error *err)
{
    struct trit_error why = {.message = "the server was started with --no-mmproj"};
    int rc = s->no_vision ? TRIT_E_ARGUMENT : probe_tower(s, m, &why);
    if (!rc)
        return 0;
    if (named || rc == TRIT_E_NOMEM)
        return fail(err, rc, "%s", why.message);
    if (m->sidecars.remote_mmproj)
        error_set(&why, rc,
                  "its vision tower is not downloaded; run `trit pull %s`, and restart the server",
                  m->sidecars.remote_mmproj);
    error_set(&m->no_vision, rc, "%s: takes no images: %s", m->id, why.message);
    return 0;
}

static int find_sidecars(const struct models *all, struct model_entry *m, struct trit_error *err)
{
    struct trit_model_options asked = asked_options(all, m);
    int rc = sidecars_find(&m->sidecars, m->path, &asked, !all->settings->no_vision, err);
    struct stat file;
    if (!rc && m->sidecars.drafter && !stat(m->sidecars.drafter, &file))
        m->drafter_bytes = (uint64_t)file.st_size;
    return rc ? rc : find_tower(all->settings, m, asked.mmproj, err);
}

/* Opening */

/* Without -c, the context is what the memory could hold, so that clients are told the truth. */
static size_t fit_context(struct models *all, const struct model_entry *m)
{
    size_t full = m->checkpoint->hp.context, asked = all->settings->engine.context;
    size_t fitted = asked ? asked : budget_room(all, m, false);
    return fitted ? min_size(fitted, full) : full;
}

static int read_parts(struct models *all, struct model_entry *m, struct trit_error *err)
{
    const struct server_settings *s = all->settings;
    int rc = checkpoint_open(&m->checkpoint, m->path, !s->engine.no_quantize, err);
    if (!rc)
        rc = engine_read_tokenizer(&m->tokenizer, m->checkpoint, err);
    if (!rc)
        rc = sampling_from_checkpoint(&m->sampling, m->checkpoint, err);
    if (!rc)
        rc = open_template(m, s, err);
    if (!rc)
        rc = find_sidecars(all, m, err);
    if (rc)
        return rc;
    budget_place(all, m);
    m->context = fit_context(all, m);
    return 0;
}

static int open_model(struct models *all, const char *id, const char *path,
                      struct model_entry **out, struct trit_error *err)
{
    struct model_entry *m = calloc(1, sizeof *m);
    if (!m)
        return fail_nomem(err);
    m->id = strdup(id);
    m->path = strdup(path);
    m->entry = catalog_by_path(path);
    m->sampling = sampling_defaults();
    m->users = 1;
    int rc = m->id && m->path ? read_parts(all, m, err) : fail_nomem(err);
    if (rc) {
        served_free(m);
        return rc;
    }
    monitor_enter(&all->monitor);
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
    bool last = !--m->users;
    struct model_entry **link = &all->open;
    while (*link != m)
        link = &(*link)->next;
    if (last)
        *link = m->next;
    monitor_leave(&all->monitor);
    if (last) {
        served_free(m);
        os_trim_memory();
    }
}

/* An open model with this id or this path, either of which may be NULL. */
static struct model_entry *share(struct models *all, const char *id, const char *path)
{
    monitor_enter(&all->monitor);
    struct model_entry *m = all->open;
    while (m && !(id && !strcmp(m->id, id)) && !(path && library_same_file(m->path, path)))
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
        if (m->residence == MODEL_UNLOADED || m->residence == MODEL_UNLOADING)
            continue;
        bool first = is_first(all, m);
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

static int share_or_open(struct models *all, const struct stored_model *listed,
                         struct model_entry **out, struct trit_error *err)
{
    *out = share(all, NULL, listed->path);
    if (*out)
        return 0;
    monitor_enter(&all->opening);
    *out = share(all, NULL, listed->path);
    int rc = *out ? 0 : open_model(all, listed->name, listed->path, out, err);
    monitor_leave(&all->opening);
    return rc;
}

int models_list(const struct models *all, struct store *out, struct trit_error *err)
{
    int rc = all->first_id ? library_add(out, all->first_id, all->first_path, err) : 0;
    return rc ? rc : library_list(out, all->settings->models_root, err);
}

static int acquire_listed(struct models *all, const struct store *library, const char *name,
                          bool exact, struct model_entry **out, struct trit_error *err)
{
    const struct stored_model *listed = name ? library_find(library, name) : NULL;
    if (!listed && !exact) {
        *out = share_loaded(all);
        if (*out)
            return 0;
        if (library->count && (all->first_id || library->count == 1))
            return share_or_open(all, &library->models[0], out, err);
    }
    if (listed)
        return share_or_open(all, listed, out, err);
    if (!library->count)
        return fail(err, TRIT_E_NOT_FOUND, "model: there are none; `trit pull` fetches one");
    return fail(err, TRIT_E_NOT_FOUND, "model: %s; name one of those at /v1/models, such as %s",
                name ? "there is none of that name" : "none was named, and none is loaded",
                library->models[0].name);
}

int models_acquire(struct models *all, const char *name, bool exact, struct model_entry **out,
                   struct trit_error *err)
{
    *out = name ? share(all, name, NULL) : exact ? NULL : share_loaded(all);
    if (*out)
        return 0;
    struct store library = {0};
    int rc = models_list(all, &library, err);
    if (!rc)
        rc = acquire_listed(all, &library, name, exact, out, err);
    store_free(&library);
    return rc;
}
