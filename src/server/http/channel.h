/* One HTTP request that has arrived whole, and the way back to its client.
 *
 * A channel belongs to the event thread, and lives until channel_end(). The few calls that other
 * threads may make are listed apart. */
#ifndef TRIT_SERVER_HTTP_CHANNEL_H
#define TRIT_SERVER_HTTP_CHANNEL_H

#include "server/http/connection.h"
#include "server/http/recording.h"

struct channel;

/* NULL if memory ran out, in which case the request has been answered. */
struct channel *channel_open(struct event_base *loop, struct connections *connections,
                             struct evhttp_request *request);
/* on_wake() runs after channel_wake(), and when the client has caught up or is gone. It may also
 * run for no reason, so it looks at how things stand. */
void channel_watch(struct channel *c, void (*on_wake)(void *user), void *user);
/* Sends what is left, logs the request and frees the channel. */
void channel_end(struct channel *c);

/* NULL if the request has no such header, or its client has left. */
const char *channel_header(const struct channel *c, const char *name);
void channel_add_header(struct channel *c, const char *name, const char *value);
/* The memory that the request holds. */
struct claim *channel_claim(struct channel *c);
/* Records the stream, as recording_start() does. The work then outlives its client: the channel is
 * gone only once the recording is no longer wanted. False if there is no room. */
bool channel_record(struct channel *c, struct recordings *all, struct recording_name name,
                    double window);

/* The whole reply, which takes over *body. `type` is a constant, or NULL with no body. A body whose
 * allocation failed becomes status 500. */
void channel_reply(struct channel *c, int status, const char *type, struct bytes *body);
/* Status 200, with a body that outlives the server and so is not copied. */
void channel_reply_constant(struct channel *c, const char *type, struct span body);
/* The next piece of an event stream; the first sends the headers. */
void channel_stream(struct channel *c, struct span piece);
/* Whether the client is so far behind that the stream should pause until the next wake. One that
 * has kept it paused for the whole timeout, in all, is dropped. */
bool channel_is_behind(struct channel *c);
/* Ends the connection without finishing the reply, so that the client sees it to be broken. */
void channel_drop(struct channel *c);

/* Any thread may call these. */

const char *channel_method(const struct channel *c);
const char *channel_path(const struct channel *c); /* decoded, and without the query */
const char *channel_query(const struct channel *c, const char *name);
/* It takes a plain pointer, so that it can serve as a callback. */
void channel_wake(void *channel);
/* Whether the client has left, or has been dropped. */
bool channel_gone(const struct channel *c);
/* Gives a progress callback that cancels long work once the client is gone. */
struct trit_progress channel_cancel_check(struct channel *c);

/* Only the thread that is working on the request may call these. */

size_t channel_body_size(const struct channel *c);
/* Its data is NULL if memory ran out. */
struct span channel_body(struct channel *c);
void channel_free_body(struct channel *c);
/* Adds to the request's line in the log. */
void channel_note(struct channel *c, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
