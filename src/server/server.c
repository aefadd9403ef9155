/* Starting and stopping. */
#include "server/server.h"

#include <stdlib.h>

#include "base/system.h"
#include "server/routes.h"

enum { QUICK_WORKERS = 3, NETWORK_WORKERS = 128 };

/* Running */

static json_t *state_json(struct server *s, const struct model_entry *m)
{
    return json_pack("{ss so sI sb}", "url", transport_url(s->transport), "model",
                     json_c_string(m->id), "context", (json_int_t)models_context(&s->models, m),
                     "vision", !m->no_vision.status);
}

static void on_first_loaded(void *server, const struct model_entry *m,
                            const struct trit_error *error)
{
    struct server *s = server;
    if (!error) {
        log_printf(&s->settings.log, "ready");
        if (s->settings.on_ready && m)
            s->settings.on_ready(s->settings.log.user, state_json(s, m));
        return;
    }
    s->load_error = *error;
    transport_drain(s->transport);
}

static void on_start(void *server)
{
    struct server *s = server;
    log_printf(&s->settings.log, "listening on %s", transport_url(s->transport));
    if (s->models.first)
        return;
    log_printf(&s->settings.log,
               "no MODEL was given: a request must name one of those at /v1/models");
    on_first_loaded(s, NULL, NULL);
}

static void on_drain(void *server)
{
    preload_stop(&((struct server *)server)->preload);
}

static uint64_t rebalance(void *models)
{
    struct models *all = models;
    monitor_enter(&all->monitor);
    uint64_t capacity = budget_share(&all->budget);
    monitor_leave(&all->monitor);
    return capacity;
}

/* The model starts to load once the event loop runs, so that /health can say that it is loading. */
int server_check(struct server *s, const struct stored_model *model, struct trit_error *err)
{
    s->models.first = model;
    struct model_entry *first = NULL;
    int rc = model ? models_open(&s->models, model, &first, err) : 0;
    if (!first)
        return rc;
    preload_first(&s->preload, first);
    return models_room(&s->models, first, false) ? 0
                                                 : models_refuse(&s->models, first, 1, false, err);
}

int server_run(struct server *s, const struct stored_model *model, struct trit_error *err)
{
    int rc = server_check(s, model, err);
    if (rc)
        return rc;
    claims_capacity(&s->claims);
    rc = transport_run(s->transport, err);
    if (!rc && s->load_error.status)
        rc = fail(err, s->load_error.status, "%s", s->load_error.message);
    return rc;
}

/* Opening and closing */

static int open_workers(struct server *s, struct trit_error *err)
{
    static const struct {
        size_t kept, most;
    } sizes[WORKER_KINDS] = {
        [WORKERS_QUICK] = {QUICK_WORKERS, QUICK_WORKERS},
        [WORKERS_LARGE] = {1, 1},
        [WORKERS_FILES] = {0, 1},
        [WORKERS_NETWORK] = {0, NETWORK_WORKERS},
    };
    int rc = 0;
    for (size_t i = 0; !rc && i < WORKER_KINDS; i++)
        rc = workers_open(&s->workers[i], s->loop, sizes[i].kept, sizes[i].most, err);
    return rc;
}

static int open_transport(struct server *s, struct trit_error *err)
{
    const struct server_settings *settings = &s->settings;
    struct transport_options options = {
        .listen = {settings->host, settings->port,
                   .loopback_only = !s->guard.count && !settings->no_api_key},
        .timeout = settings->timeout,
        .admission = routes_admission(s),
        .claims = &s->claims,
        .n_callers = max_size(s->guard.count, 1),
        .log = &settings->log,
        .on_start = on_start,
        .on_drain = on_drain,
        .on_request = routes_dispatch,
        .user = s,
    };
    return transport_open(&s->transport, s->loop, &options, err);
}

/* The stored items never make way, so all keys together get only a small part of the memory. */
static struct item_store *open_items(struct server *s)
{
    enum { PARTS_OF_MEMORY = 64 };
    uint64_t memory = s->settings.memory_limit ? s->settings.memory_limit : memory_limit();
    s->items_claim = claim_new(&s->claims);
    s->items_claim.for_good = true;
    return item_store_new(memory / PARTS_OF_MEMORY / max_size(s->guard.count, 1));
}

static int open_parts(struct server *s, struct trit_error *err)
{
    int rc = guard_open(&s->guard, &s->settings, err);
    if (!rc && !s->settings.log_never_blocks)
        rc = log_queue_open(&s->log, s->settings.log, err);
    if (rc)
        return rc;
    if (s->log)
        s->settings.log = log_queue_log(s->log);
    s->settings.engine.log = s->settings.log;
    s->items = open_items(s);
    rc = s->items ? event_loop_open(&s->loop, err) : fail_nomem(err);
    if (!rc)
        rc = claims_open(&s->claims, s->loop, err);
    if (!rc)
        rc = reservations_open(&s->reservations, s->loop, err);
    if (!rc)
        rc = preload_open(&s->preload, s->loop, err);
    if (!rc)
        rc = open_workers(s, err);
    return rc ? rc : open_transport(s, err);
}

int server_open(struct server **out, const struct server_settings *settings, struct trit_error *err)
{
    struct server *s = malloc(sizeof *s);
    if (!s)
        return fail_nomem(err);
    *s = (struct server){
        .settings = *settings,
        .claims = {.ledger = &s->models.budget.requests,
                   .rebalance = rebalance,
                   .user = &s->models},
        .reservations = {.models = &s->models, .on_device_lost = preload_lost, .user = &s->preload},
        .preload = {.reservations = &s->reservations, .on_first = on_first_loaded, .user = s},
    };
    models_init(&s->models, &s->settings);
    int rc = open_parts(s, err);
    if (rc)
        server_close(s);
    else
        *out = s;
    return rc;
}

bool server_close(struct server *s)
{
    if (!s)
        return true;
    transport_close(s->transport);
    for (size_t i = 0; i < WORKER_KINDS; i++)
        workers_close(s->workers[i]);
    preload_close(&s->preload);
    reservations_close(&s->reservations);
    if (s->items_claim.held)
        claim_set(&s->items_claim, 0);
    claims_close(&s->claims);
    models_destroy(&s->models);
    if (s->loop)
        event_base_free(s->loop);
    item_store_free(s->items);
    guard_close(&s->guard);
    bool flushed = log_queue_close(s->log);
    free(s);
    return flushed;
}
