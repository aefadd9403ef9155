#include "server/http/connection.h"

#include <assert.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/os/os.h"
#include "server/http/timer.h"

enum { LINGER_SECONDS = 5, MAX_LINGERING = 64 };

struct connection {
    struct connection *next;
    struct connections *all;
    enum { CONNECTION_NEW, CONNECTION_ASKING, CONNECTION_SERVING, CONNECTION_CLOSED } state;
    struct bufferevent *socket;
    struct evhttp_connection *http;
    struct deadline deadline;
    struct event *leftovers; /* reads what comes after a refusal */
    struct upload upload;
    struct claim reply_claim; /* for the reply that is leaving */

    /* These are set while its reply is being made. */
    void (*on_lost)(void *user);
    void *user;
};

static void connection_free(struct connection *c)
{
    struct connection **link = &c->all->first;
    while (*link != c)
        link = &(*link)->next;
    *link = c->next;
    if (c->state == CONNECTION_NEW)
        bufferevent_decref(c->socket);
    if (c->leftovers) {
        evutil_socket_t fd = event_get_fd(c->leftovers);
        event_free(c->leftovers);
        os_socket_close(fd);
        c->all->n_lingering--;
    }
    upload_close(&c->upload);
    event_free(c->deadline.timer);
    free(c);
}

static void allow_time(struct connection *c)
{
    deadline_start(&c->deadline, c->all->timeout);
}

/* Refusing */

void connection_drop(struct connection *c)
{
    evhttp_connection_free(c->http);
}

/* There is no request yet to answer through libevent. The reply fits any socket's buffer. */
static void refuse(struct connection *c, int status, const char *why)
{
    const struct admission *admission = &c->all->admission;
    struct early_refusal r = {.status = status};
    admission->word_refusal(admission->user, &c->upload.head, why, &r);
    struct evbuffer *reply = r.body.failed || r.headers.failed ? NULL : evbuffer_new();
    if (reply) {
        evbuffer_add_printf(reply,
                            "HTTP/1.1 %d Refused\r\nContent-Type: application/json\r\n"
                            "Content-Length: %zu\r\n%sConnection: close\r\n\r\n%s",
                            r.status, r.body.size, bytes_span(&r.headers).data, r.body.data);
        evbuffer_write(reply, bufferevent_getfd(c->socket));
        evbuffer_free(reply);
    }
    bytes_free(&r.headers);
    bytes_free(&r.body);
    log_printf(c->all->log, "- - %d: %s", r.status, why);
    connection_drop(c);
}

/* Receiving */

/* A refusal is sent from the timer's callback, once libevent is no longer reading. */
static void on_upload_state(void *connection, enum upload_state state)
{
    struct connection *c = connection;
    if (state == UPLOAD_READING)
        allow_time(c);
    else if (state == UPLOAD_WAITING)
        event_del(c->deadline.timer);
    else
        event_active(c->deadline.timer, EV_TIMEOUT, 0);
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *info, void *connection)
{
    struct connection *c = connection;
    if (!info->n_added)
        return;
    if (c->state == CONNECTION_ASKING)
        upload_receive(&c->upload, info->n_added);
    else if (evbuffer_get_length(input) > MAX_HEADER_BYTES)
        bufferevent_disable(c->socket, EV_READ); /* the next request waits for its turn */
}

/* Closing */

static void on_leftovers(evutil_socket_t fd, short what, void *connection)
{
    (void)what;
    char ignored[1 << 16];
    size_t size;
    if (os_socket_receive(fd, ignored, sizeof ignored, &size) || !size)
        connection_free(connection);
}

/* To close a socket that is still being written to is to reset it, and the client would never read
 * why it was refused. So a copy stays open for a moment, and what comes is thrown away. */
static bool linger(struct connection *c)
{
    if (c->all->closing || c->all->n_lingering >= MAX_LINGERING)
        return false;
    intptr_t copy;
    if (os_socket_duplicate(&copy, bufferevent_getfd(c->socket)))
        return false;
    evutil_socket_t fd = (evutil_socket_t)copy;
    c->leftovers =
        event_new(bufferevent_get_base(c->socket), fd, EV_READ | EV_PERSIST, on_leftovers, c);
    if (!c->leftovers) {
        os_socket_close(fd);
        return false;
    }
    c->all->n_lingering++;
    timer_start(c->deadline.timer, LINGER_SECONDS);
    return !event_add(c->leftovers, NULL);
}

static void stop_serving(struct connection *c)
{
    c->all->n_serving--;
    c->all->on_reply_gone(c->all->user);
}

static void on_close(struct evhttp_connection *http, void *connection)
{
    (void)http;
    struct connection *c = connection;
    evbuffer_remove_cb(bufferevent_get_input(c->socket), on_input, c);
    upload_close(&c->upload);
    claim_set(&c->reply_claim, 0);
    c->all->n_open--;
    if (c->on_lost)
        c->on_lost(c->user);
    bool serving = c->state == CONNECTION_SERVING;
    bool interrupted = !serving && (c->upload.received || c->all->n_open >= MAX_CONNECTIONS);
    if (serving)
        stop_serving(c);
    c->state = CONNECTION_CLOSED;
    event_del(c->deadline.timer);
    if (!interrupted || !linger(c))
        connection_free(c);
}

