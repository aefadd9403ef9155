#include "server/routes.h"

#include <string.h>

#include "server/body_cost.h"
#include "server/handlers.h"
#include "server/page/page.h"
#include "server/protocols/body.h"

enum {
    POST = 1 << 0,    /* else GET or HEAD */
    BODY = 1 << 1,    /* it must be a JSON object */
    IMAGES = 1 << 2,  /* the body may hold images, and so be far larger */
    AT_ONCE = 1 << 3, /* the handler starts on the event thread, and not on a worker */
    NO_KEY = 1 << 4,
    OPERATOR = 1 << 5, /* a client's key will not do */
    SUBPATH = 1 << 6,  /* the path is only the start */
    PAGE = 1 << 7,     /* --no-webui takes it away */
    PUBLIC = 1 << 8,   /* it is the same for everyone, so no origin is turned away */
    RESUMABLE = 1 << 9,
    RAW_BODY = 1 << 10, /* the handler needs the body as it came, too */
    ALSO_POST = 1 << 11,
    JSON = POST | BODY,
    PROMPT = JSON | IMAGES,
};

enum { MAX_BODY = 16 << 20, MAX_BODY_WITH_IMAGES = 512 << 20, MAX_STRANGERS_BODY = 1 << 10 };

static const char NO_KEY_MESSAGE[] =
    "API key: missing or wrong; send it as Authorization: Bearer or x-api-key";

/* Each path is also answered after "/v1". */
static const struct route {
    const char *path;
    unsigned flags;
    route_fn *handle;
    const struct adapter *adapter;
} ROUTES[] = {
    {"/chat/completions", PROMPT | RESUMABLE, route_generate, &adapter_chat},
    {"/chat/completions/input_tokens", PROMPT, route_count, &adapter_chat},
    {"/chat/completions/control", JSON | AT_ONCE, route_control, NULL},
    {"/responses", PROMPT, route_generate, &adapter_responses},
    {"/responses/input_tokens", PROMPT, route_count, &adapter_responses},
    {"/messages", PROMPT, route_generate, &adapter_messages},
    {"/messages/count_tokens", PROMPT, route_count, &adapter_messages},
    {"/completions", PROMPT, route_generate, &adapter_completions},
    {"/completion", PROMPT, route_generate, &adapter_llama},
    {"/apply-template", PROMPT, route_apply_template, &adapter_chat},
    {"/cache/evict", PROMPT, route_evict, &adapter_chat},
    {"/responses/evict", PROMPT, route_evict, &adapter_responses},
    {"/messages/evict", PROMPT, route_evict, &adapter_messages},
    {"/tokenize", JSON, route_tokenize, NULL},
    {"/detokenize", JSON, route_detokenize, NULL},
    {"/models", AT_ONCE, route_models, NULL},
    {"/models/load", JSON, route_load, NULL},
    {"/models/unload", JSON | OPERATOR, route_unload, NULL},
    {"/models/", SUBPATH | AT_ONCE, route_model, NULL},
    {"/props", 0, route_props, NULL},
    {"/server_info", 0, route_server_info, NULL},
    {"/slots", 0, route_slots, NULL},
    {"/metrics", AT_ONCE, route_metrics, NULL},
    {"/health", AT_ONCE | NO_KEY, route_health, NULL},
    {"/shutdown", POST | AT_ONCE | OPERATOR, route_shutdown, NULL},
    {"/replies", AT_ONCE, route_resume, NULL},
    {"/replies/stop", POST | AT_ONCE, route_resume_stop, NULL},
    {"/peers/models", PAGE | AT_ONCE, route_peer_models, NULL},
    {"/peers/chat/completions", PAGE | PROMPT | RAW_BODY | RESUMABLE | AT_ONCE, route_peer_chat,
     NULL},
    {"/page/config", PAGE | ALSO_POST | AT_ONCE | NO_KEY, route_config, NULL},
    {"/page/", PAGE | SUBPATH | AT_ONCE | NO_KEY | PUBLIC, route_asset, NULL},
    {"/", AT_ONCE | NO_KEY | PUBLIC, route_front, NULL},
};

static const struct route *find_route(struct span path)
{
    if (span_starts_with(path, "/v1/"))
        path = (struct span){path.data + strlen("/v1"), path.size - strlen("/v1")};
    for (const struct route *r = ROUTES; r < ROUTES + COUNT_OF(ROUTES); r++)
        if (r->flags & SUBPATH ? span_starts_with(path, r->path) : span_equals(path, r->path))
            return r;
    return NULL;
}

static const struct route *route_of(const struct channel *c)
{
    return find_route(span_of(channel_path(c)));
}

/* Before the body has arrived */

static bool has_key(const struct server *s, const struct request_head *head)
{
    return guard_identify(&s->guard, request_head_header(head, "Authorization"),
                          request_head_header(head, "x-api-key"))
        .admitted;
}

static size_t max_body(void *server, const struct request_head *head)
{
    const struct route *route = find_route(request_head_path(head));
    if (!has_key(server, head))
        return MAX_STRANGERS_BODY;
    return route && route->flags & IMAGES ? MAX_BODY_WITH_IMAGES : MAX_BODY;
}

/* A browser shows the refusal to another site's page only if a header allows that. */
static void allow_origin(const struct guard *guard, const struct request_head *head,
                         struct bytes *headers)
{
    const char *origin = request_head_header(head, "Origin");
    if (origin && !strchr(origin, '\r') && guard_allows_origin(guard, origin, NULL))
        bytes_printf(headers, "Access-Control-Allow-Origin: %s\r\nVary: Origin\r\n", origin);
}

