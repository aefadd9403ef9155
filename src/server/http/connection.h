/* What libevent's HTTP server leaves out: a deadline for a whole request, a limit on the number of
 * connections, and a hang-up noticed before the reply has begun.
 *
 * Everything here belongs to the event thread. */
#ifndef TRIT_SERVER_HTTP_CONNECTION_H
#define TRIT_SERVER_HTTP_CONNECTION_H

#include <event2/http.h>

#include "server/http/upload.h"

enum { MAX_CONNECTIONS = 512 };

struct connection;

/* Set the first six; the rest starts zeroed. */
struct connections {
    double timeout; /* seconds that a client has to send a request, and again to read its reply */
    struct admission admission;
    struct claims *claims;
    const struct trit_log *log;
    void (*on_reply_gone)(void *user); /* n_serving has fallen */
    void *user;

    struct connection *first;
    size_t n_open, n_lingering;
    size_t n_serving; /* those whose request has arrived, and whose reply is not yet out */
    bool closing;
};

/* libevent's callback for each accepted socket. */
struct bufferevent *connections_accept(struct event_base *loop, void *connections);
void connections_drop_serving(struct connections *all);
/* Frees the HTTP server, and all connections with it. `http` may be NULL. */
void connections_close(struct connections *all, struct evhttp *http);

/* The connection whose request has just arrived whole; NULL if it is not known. The request's claim
 * moves to *claim. on_lost() is called if the connection closes before connection_end_reply(). */
struct connection *connection_take_request(struct connections *all, struct evhttp_request *request,
                                           struct claim *claim, void (*on_lost)(void *user),
                                           void *user);
/* The bytes that libevent has and the socket has not. */
size_t connection_unsent(const struct connection *c);
/* Call this just before libevent gets the end of the reply. The client's time to read it starts,
 * and `unsent` bytes are claimed until it has read it. */
void connection_end_reply(struct connection *c, size_t unsent);
/* Closes the connection at once. */
void connection_drop(struct connection *c);

#endif
