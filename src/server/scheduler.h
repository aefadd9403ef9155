/* Who computes next. One request has the machine at a time, in order of arrival: it alone runs a
 * model, loads or unloads one, or touches a slot. */
#ifndef TRIT_SERVER_SCHEDULER_H
#define TRIT_SERVER_SCHEDULER_H

#include <stdatomic.h>

#include "base/monitor.h"
#include "server/http/channel.h"

/* A place in the queue. Starts zeroed. */
struct ticket {
    struct ticket *next;
    const char *id; /* of the reply; may be NULL */
    atomic_bool end_thinking;
};

struct scheduler {
    struct monitor monitor;
    struct ticket *first; /* has the turn */
    size_t length, max_waiting;
};

/* False if the queue is full. */
bool scheduler_join(struct scheduler *s, struct ticket *t);
/* Waits for the ticket's turn; false if the client, which may be NULL, left first. */
bool scheduler_wait(struct scheduler *s, const struct ticket *t, const struct channel *client);
/* Ends the turn, or gives up the place. */
void scheduler_leave(struct scheduler *s, struct ticket *t);

/* How many are in the queue, with the one that has the turn. */
size_t scheduler_length(struct scheduler *s);
/* False if no reply under way has this id. */
bool scheduler_end_thinking(struct scheduler *s, const char *id);

#endif