static void word_refusal(void *server, const struct request_head *head, const char *why,
                         struct early_refusal *out)
{
    const struct server *s = server;
    const struct route *route = find_route(request_head_path(head));
    struct failure failure = {.status = out->status, .message = why};
    if (failure.status == 413 && !has_key(s, head)) {
        failure = (struct failure){.status = 401, .message = NO_KEY_MESSAGE};
        bytes_puts(&out->headers, "WWW-Authenticate: Bearer\r\n");
    }
    if (failure.status == 503)
        bytes_puts(&out->headers, "Retry-After: 1\r\n");
    allow_origin(&s->guard, head, &out->headers);
    out->status = failure.status;
    failure_write(&out->body, route ? route->adapter : NULL, &failure);
}

struct admission routes_admission(struct server *server)
{
    return (struct admission){max_body, word_refusal, server};
}

/* Reading the body */

static int start_handler(struct route_context *ctx, const struct route *route)
{
    enum step_place place = route->flags & AT_ONCE ? ON_EVENT_THREAD : ON_WORKER;
    return route_then(ctx, step_on(place, route->handle));
}

/* The parsed body is as large as its text, and its parts. */
static int parse_body(struct route_context *ctx, struct trit_error *err)
{
    const struct route *route = route_of(ctx->channel);
    struct span text = channel_body(ctx->channel);
    int rc = body_parse(text, &ctx->body, err);
    ctx->kept = (route->flags & RAW_BODY ? 2 : 1) * text.size + body_parts_bytes(text);
    if (!(route->flags & RAW_BODY))
        channel_free_body(ctx->channel);
    if (rc || route->flags & AT_ONCE)
        return rc ? rc : start_handler(ctx, route);
    return route->handle(ctx, err);
}

static int measure_body(struct route_context *ctx, struct trit_error *err)
{
    struct span text = channel_body(ctx->channel);
    if (!text.data)
        return fail_nomem(err);
    ctx->kept = text.size;
    uint64_t scratch = (BODY_COPIES - 1) * text.size + body_parts_bytes(text);
    return route_then(ctx, step_claiming(ON_WORKER, parse_body, scratch));
}

/* Letting in */

static int check_page(struct route_context *ctx, const struct route *route, struct trit_error *err)
{
    const struct guard *guard = &ctx->server->guard;
    const char *host = channel_header(ctx->channel, "Host");
    const char *origin = channel_header(ctx->channel, "Origin");
    bool allowed = guard_allows_origin(guard, origin, host);
    ctx->status = 403;
    if (!guard_allows_host(guard, host))
        return fail(err, TRIT_E_ARGUMENT,
                    "Host %.200s: not a name of this server; if it is, give it to --allow-host",
                    host);
    /* Behind a proxy that rewrites Host, the page must load in order to show this message. */
    if (!allowed && !(route && route->flags & PUBLIC))
        return fail(err, TRIT_E_ARGUMENT,
                    "Origin %.150s: its pages may not call this server; if they should, start trit "
                    "with --allow-origin %.150s",
                    origin, origin);
    ctx->status = 0;
    if (origin && allowed) {
        channel_add_header(ctx->channel, "Access-Control-Allow-Origin", origin);
        channel_add_header(ctx->channel, "Vary", "Origin");
    }
    return 0;
}

static const char *methods_of(const struct route *route)
{
    return route->flags & POST        ? "POST"
           : route->flags & ALSO_POST ? "GET, HEAD, POST"
                                      : "GET, HEAD";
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

static int check_call(struct route_context *ctx, const struct route *route, struct trit_error *err)
{
    struct channel *c = ctx->channel;
    ctx->caller = guard_identify(&ctx->server->guard, channel_header(c, "Authorization"),
                                 channel_header(c, "x-api-key"));
    if (!(route->flags & NO_KEY) && !ctx->caller.admitted) {
        channel_add_header(c, "WWW-Authenticate", "Bearer");
        return route_fail(ctx, 401, NO_KEY_MESSAGE, err);
    }
    if (!strstr(methods_of(route), channel_method(c))) {
        channel_add_header(c, "Allow", methods_of(route));
        return route_fail(ctx, 405, route->flags & POST ? "method: use POST" : "method: use GET",
                          err);
    }
    if (route->flags & OPERATOR && !ctx->caller.is_operator)
        return route_fail(ctx, 403, "API key: only the server's --admin-key may do this", err);
    if (transport_is_draining(ctx->server->transport))
        return route_fail(ctx, 503, "the server is stopping", err);
    return 0;
}

static int enter(struct route_context *ctx, struct trit_error *err)
{
    const struct route *route = route_of(ctx->channel);
    int rc = check_page(ctx, route, err);
    if (rc)
        return rc;
    if (!route || (route->flags & PAGE && ctx->server->settings.no_page))
        return route_fail(ctx, 404, "no such route; GET / lists the main ones", err);
    if (!strcmp(channel_method(ctx->channel), "OPTIONS")) {
        answer_preflight(ctx->channel, route);
        return 0;
    }
    rc = check_call(ctx, route, err);
    if (!rc && route->flags & RESUMABLE && resume_is_repeat(ctx))
        return route_resume(ctx, err);
    if (!rc && route->flags & RESUMABLE)
        rc = resume_record(ctx, err);
    if (rc || !(route->flags & BODY))
        return rc ? rc : start_handler(ctx, route);
    bool small = ctx->kept <= SMALL_CLAIM && channel_body_size(ctx->channel) <= SMALL_CLAIM;
    return route_then(ctx, step_on(small ? ON_EVENT_THREAD : ON_WORKER, measure_body));
}

void routes_dispatch(void *server, struct channel *c)
{
    const struct route *route = route_of(c);
    route_start(server, c, route ? route->adapter : NULL, enter);
}
