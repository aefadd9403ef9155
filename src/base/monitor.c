#include "base/monitor.h"

static struct timespec later(struct timespec from, double seconds)
{
    const long long nanoseconds = from.tv_nsec + (long long)(seconds * 1e9);
    return (struct timespec){.tv_sec = from.tv_sec + nanoseconds / 1000000000,
                             .tv_nsec = nanoseconds % 1000000000};
}

/* Where the system has a way, setting the time of day back does not lengthen the wait. */
void monitor_wait(struct monitor *m, double seconds)
{
    struct timespec until = {0};
#if defined(__APPLE__)
    until = later(until, seconds);
    pthread_cond_timedwait_relative_np(&m->changed, &m->mutex, &until);
#elif defined(__GLIBC__) || (defined(__ANDROID__) && __ANDROID_API__ >= 30)
    clock_gettime(CLOCK_MONOTONIC, &until);
    until = later(until, seconds);
    pthread_cond_clockwait(&m->changed, &m->mutex, CLOCK_MONOTONIC, &until);
#else
    clock_gettime(CLOCK_REALTIME, &until);
    until = later(until, seconds);
    pthread_cond_timedwait(&m->changed, &m->mutex, &until);
#endif
}
