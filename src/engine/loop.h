/* The engine's thread. There is one for each loaded model, and it alone touches the back ends, the
 * pages and the cache. Other threads post commands, which it runs between steps. It repeats:
 *
 *     1. run the commands, take what the file thread has finished, and see to the idle work;
 *     2. admit, draft, and run one pass (step.h);
 *     3. report to the tasks' owners, and sample the choices in parallel (active_request.h).
 *
 * It never waits for a client or a file, and sleeps only when no task can go on. */
#ifndef TRIT_ENGINE_LOOP_H
#define TRIT_ENGINE_LOOP_H

#include "engine/active_request.h"
#include "engine/batching.h"
#include "engine/idle_work.h"

/* The poster fills the first two fields, and keeps the command until it has run. */
struct loop_command {
    void (*run)(void *user); /* It may free the command, if nobody will post it again. */
    void *user;
    struct loop_command *next;
    bool queued;
};

struct loop {
    /* The loop's thread owns these. */
    struct engine engine;
    struct batching batching;
    struct sampling_round sampling;
    struct idle_work idle_work;
    bool held; /* It runs a step only when it is told to. */

    /* The monitor guards these. */
    struct monitor monitor;
    struct loop_command *commands, **commands_end;
    size_t n_commands;
    bool woken, closing;

    struct monitor answers; /* It guards the flags of loop_await. */
    struct thread thread;
    bool started;
};

/* The loop starts zeroed, and is closed even after a failure. */
int loop_open(struct loop *l, struct model *m, const struct trit_model_options *options,
              struct trit_error *err);
/* Runs the commands that are left, and stops the thread. */
void loop_close(struct loop *l);

/* Any thread may call these two, and neither waits. A command that is queued already stays where it
 * is, and runs once. Commands run in the order in which they were queued. */
void loop_post(struct loop *l, struct loop_command *command);
/* Has the loop at `user` look for something to do. */
void loop_wake(void *user);

/* Waits until the loop's thread has called loop_answer on the flag, which starts as false. */
void loop_await(struct loop *l, const bool *answered);
void loop_answer(struct loop *l, bool *answered);
/* Runs a function on the loop's thread, and waits for it, and so for the pass under way. */
void loop_call(struct loop *l, void (*run)(struct loop *l, void *user), void *user);

/* For the loop's thread: runs steps 2 and 3, and returns whether any task went on. */
bool loop_step(struct loop *l);

#endif
