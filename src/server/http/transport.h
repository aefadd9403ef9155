/* HTTP/1 on libevent: the listening socket and the event thread's loop. */
#ifndef TRIT_SERVER_HTTP_TRANSPORT_H
#define TRIT_SERVER_HTTP_TRANSPORT_H

#include "server/http/channel.h"
#include "server/http/recording.h"

enum {
    MAX_HEADER_BYTES = 64 << 10,
    MAX_BODY_BYTES = 16 << 20,
    MAX_HELD_BYTES = 64 << 20, /* of all the requests that are arriving or under way */
    MAX_CONNECTIONS = 512,
    MAX_THREADS_AT_WORK = 384,
};

struct transport_options {
    const char *host;
    uint16_t port; /* 0: any that is free */
    bool loopback_only;
    /* Seconds that a client has to send a request, and again to read its reply. */
    double timeout;
    void (*on_start)(void *user); /* signals are now caught, and requests are about to come */
    void (*on_request)(void *user, struct channel *c);
    void (*log)(void *user, const char *line); /* one for each request */
    void *user;
};

struct transport;

/* TRIT_E_ARGUMENT for an address that `loopback_only` rules out. */
int transport_open(struct transport **out, const struct transport_options *options,
                   struct trit_error *err);
void transport_close(struct transport *t);
/* Such as "http://127.0.0.1:8080". */
const char *transport_url(const struct transport *t);
struct recordings *transport_recordings(struct transport *t);

/* Serves until it has been drained. SIGTERM and SIGINT drain it; a second signal also drops the
 * clients that are left. */
int transport_run(struct transport *t, struct trit_error *err);
/* Stops listening, and lets transport_run() return once every reply is out. Any thread may call
 * these two. */
void transport_drain(struct transport *t);
bool transport_is_draining(const struct transport *t);

#endif
