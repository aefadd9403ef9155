/* The events of one request, on their way from the engine's threads to its owner.
 *
 * The queue is two buffers that trade places, so a steady stream allocates nothing, and the owner
 * takes the lock once for all the events that have gathered. */
#ifndef TRIT_ENGINE_EVENT_QUEUE_H
#define TRIT_ENGINE_EVENT_QUEUE_H

#include "base/os/os.h"
#include "engine/request.h"

enum { EVENT_QUEUE_BOUND = 256 }; /* A writer pauses once this many events are waiting. */

struct event_queue {
    void (*wake)(void *user);
    void *user;

    /* The monitor guards these. */
    struct monitor monitor;
    struct bytes incoming;
    size_t n_incoming;
    size_t writers;     /* This many threads are between event_queue_enter and _leave. */
    bool reader_idle;   /* The owner has found the queue empty, and is to be woken. */
    bool writer_paused; /* The engine has found it full, and is to be told of room. */
    bool closed, ended;
    struct engine_event end; /* It needs no allocation, so a request can always end. */
    struct trit_error error;

    /* Only the owner uses these. */
    struct bytes outgoing;
    size_t taken; /* This many bytes of `outgoing` have been handed out. */
    bool end_taken;
};

void event_queue_init(struct event_queue *q, void (*wake)(void *user), void *user);
void event_queue_free(struct event_queue *q);

/* For the engine's threads */

/* Between these two calls a thread may add events and use the memory that the submission borrows.
 * The first returns false, and needs no second, if the owner has closed the queue. */
bool event_queue_enter(struct event_queue *q);
void event_queue_leave(struct event_queue *q);

/* Copies the event, with its parts and scores. The bound does not apply here. */
int event_queue_add(struct event_queue *q, const struct engine_event *event,
                    struct trit_error *err);
/* Adds ENGINE_END. `error` is NULL after a success. */
void event_queue_end(struct event_queue *q, const struct engine_counts *counts,
                     const struct trit_error *error);
/* Whether the writer is to pause. If so, a later event_queue_take will say when to go on. */
bool event_queue_is_full(struct event_queue *q);

/* For the owner */

/* Returns the next event, or NULL if none comes within `seconds`. It sets *resume if the writer had
 * paused and may now go on. */
const struct engine_event *event_queue_take(struct event_queue *q, double seconds, bool *resume);
/* Waits for the writers to leave, and lets none enter again. */
void event_queue_close(struct event_queue *q);

#endif
