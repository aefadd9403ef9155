/* Listing, describing, loading and unloading models. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "server/models/library.h"
#include "server/routes.h"
#include "text/jinja/jinja.h"

static json_t *text_json(const char *text)
{
    return json_text(text, strlen(text));
}

/* Listing */

/* The shape is known only of a model that is open. */
static json_t *add_shape(json_t *entry, const struct model_entry *m)
{
    const struct checkpoint *c = m->checkpoint;
    entry = json_put(entry, "context_length", json_integer((json_int_t)m->context));
    return json_put(entry, "meta",
                    json_pack("{sI sI sI sI sI sI}", "n_ctx", (json_int_t)m->context, "n_ctx_train",
                              (json_int_t)c->hp.context, "n_vocab", (json_int_t)c->hp.vocabulary,
                              "n_embd", (json_int_t)c->hp.embd, "n_params",
                              (json_int_t)c->parameters, "size", (json_int_t)c->file_bytes));
}

/* The chat page shows these. The packing is the one that runs, which may not be the file's. */
static json_t *add_cost(json_t *entry, const struct models *all, const struct model_entry *m)
{
    entry = json_put(entry, "packing", json_string(packing_info(m->checkpoint->packing)->name));
    return json_put(entry, "memory_bytes",
                    json_integer((json_int_t)budget_model(all, m, m->has_tower)));
}

static json_t *model_json(struct models *all, const struct stored_model *listed, bool *resident)
{
    static const char *const residences[] = {
        [MODEL_UNLOADED] = "unloaded",
        [MODEL_LOADING] = "loading",
        [MODEL_LOADED] = "loaded",
        [MODEL_UNLOADING] = "unloaded",
    };
    struct stat file = {0};
    stat(listed->path, &file);
    monitor_enter(&all->monitor);
    const struct model_entry *m = all->open;
    while (m && !library_same_file(m->path, listed->path))
        m = m->next;
    enum residence residence = m ? m->residence : MODEL_UNLOADED;
    json_t *entry = json_pack("{so ss sI ss s{ss}}", "id", text_json(listed->name), "object",
                              "model", "created", (json_int_t)file.st_mtime, "owned_by", "trit",
                              "status", "value", residences[residence]);
    if (m)
        entry = add_cost(add_shape(entry, m), all, m);
    monitor_leave(&all->monitor);
    *resident = residence == MODEL_LOADING || residence == MODEL_LOADED;
    return entry;
}

/* The first model may be in the library too, and a name means the first that has it. */
static bool is_repeat(const struct models *all, const struct store *library,
                      const struct stored_model *listed)
{
    return library_find(library, listed->name) != listed ||
           (all->first_path && listed != library->models &&
            library_same_file(all->first_path, listed->path));
}

/* Those that are loaded come first: clients take the first for the default. */
static json_t *library_json(struct models *all, const struct store *library)
{
    json_t *data = json_array();
    for (size_t i = 0, n_resident = 0; data && i < library->count; i++) {
        if (is_repeat(all, library, &library->models[i]))
            continue;
        bool resident;
        json_t *entry = model_json(all, &library->models[i], &resident);
        if (json_array_insert_new(data, resident ? n_resident++ : json_array_size(data), entry)) {
            json_decref(data);
            data = NULL;
        }
    }
    return json_pack("{ss so}", "object", "list", "data", data);
}

int route_models(struct route_context *v, struct trit_error *err)
{
    struct store library = {0};
    int rc = models_list(&v->server->models, &library, err);
    if (!rc)
        rc = route_reply(v, library_json(&v->server->models, &library), err);
    store_free(&library);
    return rc;
}

int route_model(struct route_context *v, struct trit_error *err)
{
    const char *name = strstr(channel_path(v->channel), "/models/") + strlen("/models/");
    struct store library = {0};
    int rc = models_list(&v->server->models, &library, err);
    const struct stored_model *listed = rc ? NULL : library_find(&library, name);
    bool resident;
    if (listed)
        rc = route_reply(v, model_json(&v->server->models, listed, &resident), err);
    else if (!rc)
        rc = fail(err, TRIT_E_NOT_FOUND, "model: there is none of that name; see /v1/models");
    store_free(&library);
    return rc;
}

