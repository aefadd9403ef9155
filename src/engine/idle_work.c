#include "engine/idle_work.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/os.h"
#include "engine/memory.h"

enum {
    MAX_JOBS = 16,
    MIN_GAIN = 16,    /* Fewer tokens are left to the request, which saves a checkpoint. */
    MIN_ROWS = 8,     /* A pass of fewer rows would take nearly as long. */
    LOAD_STEP = 4096, /* A request interrupts the loading of at most this many dense tokens. */
};

static const double PASS_SECONDS = 0.05; /* A request should wait no longer for a job's pass. */
/* Computing starts after these quiet seconds. A program that has more to ask does so sooner. */
static const double GRACE = 0.25;

/* The task has one token more than it ever runs, as the engine expects of a task with work. */
struct idle_job {
    struct task task; /* It comes first, so that a task's address is its job's. */
    struct placed_images images;
    struct idle_work *work;
    struct idle_job *next;
    struct lineage origin;
    bool only_loads;
    size_t end;     /* The job is over when the cache has this many tokens. */
    size_t reply;   /* Its last turn starts here. */
    size_t reached; /* A job that only loads has got this far. */
    size_t kinship; /* A prompt with this many of its keys is the one expected, or replaces it. */
};

static void report(struct task *t);

int idle_job_new(struct idle_job **out, const struct tenant *tenant,
                 const struct trit_prompt *prompt, struct trit_error *err)
{
    struct idle_job *job = calloc(1, sizeof *job);
    if (!job)
        return fail_nomem(err);
    struct task *t = &job->task;
    *t = (struct task){.report = report,
                       .cache = {.tenant = *tenant, .is_ahead = true},
                       .round.most = MAX_DRAFTS, /* A drafter's memory is cached with the prompt. */
                       .shares_place = true};
    int rc = task_reserve(t, prompt->count + 1, err);
    if (!rc)
        rc = task_set_prompt(t, &job->images, prompt, NULL, err);
    if (rc) {
        idle_job_free(job);
        return rc;
    }
    task_push(t, &(int32_t){0}, 1);
    job->end = t->cache.anchor = prompt->count;
    job->reply = prompt->n_marks ? prompt->marks[prompt->n_marks - 1] : job->end;
    *out = job;
    return 0;
}

void idle_job_free(struct idle_job *job)
{
    task_free(&job->task);
    placed_images_cut(&job->images, 0);
    free(job);
}

static uint64_t job_bytes(const struct idle_job *job)
{
    uint64_t bytes = sizeof *job + job->task.capacity * (sizeof(int32_t) + sizeof(uint64_t));
    for (size_t i = 0; i < job->images.count; i++)
        bytes += 3 * job->images.items[i].image.width * job->images.items[i].image.height;
    return bytes;
}

static struct keys job_keys(const struct idle_job *job)
{
    return (struct keys){job->task.keys, job->end};
}

/* The list */

/* A sequence that the job has not lengthened is in the cache already, as another request's. */
static void withdraw(struct idle_job *job)
{
    struct task *t = &job->task;
    t->uncacheable |= !t->work.progress.admitted || t->sequence.length == t->work.progress.reused;
    engine_withdraw(job->work->engine, t);
}

static void remove_job(struct idle_job **link)
{
    struct idle_job *job = *link;
    struct engine *e = job->work->engine;
    *link = job->next;
    withdraw(job);
    e->stats.idle_jobs--;
    e->idle_bytes -= job_bytes(job);
    idle_job_free(job);
}

static void add_job(struct idle_work *w, struct idle_job *job)
{
    if (w->first)
        withdraw(w->first);
    job->work = w;
    job->next = w->first;
    w->first = job;
    w->quiet_since = 0;
    w->engine->idle_bytes += job_bytes(job);
    struct idle_job **oldest = &w->first;
    while ((*oldest)->next)
        oldest = &(*oldest)->next;
    if (++w->engine->stats.idle_jobs > MAX_JOBS)
        remove_job(oldest);
}

/* Whether the prompt's new tokens hold a piece from near the end of the job's last turn. A few
 * pieces are tried, since a client may escape the text. */
static bool quotes_reply(const struct task *t, const struct idle_job *job)
{
    enum { PIECE = 8, PIECES = 3, MARKUP = 3 };
    for (size_t back = MARKUP + PIECE, i = 0; i < PIECES && job->reply + MARKUP + back <= job->end;
         back += PIECE, i++)
        if (memmem(t->keys + t->known, (t->length - t->known) * sizeof *t->keys,
                   job->task.keys + job->end - back, PIECE * sizeof *t->keys))
            return true;
    return false;
}

/* A reply that turns up in the course of another conversation was a subagent's, and nobody will
 * follow it up. A request for a title quotes the reply too, but starts a conversation. */
static bool is_pointless_after(const struct idle_job *job, const struct task *prompt)
{
    const struct lineage *lineage = &prompt->cache.lineage;
    return keys_common((struct keys){prompt->keys, prompt->length}, job_keys(job)) >=
               job->kinship ||
           (!job->only_loads && lineage->conversation != lineage->request &&
            quotes_reply(prompt, job));
}

