/* Work that nobody has asked for yet: computing the prompt that a conversation will probably send
 * next, and loading an expected prompt from the cache folder.
 *
 * One job runs at a time, the newest, and only while no other task has work. Its passes are short.
 * When a request arrives the job leaves what it has to the cache, and goes on afterwards unless
 * that request has made it pointless. It takes only memory that no live conversation needs. */
#ifndef TRIT_ENGINE_IDLE_WORK_H
#define TRIT_ENGINE_IDLE_WORK_H

#include <stdatomic.h>

#include "engine/state.h"

struct idle_job;

/* The caller sets the engine, and the rest starts zeroed. */
struct idle_work {
    struct engine *engine;
    atomic_bool suspended; /* Any thread may set this, and then wakes the engine. */

    struct idle_job *first; /* The list starts with the newest, and only that one is enrolled. */
    double quiet_since;     /* This clock reading is 0 while other tasks have work. */
    double step_started;
    size_t rows; /* A pass of this many rows is short enough. */
};

/* Any thread may call these two. */

/* Copies the prompt, which has been checked. Its last mark is where its last turn starts. */
int idle_job_new(struct idle_job **out, const struct tenant *tenant,
                 const struct trit_prompt *prompt, struct trit_error *err);
void idle_job_free(struct idle_job *job);

/* The rest are for the engine's thread. These two take the job. */

/* Has the job's prompt computed, as the next turn of the request that sent `origin`. */
void idle_work_compute(struct idle_work *w, struct idle_job *job,
                       const struct cache_request *origin);
/* Has all that the folder holds of the job's prompt loaded. Returns how many of its tokens the
 * memory or the folder can supply. */
size_t idle_work_load(struct idle_work *w, struct idle_job *job);

/* Starts or withdraws a job; it comes before each step. Returns the seconds after which it wants
 * another call even if nothing happens, or INFINITY. */
double idle_work_step(struct idle_work *w);
/* Drops all jobs if the last step left a task waiting for memory, since even a withdrawn job holds
 * its tokens and images. Returns whether it dropped any. */
bool idle_work_free_memory(struct idle_work *w);
/* Drops the jobs that a newly admitted prompt makes pointless. It comes before each report. */
void idle_work_notice(struct idle_work *w, struct task *t);
/* Drops the jobs of a tenant, or with NULL all. What they have computed goes to the cache. */
void idle_work_drop(struct idle_work *w, const struct tenant *tenant);

#endif
