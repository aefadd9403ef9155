/* /props and /server_info, which describe one model as llama-server and SGLang do. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "server/handlers.h"
#include "server/model_steps.h"
#include "text/jinja/jinja.h"

/* To six digits, so that a client reads 0.8 and not 0.800000011920929. */
static double as_written(float value)
{
    char text[32];
    snprintf(text, sizeof text, "%g", value);
    return strtod(text, NULL);
}

static json_t *params_json(const struct chat_defaults *defaults, const struct model_entry *m)
{
    enum thinking effort = thinking_plan_of(THINKING_DEFAULT, (struct number){0}, defaults).effort;
    bool thinks =
        effort == THINKING_DEFAULT ? m->catalog && m->catalog->thinks : effort != THINKING_OFF;
    struct chat_model model = model_entry_chat(m, 0);
    struct sampling sampling = chat_model_sampling(&model, defaults, thinks);
    json_t *params = json_object();
    for (const struct sampling_setting *s = sampling_settings; s->name; s++) {
        const void *member = (const char *)&sampling + s->member;
        params = json_put(params, s->name,
                          s->whole ? json_integer(*(const int *)member)
                                   : json_real(as_written(*(const float *)member)));
    }
    const struct number seed = number_first(defaults->sampling.seed, model.defaults.sampling.seed);
    const struct number limit = number_first(defaults->max_tokens, model.defaults.max_tokens);
    params = json_put(params, "seed", json_integer((json_int_t)number_or(seed, -1)));
    return json_put(params, "n_predict", json_integer((json_int_t)number_or(limit, -1)));
}

static json_t *props_json(struct server *s, const struct model_entry *m, struct span template)
{
    return json_pack(
        "{s{sI so} sI so so so s{sb sb} ss ss}", "default_generation_settings", "n_ctx",
        (json_int_t)models_context(&s->models, m), "params", params_json(&s->settings.defaults, m),
        "total_slots", (json_int_t)s->settings.engine.parallel, "model_path",
        json_c_string(m->path), "model_alias", json_c_string(m->id), "chat_template",
        json_text(template.data, template.size), "modalities", "vision", !m->no_vision.status,
        "audio", false, "media_marker", MEDIA_MARKER, "build_info", "trit " TRIT_VERSION);
}

static int describe(struct route_context *ctx, struct trit_error *err)
{
    const char *path = ctx->server->settings.template_file;
    struct bytes file = {0};
    int rc = path ? file_read_text(path, JINJA_MAX_SOURCE, &file, err) : 0;
    if (!rc) {
        struct span template = path ? bytes_span(&file) : tokenizer_template(ctx->model->tokenizer);
        rc = route_reply(ctx, props_json(ctx->server, ctx->model, template), err);
    }
    bytes_free(&file);
    return rc;
}

int route_props(struct route_context *ctx, struct trit_error *err)
{
    return route_find_model(ctx, false, step_on(ON_WORKER, describe), err);
}

/* SGLang's gateway lists a replica under this name. A "model_path" would send it to the hub. */
static int name_model(struct route_context *ctx, struct trit_error *err)
{
    return route_reply(ctx, json_pack("{so}", "served_model_name", json_c_string(ctx->model->id)),
                       err);
}

int route_server_info(struct route_context *ctx, struct trit_error *err)
{
    return route_find_model(ctx, false, step_on(ON_EVENT_THREAD, name_model), err);
}
