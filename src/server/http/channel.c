#include "server/http/channel.h"

#include <assert.h>
#include <event2/buffer.h>
#include <event2/keyvalq_struct.h>
#include <math.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/os/os.h"
#include "server/http/timer.h"

enum { MAX_UNSENT = 64 << 10, STATUS_CLIENT_LEFT = 499 };

struct channel {
    /* These never change. */
    const struct connections *connections;
    const char *method;
    char *path;
    struct evkeyvalq query;
    double arrived;
    struct event *wake;

    atomic_bool gone;

    /* These belong to the thread that is working on the request. */
    struct evbuffer *body;
    struct bytes note;

    /* The rest belongs to the event thread. */
    struct connection *connection; /* NULL, like the request, once the client has left */
    struct evhttp_request *request;
    struct claim claim;
    struct recording *recording; /* may be NULL */
    void (*on_wake)(void *user);
    void *user;
    int status;
    const char *type;
    struct evbuffer *pending;
    bool streaming, dropped, too_slow;
    bool constant;            /* `pending` points to a body that takes no memory of its own */
    struct deadline patience; /* runs while the stream is paused */
    double paused_at, paused_seconds;
};

/* Reading the request */

const char *channel_header(const struct channel *c, const char *name)
{
    assert(on_event_thread());
    return c->request ? evhttp_find_header(evhttp_request_get_input_headers(c->request), name)
                      : NULL;
}

const char *channel_method(const struct channel *c)
{
    return c->method;
}

const char *channel_path(const struct channel *c)
{
    return c->path;
}

const char *channel_query(const struct channel *c, const char *name)
{
    return evhttp_find_header(&c->query, name);
}

size_t channel_body_size(const struct channel *c)
{
    return evbuffer_get_length(c->body);
}

struct span channel_body(struct channel *c)
{
    size_t size = channel_body_size(c);
    return (struct span){size ? (const char *)evbuffer_pullup(c->body, -1) : "", size};
}

void channel_free_body(struct channel *c)
{
    evbuffer_drain(c->body, channel_body_size(c));
}

struct claim *channel_claim(struct channel *c)
{
    return &c->claim;
}

/* Waking */

void channel_watch(struct channel *c, void (*on_wake)(void *user), void *user)
{
    c->on_wake = on_wake;
    c->user = user;
}

void channel_wake(void *channel)
{
    struct channel *c = channel;
    event_active(c->wake, 0, 0);
}

static void on_wake_event(evutil_socket_t fd, short what, void *channel)
{
    (void)fd, (void)what;
    struct channel *c = channel;
    double wanted = c->recording ? recording_wanted_for(c->recording) : INFINITY;
    if (wanted <= 0)
        c->gone = true;
    else if (isfinite(wanted))
        timer_start(c->wake, wanted);
    c->on_wake(c->user);
}

bool channel_record(struct channel *c, struct recordings *all, struct recording_name name,
                    double window)
{
    struct recording_watcher writer = {.on_change = channel_wake, .user = c};
    c->recording = recording_start(all, name, window, writer);
    return c->recording;
}

/* Losing the client */

bool channel_gone(const struct channel *c)
{
    return c->gone;
}

static bool is_present(void *channel, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    return !channel_gone(channel);
}

struct trit_progress channel_cancel_check(struct channel *c)
{
    return (struct trit_progress){is_present, c};
}

void channel_drop(struct channel *c)
{
    assert(on_event_thread());
    c->gone = c->dropped = true;
    channel_wake(c);
}

static void on_lost(void *channel)
{
    struct channel *c = channel;
    /* After an error on the socket, libevent leaves the request to whoever is answering it. */
    if (!evhttp_request_get_connection(c->request))
        evhttp_request_free(c->request);
    c->request = NULL;
    c->connection = NULL;
    event_del(c->patience.timer);
    if (c->recording)
        recording_lose_listener(c->recording);
    else
        c->gone = true;
    channel_wake(c);
}

/* Streaming */

static void on_caught_up(struct evhttp_connection *http, void *channel)
{
    (void)http;
    struct channel *c = channel;
    if (!c->paused_at)
        return;
    c->paused_seconds += fmin(clock_seconds(), c->patience.due) - c->paused_at;
    c->paused_at = 0;
    event_del(c->patience.timer);
    channel_wake(c);
}

static void on_patience_over(evutil_socket_t fd, short what, void *channel)
{
    (void)fd, (void)what;
    struct channel *c = channel;
    c->too_slow = deadline_has_passed(&c->patience, c->connections->timeout);
    if (c->too_slow)
        connection_drop(c->connection);
}

bool channel_is_behind(struct channel *c)
{
    if (!c->connection || connection_unsent(c->connection) <= MAX_UNSENT)
        return false;
    if (c->recording && recording_is_whole(c->recording))
        return false; /* what is unsent is no more than what is recorded, which has its own limit */
    if (!c->paused_at) {
        c->paused_at = clock_seconds();
        deadline_start(&c->patience, c->connections->timeout - c->paused_seconds);
    }
    return true;
}

void channel_add_header(struct channel *c, const char *name, const char *value)
{
    assert(on_event_thread());
    if (c->request)
        evhttp_add_header(evhttp_request_get_output_headers(c->request), name, value);
}

/* In HTTP/1.0 a stream ends only with its connection. If the client asks to keep that, libevent
 * says that the body is empty. HTTP/1.1 keeps the connection unasked. */
