/* Starting and stopping. */
#include "server/server.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/os.h"
#include "server/routes.h"

static void log_line(void *server, const char *line)
{
    log_printf(&((struct server *)server)->settings->log, "%s", line);
}

static bool keep_loading(void *transport, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    return !transport_is_draining(transport);
}

static void *load_first(void *server)
{
    struct server *s = server;
    struct trit_progress progress = {keep_loading, s->transport};
    s->ready = !s->first || !models_load(&s->models, s->first, progress, &s->load_error);
    models_release(&s->models, s->first);
    s->first = NULL;
    if (s->ready)
        log_printf(&s->settings->log, "ready");
    else
        transport_drain(s->transport);
    return NULL;
}

/* The model loads on another thread, so that /health can say that it is loading. */
static void on_start(void *server)
{
    struct server *s = server;
    log_printf(&s->settings->log, "listening on %s", transport_url(s->transport));
    if (!s->first)
        log_printf(&s->settings->log,
                   "no MODEL was given: a request must name one of those at /v1/models");
    s->has_loader = s->first && !thread_start(&s->loader, load_first, s);
    if (!s->has_loader)
        load_first(s);
}

int server_open(struct server **out, const struct server_settings *settings, struct trit_error *err)
{
    struct server *s = malloc(sizeof *s);
    if (!s)
        return fail_nomem(err);
    *s = (struct server){
        .settings = settings,
        .models = {.settings = settings, .opening = MONITOR_INIT, .monitor = MONITOR_INIT},
        .image_budget = {.settings = settings, .decoding = MONITOR_INIT},
        .tokenizing = MONITOR_INIT,
        .monitor = MONITOR_INIT,
    };
    struct transport_options options = {
        .host = settings->host,
        .port = settings->port,
        .loopback_only = !settings->api_keys.count && !settings->no_api_key,
        .timeout = settings->timeout,
        .on_start = on_start,
        .on_request = routes_dispatch,
        .log = log_line,
        .user = s,
    };
    int rc = transport_open(&s->transport, &options, err);
    if (rc) {
        server_close(s);
        return rc;
    }
    *out = s;
    return 0;
}

int server_check(struct server *s, const char *id, const char *path, struct trit_error *err)
{
    s->models.first_id = id;
    s->models.first_path = path;
    int rc = path ? models_acquire(&s->models, id, true, &s->first, err) : 0;
    if (!rc && path && !budget_room(&s->models, s->first, false))
        rc = budget_refuse(&s->models, s->first, 1, false, err);
    return rc;
}

int server_run(struct server *s, const char *id, const char *path, struct trit_error *err)
{
    int rc = server_check(s, id, path, err);
    if (!rc)
        rc = transport_run(s->transport, err);
    if (s->has_loader)
        thread_join(s->loader);
    if (!rc && !s->ready && s->load_error.status && s->load_error.status != TRIT_E_CANCELLED)
        rc = fail(err, s->load_error.status, "%s", s->load_error.message);
    return rc;
}

void server_close(struct server *s)
{
    if (!s)
        return;
    transport_close(s->transport);
    models_release(&s->models, s->first);
    models_unload_all(&s->models);
    monitor_destroy(&s->image_budget.decoding);
    monitor_destroy(&s->models.opening);
    monitor_destroy(&s->models.monitor);
    monitor_destroy(&s->tokenizing);
    monitor_destroy(&s->monitor);
    free(s);
}