/* Accepting */

/* libevent makes its connection just after connections_accept(), and names it only to its own
 * callbacks. */
static void adopt(struct connection *c)
{
    void *http = NULL;
    bufferevent_getcb(c->socket, NULL, NULL, NULL, &http);
    if (!http) {
        connection_free(c);
        return;
    }
    bufferevent_decref(c->socket);
    c->http = http;
    c->state = CONNECTION_ASKING;
    evhttp_connection_set_closecb(c->http, on_close, c);
    os_socket_no_delay(bufferevent_getfd(c->socket));
    allow_time(c);
    if (++c->all->n_open > MAX_CONNECTIONS)
        refuse(c, 503, "too many connections are open; try again");
    else if (!evbuffer_add_cb(bufferevent_get_input(c->socket), on_input, c))
        connection_drop(c);
}

static void on_deadline(evutil_socket_t fd, short what, void *connection)
{
    (void)fd, (void)what;
    struct connection *c = connection;
    if (c->state == CONNECTION_NEW)
        adopt(c);
    else if (c->state == CONNECTION_CLOSED)
        connection_free(c);
    else if (c->upload.refusal)
        refuse(c, c->upload.refusal, c->upload.why);
    else if (!deadline_has_passed(&c->deadline, c->all->timeout))
        return;
    else if (c->state == CONNECTION_SERVING || !c->upload.received)
        connection_drop(c);
    else
        refuse(c, 408, "the request did not arrive within --timeout");
}

struct bufferevent *connections_accept(struct event_base *loop, void *connections)
{
    struct connections *all = connections;
    struct connection *c = calloc(1, sizeof *c);
    if (!c)
        return NULL;
    c->deadline.timer = evtimer_new(loop, on_deadline, c);
    c->socket = c->deadline.timer ? bufferevent_socket_new(loop, -1, 0) : NULL;
    c->upload = (struct upload){
        .socket = c->socket, .admission = &all->admission, .on_state = on_upload_state, .user = c};
    if (!c->socket || !upload_open(&c->upload, all->claims)) {
        if (c->socket)
            bufferevent_free(c->socket);
        timer_free(c->deadline.timer);
        free(c);
        return NULL;
    }
    c->all = all;
    c->reply_claim = claim_new(all->claims);
    claim_settle(&c->reply_claim);
    c->next = all->first;
    all->first = c;
    bufferevent_incref(c->socket);
    event_active(c->deadline.timer, EV_TIMEOUT, 0);
    return c->socket;
}

void connections_drop_serving(struct connections *all)
{
    for (struct connection *c = all->first, *next; c; c = next) {
        next = c->next;
        if (c->state == CONNECTION_SERVING)
            connection_drop(c);
    }
}

void connections_close(struct connections *all, struct evhttp *http)
{
    all->closing = true;
    if (http)
        evhttp_free(http);
    for (struct connection *c = all->first, *next; c; c = next) {
        next = c->next;
        connection_free(c);
    }
    assert(!all->n_open && !all->n_serving && !all->n_lingering);
}

/* Serving */

static void on_reply_sent(struct evhttp_request *request, void *connection)
{
    (void)request;
    struct connection *c = connection;
    c->state = CONNECTION_ASKING;
    claim_set(&c->reply_claim, 0);
    allow_time(c);
    stop_serving(c);
    size_t early = evbuffer_get_length(bufferevent_get_input(c->socket));
    if (early)
        upload_receive(&c->upload, early);
}

/* libevent stops reading once it has a request. This reads on, to see the end of the stream. The
 * bytes of a further request stay in the buffer, for its parser must not run before the reply. */
static void watch_for_hang_up(struct connection *c)
{
    bufferevent_data_cb on_write;
    bufferevent_event_cb on_event;
    bufferevent_getcb(c->socket, NULL, &on_write, &on_event, NULL);
    bufferevent_setcb(c->socket, NULL, on_write, on_event, c->http);
    bufferevent_enable(c->socket, EV_READ);
}

struct connection *connection_take_request(struct connections *all, struct evhttp_request *request,
                                           struct claim *claim, void (*on_lost)(void *user),
                                           void *user)
{
    struct connection *c = all->first;
    while (c &&
           (c->state != CONNECTION_ASKING || c->http != evhttp_request_get_connection(request)))
        c = c->next;
    if (!c)
        return NULL;
    *claim = upload_finish(&c->upload);
    c->state = CONNECTION_SERVING;
    c->on_lost = on_lost;
    c->user = user;
    all->n_serving++;
    event_del(c->deadline.timer);
    evhttp_request_set_on_complete_cb(request, on_reply_sent, c);
    watch_for_hang_up(c);
    return c;
}

size_t connection_unsent(const struct connection *c)
{
    return evbuffer_get_length(bufferevent_get_output(c->socket));
}

void connection_end_reply(struct connection *c, size_t unsent)
{
    assert(c->state == CONNECTION_SERVING);
    c->on_lost = NULL;
    claim_set(&c->reply_claim, unsent);
    allow_time(c);
}
