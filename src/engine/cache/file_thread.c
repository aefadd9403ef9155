#include "engine/cache/file_thread.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "base/os/os.h"

struct file_thread {
    struct thread thread;
    void (*wake)(void *user);
    void *user;

    /* The monitor guards the rest. The jobs before `to_run` have run, and wait to be collected. */
    struct monitor monitor;
    struct file_job *first, *last, *to_run;
    bool is_closing;
};

static void *run_jobs(void *arg)
{
    struct file_thread *t = arg;
    monitor_enter(&t->monitor);
    while (!t->is_closing) {
        struct file_job *job = t->to_run;
        if (!job) {
            monitor_wait(&t->monitor, INFINITY);
            continue;
        }
        monitor_leave(&t->monitor);
        job->run(job->user);
        monitor_enter(&t->monitor);
        t->to_run = job->next;
        monitor_notify(&t->monitor);
        monitor_leave(&t->monitor);
        if (t->wake)
            t->wake(t->user);
        monitor_enter(&t->monitor);
    }
    monitor_leave(&t->monitor);
    return NULL;
}

int file_thread_new(struct file_thread **out, void (*wake)(void *user), void *user,
                    struct trit_error *err)
{
    struct file_thread *t = malloc(sizeof *t);
    if (!t)
        return fail_nomem(err);
    *t = (struct file_thread){.wake = wake, .user = user, .monitor = MONITOR_INIT};
    const int cause = thread_start(&t->thread, run_jobs, t);
    if (cause) {
        monitor_destroy(&t->monitor);
        free(t);
        return fail(err, TRIT_E_NOMEM, "cannot start a thread: %s", strerror(cause));
    }
    *out = t;
    return 0;
}

void file_thread_free(struct file_thread *t)
{
    if (!t)
        return;
    while (file_thread_collect(t, true))
        continue;
    monitor_enter(&t->monitor);
    t->is_closing = true;
    monitor_notify(&t->monitor);
    monitor_leave(&t->monitor);
    thread_join(t->thread);
    monitor_destroy(&t->monitor);
    free(t);
}

void file_thread_post(struct file_thread *t, struct file_job *job)
{
    job->next = NULL;
    monitor_enter(&t->monitor);
    *(t->first ? &t->last->next : &t->first) = job;
    t->last = job;
    if (!t->to_run)
        t->to_run = job;
    monitor_notify(&t->monitor);
    monitor_leave(&t->monitor);
}

static struct file_job *take_finished(struct file_thread *t, bool wait)
{
    monitor_enter(&t->monitor);
    while (wait && t->first && t->first == t->to_run)
        monitor_wait(&t->monitor, INFINITY);
    struct file_job *job = t->first == t->to_run ? NULL : t->first;
    if (job)
        t->first = job->next;
    monitor_leave(&t->monitor);
    return job;
}

bool file_thread_collect(struct file_thread *t, bool wait)
{
    bool any = false;
    assert(!thread_is_self(t->thread));
    for (struct file_job *job; (job = take_finished(t, wait && !any)); any = true)
        job->done(job->user);
    return any;
}
