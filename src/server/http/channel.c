/* Carries a reply from the thread that makes it to the event thread, which alone calls libevent's
 * HTTP functions. */
#include <event2/keyvalq_struct.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/os.h"
#include "server/http/parts.h"

enum {
    MAX_UNSENT = 256 << 10,

    STATUS_CLIENT_LEFT = 499,
};

struct channel {
    /* Constant */
    struct transport *transport;
    const char *method;
    char *path;
    struct evkeyvalq query;
    struct bytes body;
    double arrived;
    struct event *wake;
    void (*work)(void *user, struct channel *c);
    void *user;
    struct recording *recording; /* may be NULL */

    /* The event thread's */
    struct http_client *client; /* NULL, like the request, once it has left */
    struct evhttp_request *request;
    struct thread thread;
    bool started;

    /* The working thread's */
    struct bytes note;
    double held_up;

    atomic_bool gone;
    atomic_bool left;       /* the client has, but the reply is recorded and goes on */
    struct monitor monitor; /* guards the rest */
    int status;
    const char *type;
    struct evbuffer *pending;
    size_t unsent; /* bytes that libevent has and the socket has not */
    bool streaming, done;
};

/* Reading the request */

const char *channel_header(const struct channel *c, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(c->request), name);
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

struct span channel_body(const struct channel *c)
{
    return (struct span){c->body.size ? c->body.data : "", c->body.size};
}

/* Recording */

int channel_record(struct channel *c, const char *id, double window, struct trit_error *err)
{
    return recording_start(&c->transport->recordings, id, window, &c->recording, err);
}

bool channel_is_recorded(const struct channel *c)
{
    return c->recording;
}

/* Making the reply */

void channel_add_header(struct channel *c, const char *name, const char *value)
{
    evhttp_add_header(evhttp_request_get_output_headers(c->request), name, value);
}

void channel_reply(struct channel *c, int status, const char *type, const struct bytes *body)
{
    monitor_enter(&c->monitor);
    bool failed = body->failed || (body->size && evbuffer_add(c->pending, body->data, body->size));
    c->status = failed ? 500 : status;
    c->type = type;
    monitor_leave(&c->monitor);
}

void channel_reply_constant(struct channel *c, const char *type, struct span body)
{
    monitor_enter(&c->monitor);
    bool failed = body.size && evbuffer_add_reference(c->pending, body.data, body.size, NULL, NULL);
    c->status = failed ? 500 : 200;
    c->type = type;
    monitor_leave(&c->monitor);
}

void channel_stream(struct channel *c, struct span piece)
{
    if (c->recording)
        recording_append(c->recording, piece);
    monitor_enter(&c->monitor);
    c->status = 200;
    c->type = "text/event-stream; charset=utf-8";
    c->streaming = true;
    if (!c->gone && !c->left && evbuffer_add(c->pending, piece.data, piece.size))
        c->gone = true;
    monitor_leave(&c->monitor);
    event_active(c->wake, 0, 0);
}

void channel_keep_pace(struct channel *c)
{
    const double timeout = c->transport->options.timeout;
    if (c->recording && recording_is_whole(c->recording))
        return; /* what is unsent is no more than what is recorded, which has its own limit */
    monitor_enter(&c->monitor);
    while (!channel_gone(c) && !c->left &&
           c->unsent + evbuffer_get_length(c->pending) > MAX_UNSENT) {
        double start = clock_seconds();
        monitor_wait(&c->monitor, timeout - c->held_up);
        c->held_up += clock_seconds() - start;
        if (c->held_up >= timeout) {
            channel_note(c, "; the client read too slowly");
            c->gone = true;
        }
    }
    monitor_leave(&c->monitor);
}

bool channel_gone(const struct channel *c)
{
    return c->gone || (c->recording && !recording_is_wanted(c->recording));
}

static bool is_present(void *channel, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    return !channel_gone(channel);
}

struct trit_progress channel_presence(struct channel *c)
{
    return (struct trit_progress){is_present, c};
}

void channel_drop(struct channel *c)
{
    c->gone = true;
}

void channel_note(struct channel *c, const char *format, ...)
{
    char text[512];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    bytes_puts(&c->note, text);
}

/* Sending it */

static const char *status_phrase(int status)
{
    return status == 507 ? "Insufficient Storage" : NULL; /* libevent knows the others */
}

static void on_all_sent(struct evhttp_connection *connection, void *client)
{
    (void)connection;
    struct channel *c = ((struct http_client *)client)->channel;
    if (!c)
        return;
    monitor_enter(&c->monitor);
    c->unsent = 0;
    monitor_notify(&c->monitor);
    monitor_leave(&c->monitor);
}

static void send_pending(struct channel *c)
{
    if (!c->started) {
        channel_add_header(c, "Content-Type", c->type);
        channel_add_header(c, "Cache-Control", "no-cache");
        channel_add_header(c, "X-Accel-Buffering", "no"); /* for nginx */
        evhttp_send_reply_start(c->request, c->status, NULL);
        c->started = true;
    }
    c->unsent += evbuffer_get_length(c->pending);
    evhttp_send_reply_chunk_with_cb(c->request, c->pending, on_all_sent, c->client);
}

