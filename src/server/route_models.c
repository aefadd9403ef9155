/* Listing, loading and unloading models. */
#include <string.h>

#include "base/os/os.h"
#include "server/handlers.h"
#include "server/model_steps.h"
#include "server/models/model_list.h"

/* One model. Its entry has the fields of OpenAI, llama-server and Anthropic together, so that a
 * client gets what it expects whatever headers a proxy passes on. */

/* These are known only of a model that is open. The packing is the one that runs, which may not be
 * the file's. This is called within the models' monitor. */
static json_t *add_shape(json_t *entry, struct models *all, const struct model_entry *m)
{
    const struct checkpoint *c = m->checkpoint;
    json_int_t context = (json_int_t)budget_context(&all->budget, m);
    entry = json_put(entry, "context_length", json_integer(context));
    entry = json_put(entry, "max_input_tokens", json_integer(context));
    entry = json_put(entry, "meta",
                     json_pack("{sI sI sI sI sI sI}", "n_ctx", context, "n_ctx_train",
                               (json_int_t)c->hp.context, "n_vocab", (json_int_t)c->hp.vocabulary,
                               "n_embd", (json_int_t)c->hp.embd, "n_params",
                               (json_int_t)c->parameters, "size", (json_int_t)c->file_bytes));
    entry = json_put(entry, "packing", json_string(packing_info(c->packing)->name));
    return json_put(entry, "memory_bytes", json_integer((json_int_t)budget_model(&all->budget, m)));
}

static json_t *file_json(const struct stored_model *listed)
{
    struct os_info file;
    struct tm when;
    char date[32] = "1970-01-01T00:00:00Z";
    os_path_info(listed->path, &file);
    if (clock_calendar(&when, file.modified.tv_sec, true))
        strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%SZ", &when);
    return json_pack("{so ss sI ss ss so ss ss sn}", "id", json_c_string(listed->name), "object",
                     "model", "created", (json_int_t)file.modified.tv_sec, "owned_by", "trit",
                     "type", "model", "display_name", json_c_string(listed->name), "created_at",
                     date, "lifecycle", "active", "max_input_tokens");
}

static json_t *model_json(struct models *all, const struct stored_model *listed, bool *resident)
{
    static const char *const RESIDENCES[] = {
        [MODEL_UNLOADED] = "unloaded",
        [MODEL_LOADING] = "loading",
        [MODEL_LOADED] = "loaded",
        [MODEL_UNLOADING] = "unloaded",
    };
    json_t *entry = file_json(listed);
    monitor_enter(&all->monitor);
    const struct model_entry *m = all->open;
    while (m && !model_is_same(listed, m->path, &m->layers))
        m = m->next;
    enum residence residence = m ? m->residence : MODEL_UNLOADED;
    if (m)
        entry = add_shape(entry, all, m);
    monitor_leave(&all->monitor);
    *resident = residence == MODEL_LOADING || residence == MODEL_LOADED;
    return json_put(entry, "status", json_pack("{ss}", "value", RESIDENCES[residence]));
}

/* The list */

/* The first model may be under the root too, and a name means the first that has it. */
static bool is_repeat(const struct models *all, const struct store *list,
                      const struct stored_model *listed)
{
    return model_list_find(list, listed->name) != listed ||
           (all->first && listed != list->models &&
            model_is_same(all->first, listed->path, &listed->layers));
}

/* Those that are loaded come first: clients take the first for the default. The list is one page.
 */
static json_t *list_json(struct models *all, const struct store *list)
{
    json_t *data = json_array();
    for (size_t i = 0, n_resident = 0; data && i < list->count; i++) {
        if (is_repeat(all, list, &list->models[i]))
            continue;
        bool resident;
        json_t *entry = model_json(all, &list->models[i], &resident);
        if (json_array_insert_new(data, resident ? n_resident++ : json_array_size(data), entry)) {
            json_decref(data);
            data = NULL;
        }
    }
    json_t *first = json_array_get(data, 0),
           *last = json_array_get(data, json_array_size(data) - 1);
    return json_pack("{ss sb sO? sO? so}", "object", "list", "has_more", false, "first_id",
                     json_object_get(first, "id"), "last_id", json_object_get(last, "id"), "data",
                     data);
}

static int list_models(struct route_context *ctx, struct trit_error *err)
{
    struct store list = {0};
    int rc = models_list(&ctx->server->models, &list, err);
    if (!rc)
        rc = route_reply(ctx, list_json(&ctx->server->models, &list), err);
    store_free(&list);
    return rc;
}

static int show_model(struct route_context *ctx, struct trit_error *err)
{
    const char *name = strstr(channel_path(ctx->channel), "/models/") + strlen("/models/");
    struct store list = {0};
    int rc = models_list(&ctx->server->models, &list, err);
    const struct stored_model *listed = rc ? NULL : model_list_find(&list, name);
    bool resident;
    if (listed)
        rc = route_reply(ctx, model_json(&ctx->server->models, listed, &resident), err);
    else if (!rc)
        rc = fail(err, TRIT_E_NOT_FOUND, "model: there is none of that name; see /v1/models");
    store_free(&list);
    return rc;
}

/* Anthropic's clients get their own form of an error. */
static int start_listing(struct route_context *ctx, route_fn *step)
{
    if (channel_header(ctx->channel, "anthropic-version"))
        ctx->adapter = &adapter_messages;
    return route_then(ctx, step_on(ON_WORKER, step));
}

int route_models(struct route_context *ctx, struct trit_error *err)
{
    (void)err;
    return start_listing(ctx, list_models);
}

int route_model(struct route_context *ctx, struct trit_error *err)
{
    (void)err;
    return start_listing(ctx, show_model);
}

/* Loading and unloading. The reply comes when it is done. */

static int say_done(struct route_context *ctx, struct trit_error *err)
{
    return route_reply(ctx, json_pack("{sb}", "success", true), err);
}

static int reserve(struct route_context *ctx, struct trit_error *err)
{
    channel_note(ctx->channel, "; %s", ctx->model->id);
    return route_reserve(ctx, step_on(ON_EVENT_THREAD, say_done), err);
}

int route_load(struct route_context *ctx, struct trit_error *err)
{
    return route_find_model(ctx, true, step_on(ON_EVENT_THREAD, reserve), err);
}

int route_unload(struct route_context *ctx, struct trit_error *err)
{
    ctx->reservation.unload = true;
    return route_load(ctx, err);
}
