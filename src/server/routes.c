/* Which path leads where, and what is checked on the way. */
#include "server/routes.h"

#include <string.h>

#include "server/guard.h"
#include "server/page/page.h"
#include "server/protocols/body.h"

enum {
    POST = 1 << 0,    /* else GET or HEAD */
    BODY = 1 << 1,    /* it must be a JSON object */
    AT_ONCE = 1 << 2, /* answered on the event thread, so it never waits for anything */
    NO_KEY = 1 << 3,
    SUBPATH = 1 << 4, /* the path is only the start */
    PAGE = 1 << 5,    /* --no-webui takes it away */
    RESUMABLE = 1 << 6,
    JSON = POST | BODY,
};

/* Each path is also answered after "/v1". */
static const struct route {
    const char *path;
    unsigned flags;
    route_fn *handle;
    const struct adapter *adapter;
} ROUTES[] = {
    {"/chat/completions", JSON | RESUMABLE, route_generate, &adapter_chat},
    {"/chat/completions/input_tokens", JSON, route_count, &adapter_chat},
    {"/chat/completions/control", JSON, route_control, NULL},
    {"/responses", JSON, route_generate, &adapter_responses},
    {"/responses/input_tokens", JSON, route_count, &adapter_responses},
    {"/messages", JSON, route_generate, &adapter_messages},
    {"/messages/count_tokens", JSON, route_count, &adapter_messages},
    {"/completions", JSON, route_generate, &adapter_completions},
    {"/completion", JSON, route_generate, &adapter_llama},
    {"/apply-template", JSON, route_apply_template, &adapter_chat},
    {"/cache/evict", JSON, route_evict, &adapter_chat},
    {"/responses/evict", JSON, route_evict, &adapter_responses},
    {"/messages/evict", JSON, route_evict, &adapter_messages},
    {"/tokenize", JSON, route_tokenize, NULL},
    {"/detokenize", JSON, route_detokenize, NULL},
    {"/models", 0, route_models, NULL},
    {"/models/load", JSON, route_load, NULL},
    {"/models/unload", JSON, route_unload, NULL},
    {"/models/", SUBPATH, route_model, NULL},
    {"/props", 0, route_props, NULL},
    {"/server_info", 0, route_server_info, NULL},
    {"/slots", 0, route_slots, NULL},
    {"/metrics", 0, route_metrics, NULL},
    {"/health", AT_ONCE | NO_KEY, route_health, NULL},
    {"/shutdown", POST | AT_ONCE, route_shutdown, NULL},
    {"/replies", 0, route_resume, NULL},
    {"/replies/stop", POST | AT_ONCE, route_resume_stop, NULL},
    {"/peers/models", PAGE, route_peer_models, NULL},
    {"/peers/chat/completions", PAGE | JSON | RESUMABLE, route_peer_chat, NULL},
    {"/page/config", PAGE | AT_ONCE | NO_KEY, route_config, NULL},
    {"/page/", PAGE | SUBPATH | AT_ONCE | NO_KEY, route_asset, NULL},
    {"/", AT_ONCE | NO_KEY, route_front, NULL},
};

static const struct route *find_route(const char *path)
{
    if (!strncmp(path, "/v1/", strlen("/v1/")))
        path += strlen("/v1");
    for (const struct route *r = ROUTES; r < ROUTES + COUNT_OF(ROUTES); r++)
        if (!strncmp(path, r->path, strlen(r->path) + !(r->flags & SUBPATH)))
            return r;
    return NULL;
}

/* Letting in */

static int check_page(struct route_context *v, struct trit_error *err)
{
    const struct server_settings *settings = v->server->settings;
    const char *host = channel_header(v->channel, "Host");
    const char *origin = channel_header(v->channel, "Origin");
    v->status = 403;
    if (!guard_allows_host(settings, host))
        return fail(err, TRIT_E_ARGUMENT,
                    "Host %.200s: not a name of this server; if it is, give it to --allow-host",
                    host);
    if (!guard_allows_origin(settings, origin, host))
        return fail(err, TRIT_E_ARGUMENT,
                    "Origin %.200s: its pages may not call this server; --allow-origin lets them",
                    origin);
    v->status = 0;
    if (origin) {
        channel_add_header(v->channel, "Access-Control-Allow-Origin", origin);
        channel_add_header(v->channel, "Vary", "Origin");
    }
    return 0;
}

static const char *methods_of(const struct route *route)
{
    return route->flags & POST ? "POST" : "GET, HEAD";
}

/* A browser asks first, and without the key. */
static void answer_preflight(struct channel *c, const struct route *route)
{
    const char *headers = channel_header(c, "Access-Control-Request-Headers");
    channel_add_header(c, "Allow", methods_of(route));
    channel_add_header(c, "Access-Control-Allow-Methods", methods_of(route));
    if (headers)
        channel_add_header(c, "Access-Control-Allow-Headers", headers);
    channel_reply(c, 204, NULL, &(struct bytes){0});
}

static int check_call(struct route_context *v, const struct route *route, struct trit_error *err)
{
    struct channel *c = v->channel;
    if (!(route->flags & NO_KEY) &&
        !guard_allows_key(v->server->settings, channel_header(c, "Authorization"),
                          channel_header(c, "x-api-key"))) {
        channel_add_header(c, "WWW-Authenticate", "Bearer");
        return route_fail(
            v, 401, "API key: missing or wrong; send it as Authorization: Bearer or x-api-key",
            err);
    }
    if (!strstr(methods_of(route), channel_method(c))) {
        channel_add_header(c, "Allow", methods_of(route));
        return route_fail(v, 405, route->flags & POST ? "method: use POST" : "method: use GET",
                          err);
    }
    if (transport_is_draining(v->server->transport))
        return route_fail(v, 503, "the server is stopping", err);
    return 0;
}

static void handle(void *server, struct channel *c)
{
    const struct route *route = find_route(channel_path(c));
    struct route_context v = {.server = server, .channel = c, .adapter = route->adapter};
    struct trit_error err;
    int rc = route->flags & BODY ? body_parse(channel_body(c), &v.body, &err) : 0;
    if (!rc && route->flags & RESUMABLE && resume_is_repeat(&v))
        rc = route_resume(&v, &err);
    else if (!rc)
        rc = route->handle(&v, &err);
    if (rc)
        route_refuse(&v, rc, &err);
    json_decref(v.body);
}

static int enter(struct route_context *v, const struct route *route, struct trit_error *err)
{
    if (!route || (route->flags & PAGE && v->server->settings->no_page))
        return route_fail(v, 404, "no such route; GET / lists the main ones", err);
    if (!strcmp(channel_method(v->channel), "OPTIONS")) {
        answer_preflight(v->channel, route);
        return 0;
    }
    int rc = check_call(v, route, err);
    if (!rc && route->flags & RESUMABLE)
        rc = resume_prepare(v, err);
    if (rc)
        return rc;
    if (route->flags & AT_ONCE) {
        handle(v->server, v->channel);
        return 0;
    }
    v->status = 503;
    return channel_spawn(v->channel, handle, v->server, err);
}

void routes_dispatch(void *server, struct channel *c)
{
    const struct route *route = find_route(channel_path(c));
    struct route_context v = {
        .server = server, .channel = c, .adapter = route ? route->adapter : NULL};
    struct trit_error err;
    int rc = check_page(&v, &err);
    if (!rc)
        rc = enter(&v, route, &err);
    if (rc)
        route_refuse(&v, rc, &err);
}
