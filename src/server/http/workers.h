/* Threads that do for the event thread what would keep it waiting.
 *
 * Each kind of work has workers of its own, so that one kind cannot starve another. A task belongs
 * to a worker while work() runs, and to the event thread before and after. */
#ifndef TRIT_SERVER_HTTP_WORKERS_H
#define TRIT_SERVER_HTTP_WORKERS_H

#include "server/http/event_loop.h"

struct worker_task {
    void (*work)(void *user); /* runs on a worker */
    void (*done)(void *user); /* then runs on the event thread */
    void *user;
    struct worker_task *next;
};

struct workers;

/* `kept` threads start now and stay. More, up to `most` in all, live while tasks are waiting. */
int workers_open(struct workers **out, struct event_base *loop, size_t kept, size_t most,
                 struct trit_error *err);
/* Waits for the tasks that are left, without calling their done(). NULL is ignored. */
void workers_close(struct workers *w);
/* Tasks start in order. It fails only if there is no thread and none can be started. */
int workers_submit(struct workers *w, struct worker_task *task, struct trit_error *err);

#endif
