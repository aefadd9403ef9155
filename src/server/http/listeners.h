/* The listening sockets. They belong to the event thread. */
#ifndef TRIT_SERVER_HTTP_LISTENERS_H
#define TRIT_SERVER_HTTP_LISTENERS_H

#include <event2/http.h>

#include "base/error.h"

struct listen_options {
    const char *host; /* NULL or "localhost": both loopback addresses, where the machine has both */
    uint16_t port;    /* 0: any that is free */
    bool loopback_only;
};

/* Starts zeroed. */
struct listeners {
    struct evhttp *http;
    struct evhttp_bound_socket *sockets[2];
    size_t count;
    char url[128]; /* such as "http://127.0.0.1:8080" */
};

/* TRIT_E_ARGUMENT for an address that `loopback_only` rules out. Close them after a failure too. */
int listeners_open(struct listeners *l, struct event_base *loop, struct evhttp *http,
                   const struct listen_options *options, struct trit_error *err);
/* It may be called twice. */
void listeners_close(struct listeners *l);

#endif
