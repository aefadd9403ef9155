/* The loop of the event thread, which is the thread that opens it. That thread alone owns the
 * connections, channels, claims, recordings and reservations, and must never be kept waiting. */
#ifndef TRIT_SERVER_HTTP_EVENT_LOOP_H
#define TRIT_SERVER_HTTP_EVENT_LOOP_H

#include <event2/event.h>

#include "base/error.h"

int event_loop_open(struct event_base **out, struct trit_error *err);
/* Assertions use this to check which thread runs them. */
bool on_event_thread(void);

#endif
