/* A thread for slow work on files, so that its owner never waits for a disk. */
#ifndef TRIT_ENGINE_CACHE_FILE_THREAD_H
#define TRIT_ENGINE_CACHE_FILE_THREAD_H

#include "base/error.h"

/* The poster owns the job, and leaves it and what `run` uses alone until `done` is called. */
struct file_job {
    void (*run)(void *user); /* It runs on the file thread, and may touch only host memory. */
    /* This then runs on the owner's thread, and may free or post the job. */
    void (*done)(void *user);
    void *user;
    struct file_job *next;
};

struct file_thread;

/* The file thread calls `wake`, which may be NULL, whenever it has run a job. */
int file_thread_new(struct file_thread **out, void (*wake)(void *user), void *user,
                    struct trit_error *err);
/* Finishes every job first. NULL is ignored. */
void file_thread_free(struct file_thread *t);

/* Jobs run, and are done, in the order in which they were posted. */
void file_thread_post(struct file_thread *t, struct file_job *job);
/* Calls `done` for the jobs that have run, and returns whether there were any. With `wait` it first
 * waits for one, if any has been posted. */
bool file_thread_collect(struct file_thread *t, bool wait);

#endif