static void forget_keep_alive(struct channel *c)
{
    const char *wish = channel_header(c, "Connection");
    if (wish && !evutil_ascii_strncasecmp(wish, "keep-alive", strlen("keep-alive")))
        evhttp_remove_header(evhttp_request_get_input_headers(c->request), "Connection");
}

void channel_stream(struct channel *c, struct span piece)
{
    assert(on_event_thread());
    if (c->recording)
        recording_append(c->recording, piece);
    if (c->request && !c->streaming) {
        forget_keep_alive(c);
        channel_add_header(c, "Content-Type", "text/event-stream; charset=utf-8");
        channel_add_header(c, "Cache-Control", "no-cache");
        channel_add_header(c, "X-Accel-Buffering", "no"); /* for nginx */
        evhttp_send_reply_start(c->request, 200, NULL);
    }
    c->status = 200;
    c->streaming = true;
    if (!c->request || c->dropped)
        return;
    if (evbuffer_add(c->pending, piece.data, piece.size))
        channel_drop(c);
    else
        evhttp_send_reply_chunk_with_cb(c->request, c->pending, on_caught_up, c);
}

/* Whole replies */

static void free_data(const void *data, size_t size, void *block)
{
    (void)data, (void)size;
    free(block);
}

static void set_reply(struct channel *c, int status, const char *type, struct span body,
                      void *block)
{
    assert(on_event_thread() && !c->streaming);
    evbuffer_drain(c->pending, evbuffer_get_length(c->pending));
    bool added =
        body.size && !evbuffer_add_reference(c->pending, body.data, body.size, free_data, block);
    if (!added)
        free(block);
    c->status = added || !body.size ? status : 500;
    c->type = type;
    c->constant = !block;
}

void channel_reply(struct channel *c, int status, const char *type, struct bytes *body)
{
    set_reply(c, body->failed ? 500 : status, type, body->failed ? span_of("") : bytes_span(body),
              body->data);
    *body = (struct bytes){0};
}

void channel_reply_constant(struct channel *c, const char *type, struct span body)
{
    set_reply(c, 200, type, body, NULL);
}

static void send_whole(struct channel *c)
{
    if (c->type)
        channel_add_header(c, "Content-Type", c->type);
    if (c->status == 503)
        channel_add_header(c, "Retry-After", "1");
    const char *phrase = c->status == 507 ? "Insufficient Storage" : NULL; /* unknown to libevent */
    evhttp_send_reply(c->request, c->status, phrase, strcmp(c->method, "HEAD") ? c->pending : NULL);
}

/* Starting and ending */

void channel_note(struct channel *c, const char *format, ...)
{
    char text[512];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    bytes_puts(&c->note, text);
}

static void channel_free(struct channel *c)
{
    timer_free(c->wake);
    timer_free(c->patience.timer);
    if (c->pending)
        evbuffer_free(c->pending);
    if (c->body)
        evbuffer_free(c->body);
    evhttp_clear_headers(&c->query);
    bytes_free(&c->note);
    free(c->path);
    free(c);
}

void channel_end(struct channel *c)
{
    assert(on_event_thread());
    log_printf(c->connections->log, "%s %.64s %d %.3f s%s%s", c->method, c->path,
               c->gone ? STATUS_CLIENT_LEFT : c->status, clock_seconds() - c->arrived,
               c->note.size ? c->note.data : "", c->too_slow ? "; the client read too slowly" : "");
    claim_set(&c->claim, 0);
    if (c->connection && c->dropped) {
        connection_drop(c->connection);
    } else if (c->connection) {
        size_t pending = c->constant ? 0 : evbuffer_get_length(c->pending);
        connection_end_reply(c->connection, connection_unsent(c->connection) + pending);
        if (c->streaming)
            evhttp_send_reply_end(c->request); /* it replaces on_caught_up() */
        else
            send_whole(c);
    }
    if (c->recording)
        recording_end(c->recording);
    channel_free(c);
}

static const char *method_name(enum evhttp_cmd_type method)
{
    static const char *const names[] = {"GET",     "POST",  "HEAD",    "PUT",  "DELETE",
                                        "OPTIONS", "TRACE", "CONNECT", "PATCH"};
    for (size_t bit = 0; bit < COUNT_OF(names); bit++)
        if (method == 1U << bit)
            return names[bit];
    return "?";
}

static bool read_request(struct channel *c, struct event_base *loop)
{
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(c->request);
    const char *path = evhttp_uri_get_path(uri), *query = evhttp_uri_get_query(uri);
    c->method = method_name(evhttp_request_get_command(c->request));
    c->path = evhttp_uridecode(path && *path ? path : "/", 0, NULL);
    evhttp_parse_query_str(query ? query : "", &c->query); /* a malformed one counts as none */
    c->wake = evtimer_new(loop, on_wake_event, c);
    c->patience.timer = evtimer_new(loop, on_patience_over, c);
    c->pending = evbuffer_new();
    c->body = evbuffer_new();
    return c->path && c->wake && c->patience.timer && c->pending && c->body &&
           !evbuffer_add_buffer(c->body, evhttp_request_get_input_buffer(c->request));
}

struct channel *channel_open(struct event_base *loop, struct connections *connections,
                             struct evhttp_request *request)
{
    struct channel *c = malloc(sizeof *c);
    if (c) {
        *c = (struct channel){.connections = connections,
                              .arrived = clock_seconds(),
                              .request = request,
                              .status = 500};
        if (read_request(c, loop))
            c->connection = connection_take_request(connections, request, &c->claim, on_lost, c);
        if (c->connection)
            return c;
        channel_free(c);
    }
    evhttp_send_error(request, 503, NULL); /* this closes the connection */
    return NULL;
}
