/* The routes that say how the server is doing, and the one that stops it. */
#include "server/routes.h"

int route_root(struct visit *v, struct trit_error *err)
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

int route_health(struct visit *v, struct trit_error *err)
{
    if (!v->server->ready)
        return visit_fail(v, 503, "Loading model", err);
    return visit_reply(v, json_pack("{ss}", "status", "ok"), err);
}

int route_shutdown(struct visit *v, struct trit_error *err)
{
    transport_drain(v->server->transport);
    return visit_reply(v, json_pack("{sb}", "success", true), err);
}

int route_slots(struct visit *v, struct trit_error *err)
{
    struct models *all = &v->server->models;
    struct served *m = NULL;
    int rc = visit_model(v, false, &m, err);
    if (rc)
        return rc;
    json_t *slots = json_array();
    monitor_enter(&all->monitor);
    for (size_t i = 0; i < all->settings->slots; i++) {
        const struct slot *slot = &m->slots[i];
        slots = json_push(slots,
                          json_pack("{sI sI sb sb sI sI sI}", "id", (json_int_t)i, "n_ctx",
                                    (json_int_t)m->context, "speculative", false, "is_processing",
                                    slot->busy, "n_prompt_tokens", (json_int_t)slot->n_prompt,
                                    "n_cached_tokens", (json_int_t)slot->length, "memory_bytes",
                                    (json_int_t)budget_slot(m, slot->reserved)));
    }
    monitor_leave(&all->monitor);
    models_release(all, m);
    return visit_reply(v, slots, err);
}

/* /metrics */

/* How full the running request has made its context; what idle slots hold can be had back. */
static double kv_usage(struct models *all, size_t *n_loaded)
{
    double usage = 0;
    monitor_enter(&all->monitor);
    for (const struct served *m = all->open; m; m = m->next) {
        *n_loaded += m->residence == MODEL_LOADED;
        for (const struct slot *slot = m->slots; slot < m->slots + all->settings->slots; slot++)
            if (slot->busy)
                usage = ratio((double)min_size(slot->reserved, m->context), (double)m->context);
    }
    monitor_leave(&all->monitor);
    return usage;
}

static void write_metrics(struct bytes *out, struct server *s, const struct totals *totals)
{
    const struct tally *t = &totals->tally;
    size_t queued = scheduler_length(&s->scheduler), n_loaded = 0;
    double running = queued > 0, waiting = (double)queued - running;
    double usage = kv_usage(&s->models, &n_loaded);
    const struct {
        const char *name, *type, *help;
        double value;
    } metrics[] = {
        {"vllm:num_requests_running", "gauge", "Requests being computed", running},
        {"vllm:num_requests_waiting", "gauge", "Requests waiting for their turn", waiting},
        {"vllm:kv_cache_usage_perc", "gauge", "Part of the context that the running request holds",
         usage},
        {"llamacpp:requests_processing", "gauge", "Requests being computed", running},
        {"llamacpp:requests_deferred", "gauge", "Requests waiting for their turn", waiting},
        {"llamacpp:prompt_tokens_total", "counter", "Prompt tokens computed",
         (double)t->prompt_tokens},
        {"llamacpp:prompt_seconds_total", "counter", "Time spent on them", t->prefill_seconds},
        {"llamacpp:prompt_tokens_seconds", "gauge", "Their mean rate",
         ratio((double)t->prompt_tokens, t->prefill_seconds)},
        {"llamacpp:tokens_predicted_total", "counter", "Tokens generated",
         (double)t->output_tokens},
        {"llamacpp:tokens_predicted_seconds_total", "counter", "Time spent on them",
         t->decode_seconds},
        {"llamacpp:predicted_tokens_seconds", "gauge", "Their mean rate",
         ratio((double)t->decoded_tokens, t->decode_seconds)},
        {"trit:prompt_tokens_cached_total", "counter", "Prompt tokens reused",
         (double)t->cached_tokens},
        {"trit:replies_total", "counter", "Replies begun and ended", (double)totals->replies},
        {"trit:hang_ups_total", "counter", "Replies whose client left", (double)totals->hang_ups},
        {"trit:models_loaded", "gauge", "Models in memory", (double)n_loaded},
        {"trit:memory_used_bytes", "gauge", "Memory set aside for models and slots",
         (double)budget_used(&s->models)},
        {"trit:memory_budget_bytes", "gauge", "Memory that they may take",
         (double)budget_total(&s->models)},
    };
    for (size_t i = 0; i < COUNT_OF(metrics); i++)
        bytes_printf(out, "# HELP %s %s.\n# TYPE %s %s\n%s %.15g\n", metrics[i].name,
                     metrics[i].help, metrics[i].name, metrics[i].type, metrics[i].name,
                     metrics[i].value);
}

int route_metrics(struct visit *v, struct trit_error *err)
{
    monitor_enter(&v->server->monitor);
    struct totals totals = v->server->totals;
    monitor_leave(&v->server->monitor);
    struct bytes text = {0};
    write_metrics(&text, v->server, &totals);
    int rc = text.failed ? fail_nomem(err) : 0;
    if (!rc)
        channel_reply(v->channel, 200, "text/plain; version=0.0.4", &text);
    bytes_free(&text);
    return rc;
}
