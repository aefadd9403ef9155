/* All that the engine's thread owns: the back ends, the pages, the cache and the tasks. No other
 * thread touches them, so none of it is locked; only the copy of the counters is.
 *
 * Pages: every page of the model's pool is held by a resident task or by the cache. Between steps
 * the ledger account holds exactly the pool's bytes and the host bytes of the cache and of the idle
 * work. Within a step, bytes are taken from the ledger before pages are, and engine_account settles
 * the difference. */
#ifndef TRIT_ENGINE_STATE_H
#define TRIT_ENGINE_STATE_H

#include <stdatomic.h>

#include "base/ledger.h"
#include "engine/task.h"
#include "engine/vision_encoder.h"

struct engine {
    /* These never change, and any thread may read them. */
    struct model *model;
    size_t context, vocabulary;

    struct thread owner;
    size_t parallel;    /* Admission fills this many places. A running request takes one, */
    size_t kept_places; /* and idle tasks keep this many. */
    struct task_list tasks[TASK_STATES]; /* Each enrolled task is in the list of its state. */
    struct task *changed, **changed_end; /* These tasks are to be reported after the step. */
    uint64_t prompts;                    /* This many have been given a seniority. */
    bool admission_due;                  /* A task has arrived, left or reached a shared prefix. */
    struct admission_view {              /* Admission last ran in these circumstances. */
        uint64_t version, room;
        size_t running;
    } admission_view;

    struct cache *cache;
    uint64_t evictions;  /* This many have been commanded. */
    uint64_t idle_bytes; /* The jobs of idle_work.h hold this much host memory. */
    struct speculation speculation;
    struct vision_encoder vision_encoder;

    /* Any thread may set the ledger's limit, and how far it promises to raise that. */
    struct ledger ledger;
    _Atomic uint64_t promised;
    struct ledger_account account;
    uint64_t held;   /* The account has this many bytes, */
    uint64_t wanted; /* and a task is waiting for this many more. */

    struct engine_stats stats;
    struct monitor showing;
    struct engine_stats shown;
};

/* The engine starts zeroed, and is freed even after a failure. Other threads call `wake` when it
 * has something new to do. */
int engine_init(struct engine *e, struct model *m, const struct trit_model_options *options,
                void (*wake)(void *user), void *user, struct trit_error *err);
/* No task may be enrolled. */
void engine_free(struct engine *e);

static inline size_t engine_places_taken(const struct engine *e)
{
    size_t taken = e->kept_places;
    for (const struct task *t = e->tasks[TASK_RUNNING].first; t; t = t->next)
        taken += !t->shares_place;
    return taken;
}

bool engine_is_owned(const struct engine *e);
/* After a failure, finds out whether the device has been lost. */
void engine_check_device(struct engine *e);
/* Fails because a pass has given results that are not numbers. */
int engine_fail_damaged(const struct engine *e, struct trit_error *err);
/* Makes the ledger account agree with what the engine holds. */
void engine_account(struct engine *e);
/* Copies the counters to where other threads read them. It comes before an owner is told that its
 * work is over. */
void engine_show_stats(struct engine *e);

/* The life of a task. Each of these keeps its state and the lists in agreement. */

/* Makes the task known, if it is not, as the youngest. */
void engine_enrol(struct engine *e, struct task *t);
/* Starts the work of an idle task, which is enrolled if need be. */
void engine_start(struct engine *e, struct task *t);
/* Has an idle task keep its place until it is started again or loses its sequence. */
void engine_pause(struct engine *e, struct task *t);
/* Gives a task without a sequence the first tokens of this one. */
int engine_fork(struct engine *e, struct task *t, const struct sequence *from, size_t length,
                struct trit_error *err);
/* Has the task reported after this step. */
void engine_note_change(struct engine *e, struct task *t);
/* The next task to report, or NULL. */
struct task *engine_next_changed(struct engine *e);
/* Ends the task's restore, whether or not it is over, and caches what it gained. */
void engine_end_restore(struct engine *e, struct task *t);
/* Ends the work. With a failure, t->work.error has been filled. */
void engine_finish(struct engine *e, struct task *t, int rc);
/* Enters the task's sequence in the cache, if it may be, with the logits that follow it or NULL. */
void engine_publish(struct engine *e, struct task *t, const float *logits);
/* Does that, and takes the sequence away. A task with work then waits to be admitted again. */
void engine_release(struct engine *e, struct task *t);
/* Drops the task's work, leaves its sequence to the cache, and forgets it. */
void engine_withdraw(struct engine *e, struct task *t);

#endif
