/* One HTTP request that has arrived whole, and the way back to its client.
 *
 * A channel is handed over on the event thread, which must not be kept waiting. It is either
 * answered there and then, or given a thread of its own. The reply ends when that thread returns.
 */
#ifndef TRIT_SERVER_HTTP_CHANNEL_H
#define TRIT_SERVER_HTTP_CHANNEL_H

#include "base/bytes.h"
#include "base/error.h"

struct channel;

/* On the event thread only */

/* NULL if the request has no such header. */
const char *channel_header(const struct channel *c, const char *name);
void channel_add_header(struct channel *c, const char *name, const char *value);
/* Fails if too many requests are under way. The channel can then still be answered. */
int channel_spawn(struct channel *c, void (*work)(void *user, struct channel *c), void *user,
                  struct trit_error *err);
/* Records the stream under `id`, as recording_start() does. The work then outlives its client: the
 * channel is gone only once the recording is no longer wanted. */
int channel_record(struct channel *c, const char *id, double window, struct trit_error *err);

/* On any thread */

const char *channel_method(const struct channel *c);
const char *channel_path(const struct channel *c); /* decoded, and without the query */
const char *channel_query(const struct channel *c, const char *name);
struct span channel_body(const struct channel *c);
bool channel_is_recorded(const struct channel *c);

/* The whole reply. `type` is a constant. A `body` whose allocation failed becomes status 500. */
void channel_reply(struct channel *c, int status, const char *type, const struct bytes *body);
/* Status 200, with a body that outlives the server and so is not copied. */
void channel_reply_constant(struct channel *c, const char *type, struct span body);
/* The next piece of an event stream; the first sends the headers. Never waits. */
void channel_stream(struct channel *c, struct span piece);
/* Waits while the client is far behind with its reading. One that has kept us waiting for the
 * whole timeout, in all, is dropped. */
void channel_keep_pace(struct channel *c);
/* Whether the client has left, or has been dropped. */
bool channel_gone(const struct channel *c);
/* Cancels long work once it has. */
struct trit_progress channel_presence(struct channel *c);
/* Ends the connection without finishing the reply, so that the client sees it to be broken. */
void channel_drop(struct channel *c);
/* Adds to the request's line in the log. Only the channel's own thread may. */
void channel_note(struct channel *c, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
