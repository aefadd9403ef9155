#include <errno.h>
#include <event2/listener.h>
#include <event2/thread.h>
#include <netdb.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "server/http/parts.h"

/* Draining */

void transport_settle(struct transport *t)
{
    if (t->socket || t->n_threads || t->closing)
        return;
    for (const struct http_client *c = t->clients; c; c = c->next)
        if (c->state == CLIENT_SERVED)
            return;
    event_base_loopbreak(t->base);
}

static void on_drain(evutil_socket_t fd, short what, void *transport)
{
    (void)fd, (void)what;
    struct transport *t = transport;
    if (t->socket)
        evhttp_del_accept_socket(t->http, t->socket);
    t->socket = NULL;
    transport_settle(t);
}

void transport_drain(struct transport *t)
{
    t->draining = true;
    recordings_close(&t->recordings);
    event_active(t->drain, 0, 0);
}

bool transport_is_draining(const struct transport *t)
{
    return t->draining;
}

static void on_signal(evutil_socket_t number, short what, void *transport)
{
    (void)number, (void)what;
    struct transport *t = transport;
    if (!t->signalled && t->n_threads)
        t->options.log(t->options.user,
                       "stopping once the requests under way are done; signal again to drop them");
    for (struct http_client *c = t->clients, *next; t->signalled && c; c = next) {
        next = c->next;
        if (c->state == CLIENT_SERVED)
            client_drop(c);
    }
    t->signalled = true;
    transport_drain(t);
}

int transport_run(struct transport *t, struct trit_error *err)
{
    static const int numbers[] = {SIGTERM, SIGINT};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        t->signals[i] = evsignal_new(t->base, numbers[i], on_signal, t);
        if (!t->signals[i] || event_add(t->signals[i], NULL))
            return fail_nomem(err);
    }
    t->options.on_start(t->options.user);
    if (event_base_dispatch(t->base) < 0)
        return fail(err, TRIT_E_NETWORK, "waiting for requests: %s", strerror(errno));
    return 0;
}

/* Listening */

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == 127;
    return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

static void describe(struct transport *t, int fd)
{
    struct sockaddr_storage bound;
    socklen_t size = sizeof bound;
    char host[INET6_ADDRSTRLEN] = "?", port[8] = "?";
    if (!getsockname(fd, (struct sockaddr *)&bound, &size))
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV);
    bool six = strchr(host, ':');
    snprintf(t->url, sizeof t->url, "http://%s%s%s:%s", six ? "[" : "", host, six ? "]" : "", port);
}

static int listen_at(struct transport *t, const struct addrinfo *at, struct trit_error *err)
{
    const struct transport_options *o = &t->options;
    if (o->loopback_only && !is_loopback(at->ai_addr))
        return fail(err, TRIT_E_ARGUMENT,
                    "--host %s: other machines could use this server; give it an --api-key, or "
                    "allow that with --no-api-key",
                    o->host);
    struct evconnlistener *listener = evconnlistener_new_bind(
        t->base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
        MAX_CONNECTIONS, at->ai_addr, (int)at->ai_addrlen);
    if (!listener)
        return fail(err, TRIT_E_NETWORK, "%s port %u: %s; choose another --host or --port", o->host,
                    o->port, strerror(errno));
    describe(t, evconnlistener_get_fd(listener));
    t->socket = evhttp_bind_listener(t->http, listener);
    if (t->socket)
        return 0;
    evconnlistener_free(listener);
    return fail_nomem(err);
}

static int listen_on_host(struct transport *t, struct trit_error *err)
{
    char port[8];
    snprintf(port, sizeof port, "%u", t->options.port);
    struct addrinfo *found, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int error = getaddrinfo(t->options.host, port, &hints, &found);
    if (error)
        return fail(err, TRIT_E_NETWORK, "--host %s: %s", t->options.host, gai_strerror(error));
    const struct addrinfo *at = found; /* clients of "localhost" all try IPv4 */
    while (at->ai_family != AF_INET && at->ai_next)
        at = at->ai_next;
    int rc = listen_at(t, at->ai_family == AF_INET ? at : found, err);
    freeaddrinfo(found);
    return rc;
}

static void ignore_message(int severity, const char *message)
{
    (void)severity, (void)message;
}

/* libevent's HTTP code crashes if it cannot have one of its small objects. So it waits for them,
 * while the requests that cannot have theirs fail and give memory back. */
static void *patient_realloc(void *block, size_t size)
{
    enum { SMALL = 64 << 10, TRIES = 1000, PAUSE_NANOSECONDS = 10000000 };
    void *grown = realloc(block, size);
    for (int i = 0; !grown && size && size <= SMALL && i < TRIES; i++) {
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_NANOSECONDS}, NULL);
        grown = realloc(block, size);
    }
    return grown;
}

static void *patient_malloc(size_t size)
{
    return patient_realloc(NULL, size);
}

static int set_up(struct transport *t, struct trit_error *err)
{
    event_set_log_callback(ignore_message);
    event_set_mem_functions(patient_malloc, patient_realloc, free);
    t->base = evthread_use_pthreads() ? NULL : event_base_new();
    t->http = t->base ? evhttp_new(t->base) : NULL;
    t->drain = t->http ? event_new(t->base, -1, 0, on_drain, t) : NULL;
    if (!t->drain)
        return fail_nomem(err);
    evhttp_set_max_headers_size(t->http, MAX_HEADER_BYTES);
    evhttp_set_max_body_size(t->http, MAX_BODY_BYTES);
    evhttp_set_allowed_methods(t->http, UINT16_MAX);
    evhttp_set_default_content_type(t->http, NULL);
    evhttp_set_bevcb(t->http, client_new, t);
    evhttp_set_gencb(t->http, channel_open, t);
    return listen_on_host(t, err);
}

int transport_open(struct transport **out, const struct transport_options *options,
                   struct trit_error *err)
{
    struct transport *t = calloc(1, sizeof *t);
    if (!t)
        return fail_nomem(err);
    t->options = *options;
    t->recordings.monitor = MONITOR_INIT;
    int rc = set_up(t, err);
    if (rc) {
        transport_close(t);
        return rc;
    }
    *out = t;
    return 0;
}

void transport_close(struct transport *t)
{
    if (!t)
        return;
    t->closing = true;
    if (t->http)
        evhttp_free(t->http);
    while (t->clients)
        client_free(t->clients);
    for (size_t i = 0; i < COUNT_OF(t->signals); i++)
        if (t->signals[i])
            event_free(t->signals[i]);
    if (t->drain)
        event_free(t->drain);
    if (t->base)
        event_base_free(t->base);
    recordings_free(&t->recordings);
    free(t);
}

const char *transport_url(const struct transport *t)
{
    return t->url;
}

struct recordings *transport_recordings(struct transport *t)
{
    return &t->recordings;
}
