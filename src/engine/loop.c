#include "engine/loop.h"

#include <assert.h>
#include <math.h>

#include "base/os/os.h"
#include "engine/memory.h"
#include "engine/step.h"

/* Other threads */

void loop_post(struct loop *l, struct loop_command *command)
{
    monitor_enter(&l->monitor);
    assert(!l->closing);
    if (!command->queued) {
        command->queued = true;
        command->next = NULL;
        *l->commands_end = command;
        l->commands_end = &command->next;
        l->n_commands++;
        monitor_notify(&l->monitor);
    }
    monitor_leave(&l->monitor);
}

void loop_wake(void *user)
{
    struct loop *l = user;
    monitor_enter(&l->monitor);
    l->woken = true;
    monitor_notify(&l->monitor);
    monitor_leave(&l->monitor);
}

void loop_await(struct loop *l, const bool *answered)
{
    monitor_enter(&l->answers);
    while (!*answered)
        monitor_wait(&l->answers, INFINITY);
    monitor_leave(&l->answers);
}

void loop_answer(struct loop *l, bool *answered)
{
    monitor_enter(&l->answers);
    *answered = true;
    monitor_notify(&l->answers);
    monitor_leave(&l->answers);
}

struct blocking_call {
    struct loop *loop;
    void (*run)(struct loop *l, void *user);
    void *user;
    bool answered;
};

static void run_call(void *user)
{
    struct blocking_call *call = user;
    call->run(call->loop, call->user);
    engine_show_stats(&call->loop->engine);
    loop_answer(call->loop, &call->answered);
}

void loop_call(struct loop *l, void (*run)(struct loop *l, void *user), void *user)
{
    struct blocking_call call = {l, run, user, false};
    loop_post(l, &(struct loop_command){.run = run_call, .user = &call});
    loop_await(l, &call.answered);
}

/* The loop's thread */

/* Returns how many commands to run now. Later ones wait for the next step, so that a flood of them
 * cannot hold up the passes. */
static size_t wait_for_news(struct loop *l, double seconds, bool *closing)
{
    monitor_enter(&l->monitor);
    if (seconds > 0 && !l->commands && !l->woken && !l->closing)
        monitor_wait(&l->monitor, seconds);
    l->woken = false;
    *closing = l->closing;
    const size_t count = l->n_commands;
    monitor_leave(&l->monitor);
    return count;
}

static void run_command(struct loop *l)
{
    monitor_enter(&l->monitor);
    const struct loop_command command = *l->commands;
    l->commands->queued = false;
    l->commands = command.next;
    if (!--l->n_commands)
        l->commands_end = &l->commands;
    monitor_leave(&l->monitor);
    command.run(command.user);
}

static void report_changes(struct loop *l)
{
    for (struct task *t; (t = engine_next_changed(&l->engine));) {
        idle_work_notice(&l->idle_work, t);
        t->report(t);
    }
    sampling_round_run(&l->sampling);
}

bool loop_step(struct loop *l)
{
    const bool moved = step_run(&l->engine, &l->batching);
    report_changes(l);
    return idle_work_free_memory(&l->idle_work) || moved;
}

/* Returns the seconds for which the loop may sleep. */
static double work_once(struct loop *l)
{
    struct engine *e = &l->engine;
    const double saving = cache_step(e->cache, e->tasks[TASK_RUNNING].count);
    const double patience = l->held ? saving : fmin(saving, idle_work_step(&l->idle_work));
    memory_yield(e);
    const bool moved = !l->held && loop_step(l);
    engine_show_stats(e);
    return moved ? 0 : patience;
}

static void *loop_main(void *user)
{
    struct loop *l = user;
    l->engine.owner = thread_self();
    double seconds = 0;
    for (;;) {
        bool closing;
        for (size_t n = wait_for_news(l, seconds, &closing); n; n--) {
            run_command(l);
            report_changes(l);
        }
        if (closing)
            break;
        seconds = work_once(l);
    }
    idle_work_drop(&l->idle_work, NULL);
    return NULL;
}

int loop_open(struct loop *l, struct model *m, const struct trit_model_options *options,
              struct trit_error *err)
{
    l->monitor = l->answers = MONITOR_INIT;
    l->commands_end = &l->commands;
    l->sampling = (struct sampling_round){&l->engine, &l->batching.outputs, NULL};
    l->idle_work.engine = &l->engine;
    int rc = engine_init(&l->engine, m, options, loop_wake, l, err);
    if (!rc)
        rc = batching_init(&l->batching, m, err);
    if (rc)
        return rc;
    const int failure = thread_start(&l->thread, loop_main, l);
    l->started = !failure;
    return failure ? fail(err, TRIT_E_NOMEM, "cannot start a thread: %s", strerror(failure)) : 0;
}

void loop_close(struct loop *l)
{
    if (!l->sampling.engine) /* The loop was never opened. */
        return;
    monitor_enter(&l->monitor);
    l->closing = true;
    monitor_notify(&l->monitor);
    monitor_leave(&l->monitor);
    if (l->started)
        thread_join(l->thread);
    engine_free(&l->engine);
    batching_free(&l->batching);
    monitor_destroy(&l->monitor);
    monitor_destroy(&l->answers);
}