/* /props */

/* To six digits, so that a client reads 0.8 and not 0.800000011920929. */
static double as_written(float value)
{
    char text[32];
    snprintf(text, sizeof text, "%g", value);
    return strtod(text, NULL);
}

static json_t *params_json(const struct server_settings *settings, const struct model_entry *m)
{
    struct sampling s = m->sampling;
    enum thinking thinking =
        thinking_plan_of(settings->thinking, settings->thinking_budget, &(struct chat_defaults){0})
            .effort;
    bool thinks =
        thinking == THINKING_DEFAULT ? m->entry && m->entry->thinks : thinking != THINKING_OFF;
    struct sampling_presets presets = catalog_presets(m->entry);
    sampling_override(&s, thinks ? presets.thinking : presets.non_thinking);
    sampling_override(&s, &settings->sampling);
    return json_pack("{sf si sf sf sf si sf sf sI sI}", "temperature", as_written(s.temperature),
                     "top_k", s.top_k, "top_p", as_written(s.top_p), "min_p", as_written(s.min_p),
                     "repeat_penalty", as_written(s.repeat_penalty), "repeat_last_n",
                     s.penalty_last_n, "presence_penalty", as_written(s.presence_penalty),
                     "frequency_penalty", as_written(s.frequency_penalty), "seed",
                     (json_int_t)number_or(settings->sampling.seed, -1), "n_predict",
                     (json_int_t)number_or(settings->max_tokens, -1));
}

static json_t *props_json(const struct server_settings *settings, const struct model_entry *m,
                          struct span template)
{
    return json_pack("{s{sI so} sI so so so s{sb sb} ss ss}", "default_generation_settings",
                     "n_ctx", (json_int_t)m->context, "params", params_json(settings, m),
                     "total_slots", (json_int_t)settings->engine.parallel, "model_path",
                     text_json(m->path), "model_alias", text_json(m->id), "chat_template",
                     json_text(template.data, template.size), "modalities", "vision",
                     !m->no_vision.status, "audio", false, "media_marker", MEDIA_MARKER,
                     "build_info", "trit " TRIT_VERSION);
}

int route_props(struct route_context *v, struct trit_error *err)
{
    const struct server_settings *settings = v->server->settings;
    struct model_entry *m = NULL;
    struct bytes file = {0};
    int rc = route_acquire_model(v, false, &m, err);
    if (!rc && settings->template_file)
        rc = file_read_text(settings->template_file, JINJA_MAX_SOURCE, &file, err);
    if (!rc) {
        struct span template = settings->template_file ? (struct span){file.data, file.size}
                                                       : tokenizer_template(m->tokenizer);
        rc = route_reply(v, props_json(settings, m, template), err);
    }
    bytes_free(&file);
    models_release(&v->server->models, m);
    return rc;
}

/* SGLang's gateway lists a replica under this name. A "model_path" would send it to the hub. */
int route_server_info(struct route_context *v, struct trit_error *err)
{
    struct model_entry *m = NULL;
    int rc = route_acquire_model(v, false, &m, err);
    if (!rc)
        rc = route_reply(v, json_pack("{so}", "served_model_name", text_json(m->id)), err);
    models_release(&v->server->models, m);
    return rc;
}

/* Loading and unloading. The reply comes when it is done. */

static int change_residence(struct route_context *v, bool load, struct trit_error *err)
{
    struct models *all = &v->server->models;
    struct model_entry *m = NULL;
    int rc = route_acquire_model(v, true, &m, err);
    if (!rc) {
        channel_note(v->channel, "; %s", m->id);
        rc = (load ? models_load : models_unload)(all, m, channel_presence(v->channel), err);
    }
    models_release(all, m);
    return rc ? rc : route_reply(v, json_pack("{sb}", "success", true), err);
}

int route_load(struct route_context *v, struct trit_error *err)
{
    return change_residence(v, true, err);
}

int route_unload(struct route_context *v, struct trit_error *err)
{
    return change_residence(v, false, err);
}
