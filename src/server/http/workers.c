#include "server/http/workers.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "base/os/os.h"
#include "server/http/timer.h"

struct task_queue {
    struct worker_task *first, *last;
    size_t count;
};

struct worker {
    struct workers *all;
    struct thread thread;
    enum { WORKER_NONE, WORKER_RUNNING, WORKER_ENDED } state;
};

struct workers {
    struct event *finished;
    size_t kept, most;

    struct monitor monitor; /* guards the rest */
    struct task_queue waiting, done;
    size_t n_running, n_busy;
    bool closing;
    struct worker each[];
};

static void push(struct task_queue *q, struct worker_task *task)
{
    task->next = NULL;
    *(q->count++ ? &q->last->next : &q->first) = task;
    q->last = task;
}

static struct worker_task *pop(struct task_queue *q)
{
    struct worker_task *task = q->first;
    q->first = task->next;
    q->count--;
    return task;
}

static void run_first_task(struct workers *w)
{
    struct worker_task *task = pop(&w->waiting);
    w->n_busy++;
    monitor_leave(&w->monitor);
    task->work(task->user);
    monitor_enter(&w->monitor);
    w->n_busy--;
    push(&w->done, task);
    event_active(w->finished, 0, 0);
}

static void *worker_main(void *worker)
{
    struct worker *self = worker;
    struct workers *w = self->all;
    bool kept = (size_t)(self - w->each) < w->kept;
    monitor_enter(&w->monitor);
    while (w->waiting.count || (kept && !w->closing)) {
        if (w->waiting.count)
            run_first_task(w);
        else
            monitor_wait(&w->monitor, INFINITY);
    }
    self->state = WORKER_ENDED;
    w->n_running--;
    monitor_leave(&w->monitor);
    return NULL;
}

/* These two are called within the monitor, which a worker that has ended never enters again. */

static void join_ended(struct workers *w)
{
    for (struct worker *one = w->each; one < w->each + w->most; one++) {
        if (one->state != WORKER_ENDED)
            continue;
        thread_join(one->thread);
        one->state = WORKER_NONE;
    }
}

static bool start_worker(struct workers *w)
{
    join_ended(w);
    struct worker *one = w->each;
    while (one->state != WORKER_NONE)
        one++;
    assert(one < w->each + w->most);
    one->all = w;
    if (thread_start(&one->thread, worker_main, one))
        return false;
    one->state = WORKER_RUNNING;
    w->n_running++;
    return true;
}

static void on_finished(evutil_socket_t fd, short what, void *workers)
{
    (void)fd, (void)what;
    struct workers *w = workers;
    monitor_enter(&w->monitor);
    struct task_queue done = w->done;
    w->done = (struct task_queue){0};
    join_ended(w);
    monitor_leave(&w->monitor);
    while (done.count) {
        struct worker_task *task = pop(&done);
        task->done(task->user);
    }
}

static int fail_no_thread(struct trit_error *err)
{
    return fail(err, TRIT_E_NOMEM, "no thread could be started");
}

int workers_submit(struct workers *w, struct worker_task *task, struct trit_error *err)
{
    assert(on_event_thread());
    monitor_enter(&w->monitor);
    if (w->n_busy + w->waiting.count >= w->n_running && w->n_running < w->most)
        start_worker(w);
    bool staffed = w->n_running;
    if (staffed) {
        push(&w->waiting, task);
        monitor_notify(&w->monitor);
    }
    monitor_leave(&w->monitor);
    return staffed ? 0 : fail_no_thread(err);
}

int workers_open(struct workers **out, struct event_base *loop, size_t kept, size_t most,
                 struct trit_error *err)
{
    assert(kept <= most);
    struct workers *w = calloc(1, sizeof *w + most * sizeof *w->each);
    if (!w)
        return fail_nomem(err);
    w->kept = kept;
    w->most = most;
    w->monitor = MONITOR_INIT;
    w->finished = event_new(loop, -1, 0, on_finished, w);
    int rc = w->finished ? 0 : fail_nomem(err);
    monitor_enter(&w->monitor);
    while (!rc && w->n_running < kept)
        rc = start_worker(w) ? 0 : fail_no_thread(err);
    monitor_leave(&w->monitor);
    if (rc)
        workers_close(w);
    else
        *out = w;
    return rc;
}

void workers_close(struct workers *w)
{
    if (!w)
        return;
    for (struct worker *one = w->each; one < w->each + w->most; one++) {
        monitor_enter(&w->monitor);
        w->closing = true;
        monitor_notify(&w->monitor);
        bool started = one->state != WORKER_NONE;
        monitor_leave(&w->monitor);
        if (started)
            thread_join(one->thread);
    }
    timer_free(w->finished);
    monitor_destroy(&w->monitor);
    free(w);
}
