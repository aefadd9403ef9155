#include "server/models/preload.h"

#include "server/http/timer.h"

static const double RETRY_SECONDS = 5;

static void wake(void *preload)
{
    event_active(((struct preload *)preload)->wake, 0, 0);
}

/* Leaving can start the unloading of a lost model, and so the next preload. */
static void let_go(struct preload *p)
{
    struct model_entry *m = p->model;
    p->model = NULL;
    reservation_leave(p->reservations, &p->reservation);
    models_release(p->reservations->models, m);
}

static void on_wake(evutil_socket_t fd, short what, void *preload)
{
    (void)fd, (void)what;
    struct preload *p = preload;
    struct reservation *r = &p->reservation;
    if (p->model && !r->tokens)
        reservation_join(p->reservations, r, 1);
    if (!p->model || r->state == RESERVATION_WAITING)
        return;
    bool failed = r->state == RESERVATION_FAILED;
    if (failed && p->recovering) {
        log_printf(&p->reservations->models->settings->log, "%s; trying again", r->error.message);
        reservation_leave(p->reservations, r);
        event_del(p->wake);
        timer_start(p->wake, RETRY_SECONDS);
        return;
    }
    if (!p->recovering)
        p->on_first(p->user, r->model, failed ? &r->error : NULL);
    let_go(p);
}

void preload_first(struct preload *p, struct model_entry *m)
{
    p->model = m;
    p->reservation = (struct reservation){.model = m, .wake = wake, .user = p};
    wake(p);
}

/* Any other model of that device is loaded again when a request needs it. */
void preload_lost(void *preload, struct model_entry *m)
{
    struct preload *p = preload;
    log_printf(&p->reservations->models->settings->log, "%s: its GPU was lost", m->id);
    if (p->stopped || p->model)
        return;
    m->users++;
    p->recovering = true;
    preload_first(p, m);
}

const char *preload_why_unhealthy(const struct preload *p)
{
    struct models *models = p->reservations->models;
    bool lost = p->model && p->recovering;
    monitor_enter(&models->monitor);
    for (const struct model_entry *m = models->open; m; m = m->next)
        lost |= m->residence == MODEL_LOADED && engine_device_lost(m->weights);
    monitor_leave(&models->monitor);
    if (lost)
        return "the GPU was lost; loading the model again";
    return p->model ? "Loading model" : NULL;
}

int preload_open(struct preload *p, struct event_base *loop, struct trit_error *err)
{
    p->wake = evtimer_new(loop, on_wake, p);
    return p->wake ? 0 : fail_nomem(err);
}

void preload_stop(struct preload *p)
{
    p->stopped = true;
    let_go(p);
}

void preload_close(struct preload *p)
{
    preload_stop(p);
    timer_free(p->wake);
}
