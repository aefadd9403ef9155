/* The routes that say how the server is doing, and the one that stops it. */
#include <string.h>

#include "server/routes.h"

int route_root(struct route_context *v, struct trit_error *err)
{
    struct bytes text = {0};
    bytes_puts(&text, "trit " TRIT_VERSION " is serving:\n\n"
                      "  OpenAI        POST /v1/chat/completions, /v1/responses, /v1/completions\n"
                      "  Anthropic     POST /v1/messages\n"
                      "  llama-server  POST /completion, /tokenize; GET /props, /slots\n"
                      "  Status        GET /v1/models, /health, /metrics\n");
    int rc = text.failed ? fail_nomem(err) : 0;
    if (!rc)
        channel_reply(v->channel, 200, "text/plain; charset=utf-8", &text);
    bytes_free(&text);
    return rc;
}

int route_health(struct route_context *v, struct trit_error *err)
{
    if (!v->server->ready)
        return route_fail(v, 503, "Loading model", err);
    return route_reply(v, json_pack("{ss}", "status", "ok"), err);
}

int route_shutdown(struct route_context *v, struct trit_error *err)
{
    transport_drain(v->server->transport);
    return route_reply(v, json_pack("{sb}", "success", true), err);
}

/* /slots: llama-server's picture of the `parallel` places, and the replies that compute there. */

static json_t *slot_json(const struct models *all, const struct model_entry *m, size_t id,
                         const struct ticket *t)
{
    bool speculative = m->residence == MODEL_LOADED &&
                       strcmp(trit_model_info(m->weights)->speculation, "off") != 0;
    return json_pack("{sI sI sb sb sI sI sI sI}", "id", (json_int_t)id, "n_ctx",
                     (json_int_t)m->context, "speculative", speculative, "is_processing", t != NULL,
                     "n_prompt_tokens", (json_int_t)(t ? t->prompt_tokens : 0), "n_cached_tokens",
                     (json_int_t)(t ? t->cached_tokens : 0), "n_decoded",
                     (json_int_t)(t ? t->output_tokens : 0), "memory_bytes",
                     (json_int_t)(t ? budget_sequence(all, m, t->reserved) : 0));
}

int route_slots(struct route_context *v, struct trit_error *err)
{
    struct models *all = &v->server->models;
    struct model_entry *m = NULL;
    int rc = route_acquire_model(v, false, &m, err);
    if (rc)
        return rc;
    json_t *slots = json_array();
    monitor_enter(&all->monitor);
    const struct ticket *t = all->tickets;
    for (size_t i = 0; i < all->settings->engine.parallel; i++, t = t ? t->next : NULL) {
        while (t && !(t->model == m && t->admitted))
            t = t->next;
        slots = json_push(slots, slot_json(all, m, i, t));
    }
    monitor_leave(&all->monitor);
    models_release(all, m);
    return route_reply(v, slots, err);
}
