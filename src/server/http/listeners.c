#include "server/http/listeners.h"

#include <errno.h>
#include <event2/listener.h>
#include <stdio.h>
#include <string.h>

#include "base/os/os.h"
#include "server/http/timer.h"

enum { BACKLOG = 4096, PORT_TRIES = 20 };
static const double PAUSE_SECONDS = 0.05;

/* Running out of descriptors */

/* libevent gives a listener's callbacks the HTTP server, and nothing of ours. So the one timer is
 * found through the event thread, which has one set of listeners. */
static _Thread_local struct event *pause_timer;

static void on_accept_error(struct evconnlistener *listener, void *http)
{
    (void)http;
    evconnlistener_disable(listener);
    timer_start(pause_timer, PAUSE_SECONDS);
}

static void on_pause_over(evutil_socket_t fd, short what, void *listeners)
{
    (void)fd, (void)what;
    struct listeners *l = listeners;
    for (size_t i = 0; i < l->count; i++)
        evconnlistener_enable(evhttp_bound_socket_get_listener(l->sockets[i]));
}

/* Addresses */

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == 127;
    return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

/* Writes the URL of the first socket, and returns its port. */
static uint16_t describe(struct listeners *l)
{
    struct os_address bound = {.host = "?"};
    os_socket_address(&bound, evhttp_bound_socket_get_fd(l->sockets[0]));
    bool six = strchr(bound.host, ':');
    snprintf(l->url, sizeof l->url, "http://%s%s%s:%u", six ? "[" : "", bound.host, six ? "]" : "",
             bound.port);
    return (uint16_t)bound.port;
}

/* Listening. After TRIT_E_NETWORK, *taken says whether another program has the port. */

static int listen_at(struct listeners *l, const struct listen_options *o,
                     const struct evutil_addrinfo *at, bool *taken, struct trit_error *err)
{
    if (o->loopback_only && !is_loopback(at->ai_addr))
        return fail(err, TRIT_E_ARGUMENT,
                    "--host %s: other machines could use this server; give it an --api-key, or "
                    "allow that with --no-api-key",
                    o->host);
    struct evconnlistener *listener =
        evconnlistener_new_bind(event_get_base(pause_timer), NULL, NULL,
                                LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
                                BACKLOG, at->ai_addr, (int)at->ai_addrlen);
    if (!listener) {
        const int cause = os_socket_cause();
        *taken = cause == EADDRINUSE;
        return fail(err, TRIT_E_NETWORK, "%s port %u: %s; choose another --host or --port", o->host,
                    o->port, os_cause_text(cause));
    }
    evconnlistener_set_error_cb(listener, on_accept_error);
    l->sockets[l->count] = evhttp_bind_listener(l->http, listener);
    if (!l->sockets[l->count]) {
        evconnlistener_free(listener);
        return fail_nomem(err);
    }
    l->count++;
    return 0;
}

static int listen_on(struct listeners *l, const struct listen_options *o, bool *taken,
                     struct trit_error *err)
{
    char port[8];
    snprintf(port, sizeof port, "%u", o->port);
    struct evutil_addrinfo *found, hints = {.ai_socktype = SOCK_STREAM};
    *taken = false;
    int error = evutil_getaddrinfo(o->host, port, &hints, &found);
    if (error)
        return fail(err, TRIT_E_NETWORK, "--host %s: %s", o->host, evutil_gai_strerror(error));
    const struct evutil_addrinfo *at = found; /* every client of a name tries IPv4 */
    while (at->ai_family != AF_INET && at->ai_next)
        at = at->ai_next;
    int rc = listen_at(l, o, at->ai_family == AF_INET ? at : found, taken, err);
    evutil_freeaddrinfo(found);
    return rc;
}

static void stop_listening(struct listeners *l)
{
    while (l->count)
        evhttp_del_accept_socket(l->http, l->sockets[--l->count]);
}

/* A machine may have no IPv6. But if another program has the port there, clients of "localhost"
 * would send their prompts and keys to that program, so the port will not do. */
static int listen_on_loopback(struct listeners *l, uint16_t port, struct trit_error *err)
{
    for (int tries = 1;; tries++) {
        bool taken;
        int rc = listen_on(l, &(struct listen_options){"127.0.0.1", port, true}, &taken, err);
        if (rc)
            return rc;
        rc = listen_on(l, &(struct listen_options){"::1", describe(l), true}, &taken, err);
        if (!taken)
            return rc == TRIT_E_NOMEM ? rc : 0;
        if (port || tries == PORT_TRIES)
            return rc;
        stop_listening(l);
    }
}

int listeners_open(struct listeners *l, struct event_base *loop, struct evhttp *http,
                   const struct listen_options *options, struct trit_error *err)
{
    l->http = http;
    pause_timer = evtimer_new(loop, on_pause_over, l);
    if (!pause_timer)
        return fail_nomem(err);
    bool taken;
    int rc = !options->host || !evutil_ascii_strcasecmp(options->host, "localhost")
                 ? listen_on_loopback(l, options->port, err)
                 : listen_on(l, options, &taken, err);
    if (!rc)
        describe(l);
    return rc;
}

void listeners_close(struct listeners *l)
{
    stop_listening(l);
    timer_free(pause_timer);
    pause_timer = NULL;
}
