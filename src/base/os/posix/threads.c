/* Clocks, threads and monitors. */
#include <assert.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>

#include "base/os/os.h"

/* Clocks */

/* A wait of over a year is cut to that, so that the sum cannot overflow. */
static struct timespec later(struct timespec from, double seconds)
{
    const long long nanoseconds = from.tv_nsec + (long long)(fmin(fmax(seconds, 0), 4e7) * 1e9);
    return (struct timespec){.tv_sec = from.tv_sec + nanoseconds / 1000000000,
                             .tv_nsec = nanoseconds % 1000000000};
}

double clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void os_sleep(double seconds)
{
    const struct timespec length = later((struct timespec){0}, seconds);
    nanosleep(&length, NULL);
}

bool clock_calendar(struct tm *out, time_t when, bool utc)
{
    return utc ? gmtime_r(&when, out) : localtime_r(&when, out);
}

/* Threads */

enum { STACK_BYTES = 8 << 20 }; /* glibc gives this much; macOS gives 512 KiB, and musl 128. */

/* A pthread_t is a number on some systems and a pointer on others. */
union thread_id {
    uintptr_t number;
    pthread_t native;
};

static_assert(sizeof(pthread_t) == sizeof(uintptr_t), "a thread's id must fit");

int thread_start(struct thread *thread, void *(*run)(void *), void *arg)
{
    pthread_attr_t attributes;
    int cause = pthread_attr_init(&attributes);
    if (cause)
        return cause;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
#ifdef __APPLE__ /* A thread cannot be pinned there, but this class prefers the performance cores. \
                  */
    pthread_attr_set_qos_class_np(&attributes, QOS_CLASS_USER_INITIATED, 0);
#endif
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    union thread_id id;
    cause = pthread_create(&id.native, &attributes, run, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    *thread = (struct thread){.id = cause ? 0 : id.number};
    return cause;
}

void thread_join(struct thread thread)
{
    pthread_join((union thread_id){thread.id}.native, NULL);
}

struct thread thread_self(void)
{
    return (struct thread){.id = (union thread_id){.native = pthread_self()}.number};
}

bool thread_is_self(struct thread thread)
{
    return thread.id == thread_self().id;
}

void thread_yield(void)
{
    sched_yield();
}

/* Monitors */

struct native_monitor {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
};

static_assert(sizeof(struct native_monitor) <= sizeof(struct monitor) &&
                  alignof(struct native_monitor) <= alignof(struct monitor),
              "a monitor must fit its storage");

static struct native_monitor *native(struct monitor *m)
{
    return (struct native_monitor *)m->storage;
}

struct monitor monitor_initial(void)
{
    static const struct native_monitor initial = {PTHREAD_MUTEX_INITIALIZER,
                                                  PTHREAD_COND_INITIALIZER};
    struct monitor m = {0};
    memcpy(m.storage, &initial, sizeof initial);
    return m;
}

void monitor_destroy(struct monitor *m)
{
    pthread_cond_destroy(&native(m)->changed);
    pthread_mutex_destroy(&native(m)->mutex);
}

void monitor_enter(struct monitor *m)
{
    pthread_mutex_lock(&native(m)->mutex);
}

void monitor_leave(struct monitor *m)
{
    pthread_mutex_unlock(&native(m)->mutex);
}

void monitor_notify(struct monitor *m)
{
    pthread_cond_broadcast(&native(m)->changed);
}

/* Where the system has a way, setting the time of day back does not lengthen the wait. */
void monitor_wait(struct monitor *m, double seconds)
{
    struct native_monitor *n = native(m);
    if (isinf(seconds)) {
        pthread_cond_wait(&n->changed, &n->mutex);
        return;
    }
    struct timespec until = {0};
#if defined(__APPLE__)
    until = later(until, seconds);
    pthread_cond_timedwait_relative_np(&n->changed, &n->mutex, &until);
#elif (defined(__GLIBC__) && __GLIBC_MINOR__ >= 30) || \
    (defined(__ANDROID__) && __ANDROID_API__ >= 30)
    clock_gettime(CLOCK_MONOTONIC, &until);
    until = later(until, seconds);
    pthread_cond_clockwait(&n->changed, &n->mutex, CLOCK_MONOTONIC, &until);
#else
    clock_gettime(CLOCK_REALTIME, &until);
    until = later(until, seconds);
    pthread_cond_timedwait(&n->changed, &n->mutex, &until);
#endif
}
