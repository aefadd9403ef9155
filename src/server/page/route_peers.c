/* The two requests that the page may have passed on to a peer. A client names a peer, and never a
 * URL, a path or a header. */
#include <math.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/os/os.h"
#include "server/page/page.h"
#include "server/page/peers.h"

enum { LIST_SECONDS = 10, STATUS_BAD_GATEWAY = 502, MAX_PENDING = 64 << 10 };

static int call_peer(struct route_context *ctx, struct peer_call call, struct bytes *out,
                     struct trit_error *err)
{
    call.name = channel_query(ctx->channel, "peer");
    call.progress = channel_cancel_check(ctx->channel);
    int rc = peer_send(ctx->server->settings.peers, &call, out, err);
    if (rc == TRIT_E_NETWORK)
        ctx->status = STATUS_BAD_GATEWAY;
    return rc;
}

static int list_models(struct route_context *ctx, struct trit_error *err)
{
    struct bytes text = {0};
    int rc =
        call_peer(ctx, (struct peer_call){.path = "/models", .timeout = LIST_SECONDS}, &text, err);
    json_t *list = NULL;
    if (!rc && json_parse(bytes_span(&text), 0, &list, NULL) == TRIT_E_NOMEM)
        rc = fail_nomem(err);
    if (!rc && !json_is_array(json_object_get(list, "data")))
        rc =
            route_fail(ctx, STATUS_BAD_GATEWAY, "peer: its /models is no list; check its URL", err);
    if (!rc)
        rc = route_reply(ctx, json_incref(list), err);
    json_decref(list);
    bytes_free(&text);
    return rc;
}

int route_peer_models(struct route_context *ctx, struct trit_error *err)
{
    (void)err;
    return route_then(ctx, step_on(ON_NETWORK_WORKER, list_models));
}

/* A worker receives the peer's stream, and the event thread sends it on. */
struct peer_stream {
    struct channel *channel;
    bool started; /* only the worker uses this */

    struct monitor monitor; /* guards the rest */
    struct bytes pending;
    bool abandoned;
};

static void pass_on(void *stream, struct span piece)
{
    struct peer_stream *s = stream;
    s->started = true;
    monitor_enter(&s->monitor);
    while (s->pending.size > MAX_PENDING && !s->abandoned)
        monitor_wait(&s->monitor, INFINITY);
    bytes_append(&s->pending, piece.data, piece.size);
    monitor_leave(&s->monitor);
    channel_wake(s->channel);
}

static void send_pending(struct peer_stream *s)
{
    monitor_enter(&s->monitor);
    if (s->pending.failed && !s->abandoned)
        channel_drop(s->channel);
    else if (s->pending.size)
        channel_stream(s->channel, bytes_span(&s->pending));
    bytes_truncate(&s->pending, 0);
    s->abandoned = channel_gone(s->channel);
    monitor_notify(&s->monitor);
    monitor_leave(&s->monitor);
}

static void send_unless_behind(struct route_context *ctx)
{
    if (channel_gone(ctx->channel) || !channel_is_behind(ctx->channel))
        send_pending(ctx->state);
}

static int send_rest(struct route_context *ctx, struct trit_error *err)
{
    (void)err;
    send_pending(ctx->state);
    return 0;
}

static void free_stream(struct route_context *ctx)
{
    struct peer_stream *s = ctx->state;
    monitor_destroy(&s->monitor);
    bytes_free(&s->pending);
    free(s);
}

/* The peer may have broken off in the middle of an event, which the blank line ends. */
static void pass_on_failure(struct route_context *ctx, int rc, const struct trit_error *err)
{
    struct failure failure = route_failure(ctx, rc, err);
    struct bytes event = {0};
    bytes_puts(&event, "\n\ndata: ");
    json_write(&event, openai_error(&failure));
    bytes_puts(&event, "\n\n");
    if (!event.failed)
        pass_on(ctx->state, bytes_span(&event));
    bytes_free(&event);
}

static int receive_stream(struct route_context *ctx, struct trit_error *err)
{
    struct peer_stream *s = ctx->state;
    struct peer_call call = {.path = "/chat/completions",
                             .body = channel_body(ctx->channel),
                             .on_stream = pass_on,
                             .user = s};
    struct bytes whole = {0};
    int rc = call_peer(ctx, call, &whole, err);
    bytes_free(&whole);
    if (!s->started)
        return rc ? rc : route_fail(ctx, STATUS_BAD_GATEWAY, "peer: its reply is no stream", err);
    if (rc)
        pass_on_failure(ctx, rc, err);
    return route_then(ctx, step_on(ON_EVENT_THREAD, send_rest));
}

int route_peer_chat(struct route_context *ctx, struct trit_error *err)
{
    if (!json_is_true(json_object_get(ctx->body, "stream")))
        return fail(err, TRIT_E_ARGUMENT, "stream: must be true for a peer");
    struct peer_stream *s = ctx->state = malloc(sizeof *s);
    if (!s)
        return fail_nomem(err);
    *s = (struct peer_stream){.channel = ctx->channel, .monitor = MONITOR_INIT};

    ctx->release = free_stream;
    ctx->on_wake_meanwhile = send_unless_behind;
    return route_then(ctx, step_on(ON_NETWORK_WORKER, receive_stream));
}
