/* Copies of event streams, so that a client can lose its connection and read on from where it was.
 *
 * A recording goes by an id that its client chose. It is written by one channel and read by any
 * number of followers, and it stays until it is stopped or its room is needed. Any thread may call
 * these functions. */
#ifndef TRIT_SERVER_HTTP_RECORDING_H
#define TRIT_SERVER_HTTP_RECORDING_H

#include "base/bytes.h"
#include "base/error.h"
#include "base/os/os.h"

enum {
    MIN_RECORDING_ID = 16, /* whoever knows the id can read the stream */
    MAX_RECORDING_ID = 64,
    MAX_RECORDINGS = 256,
    MAX_RECORDED_BYTES = 64 << 20, /* in all */
};

struct recording;

/* Starts zeroed, but for the monitor. */
struct recordings {
    struct monitor monitor; /* guards the rest, and every recording */
    struct recording *oldest;
    size_t count, bytes;
    bool closing;
};

void recordings_free(struct recordings *all);
/* No client can come back from now on, so no stream waits for one. */
void recordings_close(struct recordings *all);

/* TRIT_E_ARGUMENT, naming `field`, for an id that is NULL or malformed. */
int recording_check_id(const char *id, const char *field, struct trit_error *err);
bool recording_exists(struct recordings *all, const char *id);
/* Ends the stream and forgets its bytes. The id stays taken, even if it was not yet in use: a
 * request that is still on its way must not start. */
void recording_stop(struct recordings *all, const char *id);

/* Writing. The writer's own client counts as a listener until recording_lose_listener(). */

/* The stream is wanted until nobody has listened for `window` seconds. */
int recording_start(struct recordings *all, const char *id, double window, struct recording **out,
                    struct trit_error *err);
/* Older streams that have ended make room. If that is not enough, the recording is given up. */
void recording_append(struct recording *r, struct span piece);
/* False once it has been stopped or given up. */
bool recording_is_whole(const struct recording *r);
bool recording_is_wanted(const struct recording *r);
void recording_lose_listener(struct recording *r);
void recording_end(struct recording *r);

/* Following */

/* NULL unless there is a whole recording of that id with at least `from` bytes. */
struct recording *recording_follow(struct recordings *all, const char *id, size_t from);
/* Appends some of the bytes after `from`, waiting a moment if there are none. False at the end. */
bool recording_read(struct recording *r, size_t from, struct bytes *out);
void recording_unfollow(struct recording *r);

#endif
