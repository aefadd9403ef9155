/* Serves the page's files, each under the content security policy that its job needs. */
#include "server/page/page.h"

#include "base/asset.h"
#include "server/handlers.h"
#include "server/page/peers.h"

/* web/, and the libraries that page.cmake gathers. */
extern const struct asset page_files[], page_libraries[];

/* The page shows what models write. So even without its sanitiser it runs no script but its own,
 * and reaches no server but this one. */
static const char PAGE_POLICY[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; worker-src 'self'; frame-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/* The preview runs what models write, with an origin of its own and nothing to load from. */
static const char PREVIEW_POLICY[] =
    "sandbox allow-scripts allow-forms allow-modals allow-pointer-lock; default-src 'none'; "
    "script-src 'unsafe-inline' 'unsafe-eval' blob: data:; style-src 'unsafe-inline' data:; "
    "img-src blob: data:; media-src blob: data:; font-src data:; connect-src blob: data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'self'";

/* A worker has a policy of its own. This one has no document, and alone may call other servers. */
static const char MCP_WORKER_POLICY[] = "default-src 'none'; connect-src http: https:";

static const char *policy_of(const char *name)
{
    if (!strcmp(name, "preview.html"))
        return PREVIEW_POLICY;
    return strcmp(name, "mcp-worker.js") ? PAGE_POLICY : MCP_WORKER_POLICY;
}

static const char *type_of(const char *name)
{
    static const char *const types[][2] = {
        {".html", "text/html; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".svg", "image/svg+xml"},
        {".woff2", "font/woff2"},
    };
    const char *extension = strrchr(name, '.');
    for (size_t i = 0; extension && i < COUNT_OF(types); i++)
        if (!strcmp(extension, types[i][0]))
            return types[i][1];
    return "text/plain; charset=utf-8";
}

static int send_asset(struct channel *c, const char *name, struct trit_error *err)
{
    const struct asset *asset = asset_find(page_files, name);
    if (!asset)
        asset = asset_find(page_libraries, name);
    if (!asset)
        return fail(err, TRIT_E_NOT_FOUND, "the chat page has no such file");
    channel_add_header(c, "Content-Security-Policy", policy_of(name));
    if (policy_of(name) == PREVIEW_POLICY) /* The policy does not govern WebRTC. */
        channel_add_header(c, "Connection-Allowlist", "(); webrtc=block");
    channel_add_header(c, "X-Content-Type-Options", "nosniff");
    channel_add_header(c, "X-DNS-Prefetch-Control", "off");
    channel_add_header(c, "Referrer-Policy", "same-origin");
    channel_add_header(c, "Cache-Control", "no-cache");
    channel_add_header(c, "ETag", asset->etag);
    const char *held = channel_header(c, "If-None-Match");
    if (held && strstr(held, asset->etag))
        channel_reply(c, 304, NULL, &(struct bytes){0});
    else
        channel_reply_constant(c, type_of(name), asset->content);
    return 0;
}

int route_front(struct route_context *ctx, struct trit_error *err)
{
    const char *accept = channel_header(ctx->channel, "Accept");
    channel_add_header(ctx->channel, "Vary", "Accept");
    if (ctx->server->settings.no_page || !accept || !strstr(accept, "text/html"))
        return route_root(ctx, err);
    return send_asset(ctx->channel, "index.html", err);
}

int route_asset(struct route_context *ctx, struct trit_error *err)
{
    const char *name = strstr(channel_path(ctx->channel), "/page/") + strlen("/page/");
    return send_asset(ctx->channel, name, err);
}

int route_config(struct route_context *ctx, struct trit_error *err)
{
    const struct server_settings *settings = &ctx->server->settings;
    bool admitted = ctx->caller.admitted;
    json_t *peers = json_array();
    for (size_t i = 0; admitted && i < settings->peers.count; i++) {
        struct span name = peer_name(settings->peers.items[i]);
        peers = json_push(peers, json_text(name.data, name.size));
    }
    channel_add_header(ctx->channel, "Cache-Control", "no-store");
    return route_reply(ctx, json_pack("{sb so}", "admitted", admitted, "peers", peers), err);
}
