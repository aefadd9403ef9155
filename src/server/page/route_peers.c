/* The two requests that the page may have passed on to a peer. A client names a peer, and never a
 * URL, a path or a header. */
#include "base/json.h"
#include "server/page/page.h"
#include "server/page/peers.h"

enum { LIST_SECONDS = 10, STATUS_BAD_GATEWAY = 502 };

static int call_peer(struct route_context *v, struct peer_call call, struct bytes *out,
                     struct trit_error *err)
{
    call.name = channel_query(v->channel, "peer");
    call.progress = channel_presence(v->channel);
    int rc = peer_send(v->server->settings->peers, &call, out, err);
    if (rc == TRIT_E_NETWORK)
        v->status = STATUS_BAD_GATEWAY;
    return rc;
}

int route_peer_models(struct route_context *v, struct trit_error *err)
{
    struct bytes text = {0};
    int rc =
        call_peer(v, (struct peer_call){.path = "/models", .timeout = LIST_SECONDS}, &text, err);
    json_t *list = NULL;
    if (!rc && json_parse(bytes_span(&text), 0, &list, NULL) == TRIT_E_NOMEM)
        rc = fail_nomem(err);
    if (!rc && !json_is_array(json_object_get(list, "data")))
        rc = route_fail(v, STATUS_BAD_GATEWAY, "peer: its /models is no list; check its URL", err);
    if (!rc)
        rc = route_reply(v, json_incref(list), err);
    json_decref(list);
    bytes_free(&text);
    return rc;
}

struct passage {
    struct channel *channel;
    bool started;
};

static void pass_on(void *passage, struct span piece)
{
    struct passage *p = passage;
    p->started = true;
    channel_stream(p->channel, piece);
    channel_keep_pace(p->channel);
}

/* The peer may have broken off in the middle of an event, which the blank line ends. */
static void pass_on_failure(struct route_context *v, int rc, const struct trit_error *err)
{
    struct failure failure = route_failure(v, rc, err);
    struct bytes event = {0};
    bytes_puts(&event, "\n\ndata: ");
    json_write(&event, openai_error(&failure));
    bytes_puts(&event, "\n\n");
    if (!event.failed)
        channel_stream(v->channel, bytes_span(&event));
    bytes_free(&event);
}

int route_peer_chat(struct route_context *v, struct trit_error *err)
{
    if (!json_is_true(json_object_get(v->body, "stream")))
        return fail(err, TRIT_E_ARGUMENT, "stream: must be true for a peer");
    struct passage passage = {.channel = v->channel};
    struct peer_call call = {.path = "/chat/completions",
                             .body = channel_body(v->channel),
                             .on_stream = pass_on,
                             .user = &passage};
    struct bytes whole = {0};
    int rc = call_peer(v, call, &whole, err);
    bytes_free(&whole);
    if (!passage.started)
        return rc ? rc : route_fail(v, STATUS_BAD_GATEWAY, "peer: its reply is no stream", err);
    if (rc)
        pass_on_failure(v, rc, err);
    return 0;
}
