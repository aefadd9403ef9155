#include "server/http/transport.h"

#include <assert.h>
#include <signal.h>
#include <stdlib.h>

#include "base/os/os.h"
#include "server/http/timer.h"

struct transport {
    struct transport_options options;
    struct event_base *loop;
    struct evhttp *http;
    struct listeners listeners;
    struct connections connections;
    struct recordings recordings;
    struct event *signals[OS_MAX_STOP_SIGNALS];
    size_t n_requests;
    bool draining, signalled;
};

/* Draining */

static void stop_if_drained(void *transport)
{
    struct transport *t = transport;
    if (t->draining && !t->n_requests && !t->connections.n_serving)
        event_base_loopexit(t->loop, NULL);
}

void transport_drain(struct transport *t)
{
    assert(on_event_thread());
    if (t->draining)
        return;
    t->draining = true;
    listeners_close(&t->listeners);
    recordings_close(&t->recordings);
    t->options.on_drain(t->options.user);
    stop_if_drained(t);
}

bool transport_is_draining(const struct transport *t)
{
    return t->draining;
}

/* A terminal that closes can send SIGHUP twice, so that signal never drops a client. */
static void on_signal(evutil_socket_t number, short what, void *transport)
{
    (void)what;
    struct transport *t = transport;
    if (!t->signalled && t->n_requests)
        log_printf(t->options.log,
                   "stopping once the requests under way are done; signal again to drop them");
    if (t->signalled && (number == SIGTERM || number == SIGINT))
        connections_drop_serving(&t->connections);
    t->signalled = true;
    transport_drain(t);
}

int transport_run(struct transport *t, struct trit_error *err)
{
    int numbers[OS_MAX_STOP_SIGNALS];
    for (size_t i = 0, count = os_stop_signals(numbers); i < count; i++) {
        t->signals[i] = evsignal_new(t->loop, numbers[i], on_signal, t);
        if (!t->signals[i] || event_add(t->signals[i], NULL))
            return fail_nomem(err);
    }
    t->options.on_start(t->options.user);
    if (event_base_dispatch(t->loop) < 0)
        return fail(err, TRIT_E_NETWORK, "waiting for requests: %s",
                    os_cause_text(os_socket_cause()));
    return 0;
}

/* Requests */

static void on_request(struct evhttp_request *request, void *transport)
{
    struct transport *t = transport;
    struct channel *c = channel_open(t->loop, &t->connections, request);
    if (!c)
        return;
    t->n_requests++;
    t->options.on_request(t->options.user, c);
}

void transport_end_request(struct transport *t, struct channel *c)
{
    assert(t->n_requests);
    channel_end(c);
    t->n_requests--;
    stop_if_drained(t);
}

/* Opening and closing */

/* The connections limit a body, since libevent's own refusal is in HTML. */
static int set_up(struct transport *t, struct trit_error *err)
{
    t->http = evhttp_new(t->loop);
    if (!t->http)
        return fail_nomem(err);
    evhttp_set_max_headers_size(t->http, MAX_HEADER_BYTES);
    evhttp_set_allowed_methods(t->http, UINT16_MAX);
    evhttp_set_default_content_type(t->http, NULL);
    evhttp_set_bevcb(t->http, connections_accept, &t->connections);
    evhttp_set_gencb(t->http, on_request, t);
    return listeners_open(&t->listeners, t->loop, t->http, &t->options.listen, err);
}

int transport_open(struct transport **out, struct event_base *loop,
                   const struct transport_options *options, struct trit_error *err)
{
    struct transport *t = calloc(1, sizeof *t);
    if (!t)
        return fail_nomem(err);
    t->options = *options;
    t->loop = loop;
    t->connections = (struct connections){
        .timeout = options->timeout,
        .admission = options->admission,
        .claims = options->claims,
        .log = options->log,
        .on_reply_gone = stop_if_drained,
        .user = t,
    };
    recordings_init(&t->recordings, options->claims, options->n_callers);
    int rc = set_up(t, err);
    if (rc)
        transport_close(t);
    else
        *out = t;
    return rc;
}

void transport_close(struct transport *t)
{
    if (!t)
        return;
    listeners_close(&t->listeners);
    connections_close(&t->connections, t->http);
    for (size_t i = 0; i < OS_MAX_STOP_SIGNALS; i++)
        timer_free(t->signals[i]);
    recordings_free(&t->recordings);
    free(t);
}

const char *transport_url(const struct transport *t)
{
    return t->listeners.url;
}

struct recordings *transport_recordings(struct transport *t)
{
    return &t->recordings;
}
