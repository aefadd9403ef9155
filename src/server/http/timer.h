/* Timers on the event thread's loop. */
#ifndef TRIT_SERVER_HTTP_TIMER_H
#define TRIT_SERVER_HTTP_TIMER_H

#include <event2/event.h>

#include "base/common.h"

/* Starts the timer, or starts it again. */
void timer_start(struct event *timer, double seconds);
/* NULL is ignored. */
void timer_free(struct event *timer);

/* A limit on a client's time. The time during which this process did not run, as when the machine
 * slept, is given back, so that what the client sent meanwhile is read before it is judged. */
struct deadline {
    struct event *timer;
    double due;
    bool extended;
};

void deadline_start(struct deadline *d, double seconds);
/* For the timer's callback. False if the deadline has been extended, and the timer runs again. */
bool deadline_has_passed(struct deadline *d, double most_seconds);

#endif