/* Drops the tenant's jobs that the prompt makes pointless. NULL stands for any. */
static void remove_jobs(struct idle_work *w, const struct tenant *tenant, const struct task *prompt)
{
    for (struct idle_job **link = &w->first, *job; (job = *link);) {
        if ((!tenant || tenant_equal(tenant, &job->task.cache.tenant)) &&
            (!prompt || is_pointless_after(job, prompt)))
            remove_job(link);
        else
            link = &job->next;
    }
}

void idle_work_drop(struct idle_work *w, const struct tenant *tenant)
{
    remove_jobs(w, tenant, NULL);
}

void idle_work_notice(struct idle_work *w, struct task *t)
{
    struct work *work = &t->work;
    if (!work->is_prompt || !work->progress.admitted || work->noticed || t->cache.is_ahead)
        return;
    work->noticed = true;
    if (t->cacheable)
        remove_jobs(w, &t->cache.tenant, t);
}

void idle_work_compute(struct idle_work *w, struct idle_job *job,
                       const struct cache_request *origin)
{
    job->origin = origin->lineage;
    job->kinship = min_size(keys_common(origin->keys, job_keys(job)), origin->anchor);
    add_job(w, job);
}

size_t idle_work_load(struct idle_work *w, struct idle_job *job)
{
    struct cache *c = w->engine->cache;
    struct task *t = &job->task;
    const size_t in_memory = cache_match(c, task_cache_request(t, t->length), 1).usable;
    const size_t saved = cache_saved(c, &t->cache.tenant, job_keys(job));
    if (saved <= in_memory) {
        idle_job_free(job);
        return in_memory;
    }
    job->only_loads = true;
    job->reached = in_memory;
    job->end = saved;
    job->kinship = saved / 2;
    add_job(w, job);
    return saved;
}

/* Running the first job */

/* Each checkpoint on the way is loaded, since the real prompt may part from this one anywhere. */
static size_t next_to_load(const struct idle_job *job)
{
    const struct engine *e = job->work->engine;
    struct keys keys = job_keys(job);
    if (!e->model->state_bytes)
        return min_size(job->reached + LOAD_STEP, job->end);
    size_t next = job->end;
    for (size_t at; (at = cache_saved(e->cache, &job->task.cache.tenant, keys)) > job->reached;) {
        next = at;
        keys.count = at - 1;
    }
    return next;
}

/* The task runs no row until it has been admitted and `report` has seen how far it is. */
static void start(struct idle_job *job)
{
    struct task *t = &job->task;
    t->length = (job->only_loads ? next_to_load(job) : job->end) + 1;
    t->work = (struct work){.is_prompt = true};
    t->cache.lineage = job->origin;
    t->uncacheable = false;
    engine_start(job->work->engine, t);
}

/* Scales the rows of the next pass by the time that the last one took. */
static void time_pass(struct idle_work *w, size_t rows)
{
    const double fitting = (double)rows * PASS_SECONDS / (clock_seconds() - w->step_started);
    if (rows >= w->rows || fitting < (double)rows)
        w->rows = (size_t)fmin(fitting, 2 * (double)rows);
}

static void report(struct task *t)
{
    struct idle_job *job = (struct idle_job *)t;
    struct idle_work *w = job->work;
    const size_t length = t->sequence.length, before = job->reached;
    const bool has_run = t->work.stop_at;
    assert(job == w->first);
    job->reached = job->only_loads ? t->length - 1 : length;
    if (has_run && length > before) {
        w->engine->stats.idle_tokens += length - before;
        time_pass(w, length - before);
    }
    const size_t slack = has_run || job->only_loads ? 0 : MIN_GAIN - 1;
    if (t->work.rc || job->reached + slack >= job->end)
        remove_job(&w->first);
    else if (job->only_loads)
        withdraw(job);
    else
        t->work.stop_at = min_size(job->end, length + max_size(w->rows, MIN_ROWS));
}

bool idle_work_free_memory(struct idle_work *w)
{
    if (!w->engine->wanted || !w->first)
        return false;
    idle_work_drop(w, NULL);
    return true;
}

static bool others_have_work(const struct idle_work *w)
{
    const struct task_list *tasks = w->engine->tasks;
    const bool has_work = w->first->task.state != TASK_IDLE;
    return tasks[TASK_RUNNING].count + tasks[TASK_WAITING].count > has_work;
}

double idle_work_step(struct idle_work *w)
{
    while (w->first && !memory_take_ahead(w->engine, 0))
        remove_job(&w->first);
    if (!w->first)
        return INFINITY;
    if (w->suspended || others_have_work(w)) {
        withdraw(w->first);
        w->quiet_since = 0;
        return INFINITY;
    }
    const double now = w->step_started = clock_seconds();
    if (!w->quiet_since)
        w->quiet_since = now;
    if (now < w->quiet_since + GRACE && !w->first->only_loads)
        return w->quiet_since + GRACE - now;
    if (!w->first->task.enrolled)
        start(w->first);
    return INFINITY;
}
