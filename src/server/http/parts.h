/* What the files of this folder share. Unless marked, a field is the event thread's alone. */
#ifndef TRIT_SERVER_HTTP_PARTS_H
#define TRIT_SERVER_HTTP_PARTS_H

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <stdatomic.h>

#include "server/http/transport.h"

struct transport {
    struct transport_options options;
    char url[128];
    struct event_base *base;
    struct evhttp *http;
    struct evhttp_bound_socket *socket; /* NULL once draining */
    struct event *signals[2], *drain;
    atomic_bool draining; /* any thread's */
    bool signalled, closing;

    struct recordings recordings; /* any thread's */
    struct http_client *clients;
    size_t n_clients, n_threads, held_bytes;
};

/* One connection (client.c). */
struct http_client {
    struct http_client *next;
    struct transport *transport;
    enum { CLIENT_NEW, CLIENT_ASKING, CLIENT_SERVED, CLIENT_CLOSED } state;
    struct bufferevent *socket;
    struct evhttp_connection *connection;
    struct event *deadline, *leftovers;
    struct channel *channel; /* while a reply is being made */
    size_t received;         /* bytes of the next request */
    bool crowded_out;
};

static inline struct timeval to_timeval(double seconds)
{
    long long micros = (long long)(seconds * 1e6);
    return (struct timeval){.tv_sec = micros / 1000000, .tv_usec = micros % 1000000};
}

/* libevent's callback for each accepted socket. */
struct bufferevent *client_new(struct event_base *base, void *transport);
void client_free(struct http_client *c);
/* The client whose request has just arrived whole, now CLIENT_SERVED; NULL if it is not known. */
struct http_client *client_take_request(struct transport *t, struct evhttp_request *request);
/* Starts the client's time for its next move. */
void client_allow_time(struct http_client *c);
/* Closes the connection at once. */
void client_drop(struct http_client *c);

/* libevent's callback for each request. */
void channel_open(struct evhttp_request *request, void *transport);
void channel_lose_client(struct channel *c);

/* Ends the loop if it is draining and nothing is left. */
void transport_settle(struct transport *t);

#endif
