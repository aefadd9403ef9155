/* HTTP/1 on libevent: it listens, hands over each request as a channel, and drains on a signal.
 * Everything here belongs to the event thread. */
#ifndef TRIT_SERVER_HTTP_TRANSPORT_H
#define TRIT_SERVER_HTTP_TRANSPORT_H

#include "server/http/channel.h"
#include "server/http/listeners.h"

struct transport_options {
    struct listen_options listen;
    double timeout; /* seconds that a client has to send a request, and again to read its reply */
    struct admission admission;
    struct claims *claims;
    size_t n_callers; /* the API keys, or 1 if there is none */
    const struct trit_log *log;
    void (*on_start)(void *user); /* signals are now caught, and requests are about to come */
    void (*on_drain)(void *user); /* no more will come */
    /* It must see to transport_end_request(), now or later. */
    void (*on_request)(void *user, struct channel *c);
    void *user;
};

struct transport;

/* TRIT_E_ARGUMENT for an address that `loopback_only` rules out. */
int transport_open(struct transport **out, struct event_base *loop,
                   const struct transport_options *options, struct trit_error *err);
/* NULL is ignored. */
void transport_close(struct transport *t);
/* Such as "http://127.0.0.1:8080". */
const char *transport_url(const struct transport *t);
struct recordings *transport_recordings(struct transport *t);

/* Serves until it has been drained. SIGTERM, SIGINT and SIGHUP drain it; a second signal also drops
 * the clients that are left. */
int transport_run(struct transport *t, struct trit_error *err);
/* Ends the channel, as channel_end() does. */
void transport_end_request(struct transport *t, struct channel *c);
/* Stops listening, and lets transport_run() return once every reply is out. */
void transport_drain(struct transport *t);
bool transport_is_draining(const struct transport *t);

#endif
