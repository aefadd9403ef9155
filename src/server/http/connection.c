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
    struct claim claim;      /* for the request that is arriving, or the reply that is leaving */

    /* Of the request that is arriving */
    struct request_head head;
    size_t received, max_body;
    int refusal; /* the status that it is about to get, or 0 */

    /* While its reply is being made */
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
    request_head_clear(&c->head);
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
    struct bytes body = {0};
    status = admission->word_refusal(admission->user, &c->head, status, why, &body);
    struct evbuffer *reply = body.failed ? NULL : evbuffer_new();
    if (reply) {
        evbuffer_add_printf(reply,
                            "HTTP/1.1 %d Refused\r\nContent-Type: application/json\r\n"
                            "Content-Length: %zu\r\n%sConnection: close\r\n\r\n%s",
                            status, body.size, status == 503 ? "Retry-After: 1\r\n" : "",
                            body.data);
        evbuffer_write(reply, bufferevent_getfd(c->socket));
        evbuffer_free(reply);
    }
    bytes_free(&body);
    log_printf(c->all->log, "- - %d: %s", status, why);
    connection_drop(c);
}

static void refuse_body(struct connection *c)
{
    if (c->refusal == 503) {
        refuse(c, 503, "too many large requests are under way; try again");
        return;
    }
    char why[160];
    bool for_memory = c->max_body < c->all->admission.max_body(c->all->admission.user, &c->head);
    snprintf(why, sizeof why, "the body: larger than the limit of %zu bytes (%.1f MiB)%s",
             c->max_body, (double)c->max_body / (1 << 20),
             for_memory ? ", which is what the server's memory holds" : "");
    refuse(c, 413, why);
}

/* libevent is in the middle of reading, so the connection is closed a moment later. */
static void refuse_body_soon(struct connection *c, int status)
{
    c->refusal = status;
    bufferevent_disable(c->socket, EV_READ);
    event_active(c->deadline.timer, EV_TIMEOUT, 0);
}

/* Receiving */

static void on_room_for_body(void *connection, enum claim_answer answer)
{
    struct connection *c = connection;
    if (answer != CLAIM_GRANTED) {
        refuse_body_soon(c, 503);
        return;
    }
    bufferevent_enable(c->socket, EV_READ);
    allow_time(c);
}

/* A body is not read until there is memory to parse it. The wait is not the client's fault. */
static void admit_body(struct connection *c)
{
    struct connections *all = c->all;
    uint64_t size = request_head_body_size(&c->head);
    c->max_body = all->admission.max_body(all->admission.user, &c->head);
    if (size > SMALL_CLAIM / BODY_COPIES)
        c->max_body = min_size(c->max_body, claims_capacity(all->claims) / BODY_COPIES);
    c->claim = claim_new(all->claims);
    enum claim_answer answer = size > c->max_body
                                   ? CLAIM_TOO_LARGE
                                   : claim_ask(&c->claim, size * BODY_COPIES, on_room_for_body, c);
    if (answer == CLAIM_TOO_LARGE) {
        refuse_body_soon(c, 413);
    } else if (answer == CLAIM_WAITING) {
        bufferevent_disable(c->socket, EV_READ);
        event_del(c->deadline.timer);
    }
}

/* A body that comes in chunks has no length to claim beforehand. */
static void admit_chunks(struct connection *c)
{
    size_t size = c->received - min_size(c->received, MAX_HEADER_BYTES);
    if (size > c->max_body) {
        refuse_body_soon(c, 413);
    } else if (size * BODY_COPIES > c->claim.held && !claim_try(&c->claim, size * BODY_COPIES)) {
        c->max_body = min_size(c->max_body, claims_capacity(c->all->claims) / BODY_COPIES);
        refuse_body_soon(c, size > c->max_body ? 413 : 503);
    }
}

/* The last `size` bytes of the input are new. */
static void receive(struct connection *c, size_t size)
{
    struct evbuffer *input = bufferevent_get_input(c->socket);
    if (!c->received)
        allow_time(c);
    c->received += size;
    if (c->head.whole) {
        if (!c->claim.wanted)
            admit_chunks(c);
        return;
    }
    const char *all = (const char *)evbuffer_pullup(input, -1);
    if (all)
        request_head_add(&c->head, (struct span){all + evbuffer_get_length(input) - size, size});
    if (!all || c->head.text.failed)
        refuse_body_soon(c, 503);
    else if (c->head.whole)
        admit_body(c);
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *info, void *connection)
{
    struct connection *c = connection;
    if (!info->n_added || c->refusal)
        return;
    if (c->state == CONNECTION_ASKING)
        receive(c, info->n_added);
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
    claim_set(&c->claim, 0);
    c->all->n_open--;
    if (c->on_lost)
        c->on_lost(c->user);
    bool serving = c->state == CONNECTION_SERVING;
    bool interrupted = !serving && (c->received || c->all->n_open >= MAX_CONNECTIONS);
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
    else if (c->refusal)
        refuse_body(c);
    else if (!deadline_has_passed(&c->deadline, c->all->timeout))
        return;
    else if (c->state == CONNECTION_SERVING || !c->received)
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
    if (!c->socket) {
        timer_free(c->deadline.timer);
        free(c);
        return NULL;
    }
    c->all = all;
    c->claim = claim_new(all->claims);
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
    claim_set(&c->claim, 0);
    allow_time(c);
    stop_serving(c);
    size_t early = evbuffer_get_length(bufferevent_get_input(c->socket));
    if (early)
        receive(c, early);
}

/* libevent stops reading once it has a request. Read on, so as to see the end of the stream; the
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
    claim_set(&c->claim, c->claim.held); /* a short body arrives even while its claim waits */
    *claim = c->claim;
    c->claim = claim_new(all->claims);
    request_head_clear(&c->head);
    c->received = 0;
    c->refusal = 0;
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
    claim_settle(&c->claim);
    claim_set(&c->claim, unsent);
    allow_time(c);
}
