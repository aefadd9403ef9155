/* Copies of event streams, so that a client can lose its connection and read on from where it was.
 *
 * A recording goes by an id that its client chose, and only callers with that client's API key may
 * touch it. It is written by one channel and read by any number of followers, and it stays until it
 * is stopped or its key needs the room. Each key has a room of its own, so that none can push out
 * the recordings of another. Everything here belongs to the event thread. */
#ifndef TRIT_SERVER_HTTP_RECORDING_H
#define TRIT_SERVER_HTTP_RECORDING_H

#include "base/bytes.h"
#include "server/http/claims.h"

enum {
    MIN_RECORDING_ID = 16,
    MAX_RECORDING_ID = 64,
    /* These are for each API key. */
    MAX_RECORDINGS = 256,
    MAX_RECORDED_BYTES = 64 << 20,
};

struct recording;

struct recordings {
    struct claim claim; /* for their bytes */
    struct recording *oldest;
    size_t n_callers;
    bool closing;
};

struct recording_name {
    const char *id;
    size_t caller; /* as the guard numbers the API keys */
};

/* A writer or a follower, who is told when there is something new to look at. */
struct recording_watcher {
    void (*on_change)(void *user);
    void *user;
    struct recording_watcher *next;
};

void recordings_init(struct recordings *all, struct claims *claims, size_t n_callers);
void recordings_free(struct recordings *all);
/* No client can come back from now on, so no stream waits for one. */
void recordings_close(struct recordings *all);

/* TRIT_E_ARGUMENT, naming `field`, for an id that is NULL or malformed. */
int recording_check_id(const char *id, const char *field, struct trit_error *err);
/* Whether any caller has used the id. */
bool recording_exists(const struct recordings *all, const char *id);
/* Ends the stream and forgets its bytes. The id stays taken, even if it was not yet in use: a
 * request that is still on its way must not start. False if the id is another caller's. */
bool recording_stop(struct recordings *all, struct recording_name name);

/* Writing. The writer's own client counts as a listener until recording_lose_listener(). */

/* The id must be unused. The stream is wanted until nobody has listened for `window` seconds. NULL
 * if there is no room. */
struct recording *recording_start(struct recordings *all, struct recording_name name, double window,
                                  struct recording_watcher writer);
/* The caller's streams that have ended make room. If that is not enough, the recording is given up.
 */
void recording_append(struct recording *r, struct span piece);
/* False once it has been stopped or given up. */
bool recording_is_whole(const struct recording *r);
/* The seconds for which the stream is still wanted: INFINITY while someone listens, or down to 0.
 */
double recording_wanted_for(const struct recording *r);
void recording_lose_listener(struct recording *r);
/* A request that wrote nothing, such as one that was refused, may be sent again with its id. */
void recording_end(struct recording *r);

/* Following */

/* NULL unless the caller has a whole recording of that id with at least `from` bytes. */
struct recording *recording_follow(struct recordings *all, struct recording_name name, size_t from,
                                   struct recording_watcher *follower);
/* The bytes after `from`, which are valid until the event thread does anything else. */
struct span recording_read(const struct recording *r, size_t from);
/* Whether no more will be written. */
bool recording_has_ended(const struct recording *r);
/* Whether it ended for want of room, or without a stream. */
bool recording_is_lost(const struct recording *r);
void recording_unfollow(struct recording *r, struct recording_watcher *follower);

#endif
