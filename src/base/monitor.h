/* A mutex with its condition variable. */
#ifndef TRIT_BASE_MONITOR_H
#define TRIT_BASE_MONITOR_H

#include <pthread.h>
#include <time.h>

struct monitor {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
};

#define MONITOR_INIT ((struct monitor){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER})

static inline void monitor_destroy(struct monitor *m)
{
    pthread_cond_destroy(&m->changed);
    pthread_mutex_destroy(&m->mutex);
}

static inline void monitor_enter(struct monitor *m)
{
    pthread_mutex_lock(&m->mutex);
}

static inline void monitor_leave(struct monitor *m)
{
    pthread_mutex_unlock(&m->mutex);
}

static inline void monitor_notify(struct monitor *m)
{
    pthread_cond_broadcast(&m->changed);
}

/* May return early, so the caller checks again what it is waiting for. */
void monitor_wait(struct monitor *m, double seconds);

#endif
