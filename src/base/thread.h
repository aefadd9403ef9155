/* Starting a thread. */
#ifndef TRIT_BASE_THREAD_H
#define TRIT_BASE_THREAD_H

#include <pthread.h>
#include <signal.h>

/* pthread_create, for a thread that takes no signals: those belong to the program's own threads.
 * Its stack is as large on every system. */
int thread_start(pthread_t *thread, void *(*run)(void *), void *arg);

#endif
