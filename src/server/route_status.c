/* The routes that say how the server is doing, and those that stop it or a thought. */
#include <string.h>

#include "server/handlers.h"
#include "server/model_steps.h"

int route_root(struct route_context *ctx, struct trit_error *err)
{
    bytes_puts(&ctx->text,
               "trit " TRIT_VERSION " is serving:\n\n"
               "  OpenAI        POST /v1/chat/completions, /v1/responses, /v1/completions\n"
               "  Anthropic     POST /v1/messages\n"
               "  llama-server  POST /completion, /tokenize; GET /props, /slots\n"
               "  Status        GET /v1/models, /health, /metrics\n");
    return route_reply_text(ctx, "text/plain; charset=utf-8", err);
}

int route_health(struct route_context *ctx, struct trit_error *err)
{
    const char *why = preload_why_unhealthy(&ctx->server->preload);
    if (why)
        return route_fail(ctx, 503, why, err);
    return route_reply(ctx, json_pack("{ss}", "status", "ok"), err);
}

int route_shutdown(struct route_context *ctx, struct trit_error *err)
{
    transport_drain(ctx->server->transport);
    return route_reply(ctx, json_pack("{sb}", "success", true), err);
}

/* Another caller's reply is not found. */
int route_control(struct route_context *ctx, struct trit_error *err)
{
    const char *id = NULL, *action = "";
    int rc = field_string(ctx->body, "id", &id, err);
    if (!rc)
        rc = field_string(ctx->body, "action", &action, err);
    if (rc)
        return rc;
    if (!id || strcmp(action, "reasoning_end") != 0)
        return fail(err, TRIT_E_ARGUMENT,
                    "the body: needs a reply's \"id\", and \"action\": \"reasoning_end\"");
    struct reservation *r = ctx->server->reservations.first;
    while (r && !(r->reply && r->reply->caller == ctx->caller.index && !strcmp(r->reply->id, id)))
        r = r->next;
    if (r) {
        r->reply->end_thinking = true;
        r->wake(r->user);
    }
    return route_reply(ctx,
                       json_pack("{sb ss*}", "success", r != NULL, "message",
                                 r ? NULL : "no reply with this id is under way"),
                       err);
}

/* /slots: llama-server's picture of the `parallel` places, and the replies that compute there. */

/* Of another caller's reply it shows only that the place is taken. */
static json_t *slot_json(const struct route_context *ctx, size_t id, size_t context,
                         const struct reservation *r)
{
    const struct model_entry *m = ctx->model;
    bool speculative = m->residence == MODEL_LOADED &&
                       strcmp(trit_model_info(m->weights)->speculation, "off") != 0;
    bool shown = r && (ctx->caller.is_operator || r->reply->caller == ctx->caller.index);
    struct reply_status reply = shown ? *r->reply : (struct reply_status){0};
    return json_pack("{sI sI sb sb sI sI sI sI}", "id", (json_int_t)id, "n_ctx",
                     (json_int_t)context, "speculative", speculative, "is_processing", r != NULL,
                     "n_prompt_tokens", (json_int_t)reply.prompt_tokens, "n_cached_tokens",
                     (json_int_t)reply.cached_tokens, "n_decoded", (json_int_t)reply.output_tokens,
                     "memory_bytes", (json_int_t)(shown ? budget_sequence(m, r->tokens) : 0));
}

static int list_slots(struct route_context *ctx, struct trit_error *err)
{
    struct server *s = ctx->server;
    size_t context = models_context(&s->models, ctx->model);
    json_t *slots = json_array();
    monitor_enter(&s->models.monitor);
    const struct reservation *r = s->reservations.first;
    for (size_t i = 0; i < s->settings.engine.parallel; i++, r = r ? r->next : NULL) {
        while (r && !(r->model == ctx->model && r->reply && r->reply->admitted))
            r = r->next;
        slots = json_push(slots, slot_json(ctx, i, context, r));
    }
    monitor_leave(&s->models.monitor);
    return route_reply(ctx, slots, err);
}

int route_slots(struct route_context *ctx, struct trit_error *err)
{
    return route_find_model(ctx, false, step_on(ON_EVENT_THREAD, list_slots), err);
}
