#include "server/relay.h"

#include <string.h>

#include "base/os/os.h"

static const double HEARTBEAT_SECONDS = 5;

static void flush(struct relay *r)
{
    struct bytes *out = &r->exchange->out;
    if (out->failed) {
        channel_drop(r->channel);
    } else if (out->size) {
        channel_stream(r->channel, (struct span){out->data, out->size});
        bytes_truncate(out, 0);
        r->last_sent = clock_seconds();
    }
}

static void *beat(void *relay)
{
    struct relay *r = relay;
    monitor_enter(&r->monitor);
    while (!r->ended) {
        double left = r->last_sent + HEARTBEAT_SECONDS - clock_seconds();
        if (left > 0) {
            monitor_wait(&r->monitor, left);
            continue;
        }
        if (r->started)
            relay_add(r, (struct event){.kind = EVENT_HEARTBEAT});
        flush(r);
        r->last_sent = clock_seconds();
    }
    monitor_leave(&r->monitor);
    return NULL;
}

int relay_open(struct relay *r, struct exchange *x, struct channel *c, struct trit_error *err)
{
    *r = (struct relay){
        .exchange = x,
        .channel = c,
        .monitor = MONITOR_INIT,
        .last_sent = clock_seconds(),
    };
    if (!x->request.stream)
        return 0;
    int error = thread_start(&r->heart, beat, r);
    r->beating = !error;
    return error ? fail(err, TRIT_E_NOMEM, "no thread could be started: %s", strerror(error)) : 0;
}

void relay_close(struct relay *r)
{
    monitor_enter(&r->monitor);
    r->ended = true;
    monitor_notify(&r->monitor);
    monitor_leave(&r->monitor);
    if (r->beating)
        thread_join(r->heart);
    monitor_destroy(&r->monitor);
}

void relay_begin(struct relay *r)
{
    monitor_enter(&r->monitor);
}

void relay_add(struct relay *r, struct event e)
{
    struct exchange *x = r->exchange;
    if ((e.kind != EVENT_ERROR && r->error.status) || exchange_add(x, e, &r->error))
        return;
    r->started = true;
    r->ended |= e.kind == EVENT_END || e.kind == EVENT_ERROR;
    if (x->request.stream && e.kind == EVENT_START)
        channel_stream(r->channel, (struct span){"", 0}); /* the headers, at the least */
}

int relay_commit(struct relay *r, struct trit_error *err)
{
    flush(r);
    int rc = r->error.status;
    if (rc)
        error_set(err, rc, "%s", r->error.message);
    monitor_leave(&r->monitor);
    channel_keep_pace(r->channel);
    return channel_gone(r->channel) ? fail(err, TRIT_E_CANCELLED, "the client left") : rc;
}

int relay_send(struct relay *r, struct event e, struct trit_error *err)
{
    relay_begin(r);
    relay_add(r, e);
    return relay_commit(r, err);
}
