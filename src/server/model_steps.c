#include "server/model_steps.h"

#include <assert.h>

#include "server/protocols/fields.h"

/* Finding the model */

static int open_model(struct route_context *ctx, struct trit_error *err)
{
    int rc = models_open(&ctx->server->models, ctx->to_open.models, &ctx->model, err);
    return rc ? rc : route_then(ctx, ctx->after_model);
}

int route_find_model(struct route_context *ctx, bool exact, struct route_step next,
                     struct trit_error *err)
{
    assert(!on_event_thread());
    const char *name = channel_query(ctx->channel, "model");
    int rc = field_string(ctx->body, "model", &name, err);
    if (!rc && exact && !name)
        rc = fail(err, TRIT_E_ARGUMENT, "model: is required");
    if (!rc)
        rc = models_find(&ctx->server->models, name, exact, &ctx->model, &ctx->to_open, err);
    if (rc)
        return rc;
    ctx->after_model = next;
    return route_then(ctx, ctx->model ? next : step_on(ON_FILE_WORKER, open_model));
}

/* Holding the model */

static int await_reservation(struct route_context *ctx, struct trit_error *err)
{
    const struct reservation *r = &ctx->reservation;
    if (channel_gone(ctx->channel))
        return route_fail_gone(err);
    if (r->state == RESERVATION_FAILED)
        return fail(err, r->error.status, "%s", r->error.message);
    bool waiting = r->state == RESERVATION_WAITING;
    return route_then(ctx, waiting ? step_on(ON_WAKE, await_reservation) : ctx->after_model);
}

void route_join(struct route_context *ctx, size_t tokens)
{
    claim_settle(channel_claim(ctx->channel));
    ctx->reservation.model = ctx->model;
    ctx->reservation.wake = channel_wake;
    ctx->reservation.user = ctx->channel;
    reservation_join(&ctx->server->reservations, &ctx->reservation, tokens);
}

int route_reserve(struct route_context *ctx, struct route_step next, struct trit_error *err)
{
    route_join(ctx, 1);
    ctx->after_model = next;
    return await_reservation(ctx, err);
}