static void send_whole(struct channel *c)
{
    if (c->type)
        channel_add_header(c, "Content-Type", c->type);
    if (c->status == 503)
        channel_add_header(c, "Retry-After", "1");
    bool head = !strcmp(c->method, "HEAD");
    evhttp_send_reply(c->request, c->status, status_phrase(c->status), head ? NULL : c->pending);
}

static void channel_free(struct channel *c)
{
    if (c->wake)
        event_free(c->wake);
    if (c->pending)
        evbuffer_free(c->pending);
    evhttp_clear_headers(&c->query);
    monitor_destroy(&c->monitor);
    bytes_free(&c->body);
    bytes_free(&c->note);
    free(c->path);
    free(c);
}

static void log_request(const struct channel *c)
{
    const struct transport_options *o = &c->transport->options;
    char line[768];
    snprintf(line, sizeof line, "%s %.64s %d %.3f s%s", c->method, c->path,
             channel_gone(c) ? STATUS_CLIENT_LEFT : c->status, clock_seconds() - c->arrived,
             c->note.size ? c->note.data : "");
    o->log(o->user, line);
}

static void finish(struct channel *c)
{
    struct transport *t = c->transport;
    struct http_client *client = c->client;
    log_request(c);
    if (client && c->gone) {
        client_drop(client);
    } else if (client) {
        client->channel = NULL;
        client_allow_time(client);
        if (c->streaming)
            evhttp_send_reply_end(c->request);
        else
            send_whole(c);
    }
    if (c->recording)
        recording_end(c->recording);
    t->held_bytes -= c->body.size;
    channel_free(c);
    transport_settle(t);
}

static void on_wake(evutil_socket_t fd, short what, void *channel)
{
    (void)fd, (void)what;
    struct channel *c = channel;
    monitor_enter(&c->monitor);
    if (c->client && c->streaming)
        send_pending(c);
    bool done = c->done;
    monitor_leave(&c->monitor);
    if (!done)
        return;
    thread_join(c->thread);
    c->transport->n_threads--;
    finish(c);
}

void channel_lose_client(struct channel *c)
{
    /* After an error on the socket, libevent leaves the request to whoever is answering it. */
    if (!evhttp_request_get_connection(c->request))
        evhttp_request_free(c->request);
    c->request = NULL;
    c->client = NULL;
    if (c->recording)
        recording_lose_listener(c->recording);
    monitor_enter(&c->monitor);
    if (c->recording)
        c->left = true;
    else
        c->gone = true;
    monitor_notify(&c->monitor);
    monitor_leave(&c->monitor);
}

/* Starting */

static void *thread_main(void *channel)
{
    struct channel *c = channel;
    c->work(c->user, c);
    monitor_enter(&c->monitor);
    c->done = true;
    monitor_leave(&c->monitor);
    event_active(c->wake, 0, 0);
    return NULL;
}

int channel_spawn(struct channel *c, void (*work)(void *user, struct channel *c), void *user,
                  struct trit_error *err)
{
    if (c->transport->n_threads >= MAX_THREADS_AT_WORK)
        return fail(err, TRIT_E_NOMEM, "the server is busy with %zu requests; try again",
                    c->transport->n_threads);
    c->work = work;
    c->user = user;
    int error = thread_start(&c->thread, thread_main, c);
    if (error) {
        c->work = NULL;
        return fail(err, TRIT_E_NOMEM, "no thread could be started: %s", strerror(error));
    }
    c->transport->n_threads++;
    return 0;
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

static struct channel *channel_new(struct http_client *client, struct evhttp_request *request)
{
    struct channel *c = malloc(sizeof *c);
    if (!c)
        return NULL;
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
    const char *path = evhttp_uri_get_path(uri), *query = evhttp_uri_get_query(uri);
    *c = (struct channel){
        .transport = client->transport,
        .method = method_name(evhttp_request_get_command(request)),
        .path = evhttp_uridecode(path && *path ? path : "/", 0, NULL),
        .arrived = clock_seconds(),
        .wake = event_new(client->transport->base, -1, 0, on_wake, c),
        .client = client,
        .request = request,
        .monitor = MONITOR_INIT,
        .status = 500,
        .pending = evbuffer_new(),
    };
    evhttp_parse_query_str(query ? query : "", &c->query); /* a malformed one counts as none */

    struct evbuffer *input = evhttp_request_get_input_buffer(request);
    char piece[1 << 14];
    for (int size; (size = evbuffer_remove(input, piece, sizeof piece)) > 0;)
        bytes_append(&c->body, piece, (size_t)size);
    if (c->path && c->wake && c->pending && !c->body.failed)
        return c;
    channel_free(c);
    return NULL;
}

void channel_open(struct evhttp_request *request, void *transport)
{
    struct transport *t = transport;
    struct http_client *client = client_take_request(t, request);
    struct channel *c = client ? channel_new(client, request) : NULL;
    if (!c) {
        evhttp_send_error(request, 503, NULL);
        return;
    }
    client->channel = c;
    t->held_bytes += c->body.size;
    t->options.on_request(t->options.user, c);
    if (!c->work)
        finish(c);
}
