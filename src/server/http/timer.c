#include "server/http/timer.h"

#include <math.h>

#include "base/os/os.h"

/* Even a punctual timer yields to one more round of the loop. */
static const double LEAST_EXTENSION = 0.01;

void timer_start(struct event *timer, double seconds)
{
    long long micros = (long long)(fmax(seconds, 0) * 1e6);
    event_add(timer, &(struct timeval){.tv_sec = micros / 1000000, .tv_usec = micros % 1000000});
}

void timer_free(struct event *timer)
{
    if (timer)
        event_free(timer);
}

void deadline_start(struct deadline *d, double seconds)
{
    d->due = clock_seconds() + seconds;
    d->extended = false;
    timer_start(d->timer, seconds);
}

bool deadline_has_passed(struct deadline *d, double most_seconds)
{
    if (d->extended)
        return true;
    d->extended = true;
    timer_start(d->timer, fmax(fmin(clock_seconds() - d->due, most_seconds), LEAST_EXTENSION));
    return false;
}
