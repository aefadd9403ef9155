/* Takes a reply's events to its exchange and, if it is streamed, through the adapter to the client.
 * A stream that falls silent gets heartbeats from a thread of its own, for a step of prefill can
 * outlast a client's patience. */
#ifndef TRIT_SERVER_RELAY_H
#define TRIT_SERVER_RELAY_H

#include "base/os/os.h"
#include "server/http/channel.h"
#include "server/protocols/adapter.h"

struct relay {
    struct exchange *exchange;
    struct channel *channel;
    struct monitor monitor; /* guards the exchange, and what follows */
    struct thread heart;
    double last_sent;
    bool beating, started, ended;
    struct trit_error error; /* the first that an event met */
};

/* Close the relay even after a failure. */
int relay_open(struct relay *r, struct exchange *x, struct channel *c, struct trit_error *err);
void relay_close(struct relay *r);

/* Events, and any other change to the exchange, go between relay_begin() and relay_commit(). */
void relay_begin(struct relay *r);
void relay_add(struct relay *r, struct event e);
/* Sends them, and waits if the client is far behind. TRIT_E_CANCELLED if it has left. */
int relay_commit(struct relay *r, struct trit_error *err);
/* All three, for one event. */
int relay_send(struct relay *r, struct event e, struct trit_error *err);

#endif
