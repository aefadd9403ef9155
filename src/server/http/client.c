/* What libevent's HTTP server leaves out: a deadline for a whole request, limits on the number of
 * connections and the bytes they hold, and a hang-up noticed before the reply has begun. */
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server/http/parts.h"

enum { LINGER_SECONDS = 2, MAX_LINGERERS = 64 };

void client_free(struct http_client *c)
{
    struct http_client **link = &c->transport->clients;
    while (*link != c)
        link = &(*link)->next;
    *link = c->next;
    c->transport->n_clients--;
    if (c->state == CLIENT_NEW)
        bufferevent_decref(c->socket);
    if (c->leftovers) {
        int fd = event_get_fd(c->leftovers);
        event_free(c->leftovers);
        close(fd);
    }
    event_free(c->deadline);
    free(c);
}

void client_allow_time(struct http_client *c)
{
    struct timeval timeout = to_timeval(c->transport->options.timeout);
    event_add(c->deadline, &timeout);
}

/* Closing */

void client_drop(struct http_client *c)
{
    evhttp_connection_free(c->connection);
}

/* There is no request yet to answer through libevent. The reply fits any socket's buffer. */
static void refuse(struct http_client *c, int status, const char *phrase, const char *why)
{
    char body[256], reply[512];
    snprintf(body, sizeof body, "{\"error\":{\"message\":\"%s\",\"code\":%d}}", why, status);
    snprintf(reply, sizeof reply,
             "HTTP/1.1 %d %s\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n"
             "Connection: close\r\n\r\n%s",
             status, phrase, strlen(body), body);
    send(bufferevent_getfd(c->socket), reply, strlen(reply), MSG_NOSIGNAL);
    snprintf(body, sizeof body, "- - %d: %s", status, why);
    c->transport->options.log(c->transport->options.user, body);
    client_drop(c);
}

static void on_leftovers(evutil_socket_t fd, short what, void *client)
{
    (void)what;
    char ignored[1 << 16];
    if (read(fd, ignored, sizeof ignored) <= 0)
        client_free(client);
}

/* To close a socket that is still being written to is to reset it, and the client would never read
 * why it was refused. So a copy stays open for a moment, and what comes is thrown away. */
static bool linger(struct http_client *c)
{
    struct transport *t = c->transport;
    if (t->closing || t->n_clients > MAX_CONNECTIONS + MAX_LINGERERS)
        return false;
    int fd = fcntl(bufferevent_getfd(c->socket), F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        return false;
    c->leftovers = event_new(t->base, fd, EV_READ | EV_PERSIST, on_leftovers, c);
    if (!c->leftovers)
        close(fd);
    return c->leftovers && !event_add(c->leftovers, NULL) &&
           !event_add(c->deadline, &(struct timeval){.tv_sec = LINGER_SECONDS});
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *info, void *client);

static void on_close(struct evhttp_connection *connection, void *client)
{
    (void)connection;
    struct http_client *c = client;
    struct transport *t = c->transport;
    evbuffer_remove_cb(bufferevent_get_input(c->socket), on_input, c);
    if (c->channel)
        channel_lose_client(c->channel);
    t->held_bytes -= c->received;
    bool interrupted = c->state == CLIENT_ASKING;
    c->state = CLIENT_CLOSED;
    event_del(c->deadline);
    if (!interrupted || !linger(c))
        client_free(c);
    transport_settle(t);
}

/* Receiving */

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *info, void *client)
{
    (void)input;
    struct http_client *c = client;
    if (info->n_added && !c->received && c->state == CLIENT_ASKING)
        client_allow_time(c);
    c->received += info->n_added;
    c->transport->held_bytes += info->n_added;
    /* Small requests, such as for /health, always get through. */
    if (c->received > MAX_HEADER_BYTES && c->transport->held_bytes > MAX_HELD_BYTES) {
        c->crowded_out = true;
        event_active(c->deadline, EV_TIMEOUT, 0);
    }
}

/* libevent makes its connection just after client_new(), and names it only to its own callbacks. */
static void adopt(struct http_client *c)
{
    void *connection = NULL;
    bufferevent_getcb(c->socket, NULL, NULL, NULL, &connection);
    if (!connection) {
        client_free(c);
        return;
    }
    bufferevent_decref(c->socket);
    c->connection = connection;
    c->state = CLIENT_ASKING;
    evhttp_connection_set_closecb(c->connection, on_close, c);
    setsockopt(bufferevent_getfd(c->socket), IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    client_allow_time(c);
    if (c->transport->n_clients > MAX_CONNECTIONS)
        refuse(c, 503, "Service Unavailable", "too many connections are open; try again");
    else if (!evbuffer_add_cb(bufferevent_get_input(c->socket), on_input, c))
        client_drop(c);
}

static void on_deadline(evutil_socket_t fd, short what, void *client)
{
    (void)fd, (void)what;
    struct http_client *c = client;
    if (c->state == CLIENT_NEW)
        adopt(c);
    else if (c->state == CLIENT_CLOSED)
        client_free(c);
    else if (c->state == CLIENT_SERVED || !c->received)
        client_drop(c);
    else if (c->crowded_out)
        refuse(c, 503, "Service Unavailable", "too many large requests are under way; try again");
    else
        refuse(c, 408, "Request Timeout", "the request did not arrive within --timeout");
}

struct bufferevent *client_new(struct event_base *base, void *transport)
{
    struct transport *t = transport;
    struct http_client *c = calloc(1, sizeof *c);
    if (!c)
        return NULL;
    c->deadline = evtimer_new(base, on_deadline, c);
    c->socket = c->deadline ? bufferevent_socket_new(base, -1, 0) : NULL;
    if (!c->socket) {
        if (c->deadline)
            event_free(c->deadline);
        free(c);
        return NULL;
    }
    c->transport = t;
    c->next = t->clients;
    t->clients = c;
    t->n_clients++;
    bufferevent_incref(c->socket);
    event_active(c->deadline, EV_TIMEOUT, 0);
    return c->socket;
}

static void on_reply_sent(struct evhttp_request *request, void *client)
{
    (void)request;
    struct http_client *c = client;
    c->state = CLIENT_ASKING;
    client_allow_time(c);
    transport_settle(c->transport);
}

/* libevent stops reading once it has a request. Read on, so as to see the end of the stream; the
 * bytes of a further request stay in the buffer, for its parser must not run before the reply. */
static void watch_for_hang_up(struct http_client *c)
{
    bufferevent_data_cb on_write;
    bufferevent_event_cb on_event;
    bufferevent_getcb(c->socket, NULL, &on_write, &on_event, NULL);
    bufferevent_setcb(c->socket, NULL, on_write, on_event, c->connection);
    bufferevent_enable(c->socket, EV_READ);
}

struct http_client *client_take_request(struct transport *t, struct evhttp_request *request)
{
    struct http_client *c = t->clients;
    while (c &&
           (c->state != CLIENT_ASKING || c->connection != evhttp_request_get_connection(request)))
        c = c->next;
    if (!c)
        return NULL;
    t->held_bytes -= c->received;
    c->received = 0;
    c->crowded_out = false;
    c->state = CLIENT_SERVED;
    event_del(c->deadline);
    evhttp_request_set_on_complete_cb(request, on_reply_sent, c);
    watch_for_hang_up(c);
    return c;
}
