#ifndef TRIT_BASE_THREAD_H
#define TRIT_BASE_THREAD_H

#include <pthread.h>
#include <signal.h>

/* pthread_create, for a thread that takes no signals: those belong to the program's own threads. */
static inline int thread_start(pthread_t *thread, void *(*run)(void *), void *arg)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int failure = pthread_create(thread, NULL, run, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

#endif
