#include "engine/admission.h"

#include <assert.h>

#include "base/os/os.h"
#include "engine/memory.h"

enum {
    MIN_SHARE = 16,     /* This many tokens are worth a wait, a checkpoint or a read from disk. */
    MAX_OVERTAKEN = 32, /* After this many times, a task is next whatever its match. */
    SPARSE_GAP = 2048,  /* The checkpoints along a long prompt are at least this far apart. */
    SPARSE_PARTS = 4,
};

/* Matching */

/* Returns how many last tokens must run even if they are cached. A prompt needs none to, since the
 * cache may have its logits, but work ahead has no place for those. */
static size_t must_run(const struct task *t)
{
    return t->cache.is_ahead ? 1 : t->work.is_prompt ? 0 : t->work.n_outputs;
}

static bool may_reuse(const struct task *t)
{
    return t->cacheable && !t->work.fresh;
}

/* A candidacy's version is one ahead of the cache's, so that 0 stands for no match yet. */
static struct cache_match match(struct engine *e, struct task *t)
{
    struct cache_match m = {0};
    if (may_reuse(t)) {
        m = cache_match(e->cache, task_cache_request(t, t->length), must_run(t));
        e->stats.matches++;
    }
    t->candidacy.usable = m.usable;
    t->candidacy.version = cache_version(e->cache) + 1;
    return m;
}

/* Sharing what is being computed */

/* Returns how many tokens the waiting task could take from the running one, or 0 if too few. */
static size_t prefix_to_share(const struct task *waiting, const struct task *running)
{
    if (!may_reuse(waiting) || !running->cacheable || running->uncacheable ||
        !tenant_equal(&waiting->cache.tenant, &running->cache.tenant))
        return 0;
    const struct keys wanted = {waiting->keys, waiting->length - waiting->work.n_outputs};
    const size_t shared = keys_common(wanted, (struct keys){running->keys, running->length});
    return shared >= waiting->candidacy.usable + MIN_SHARE ? shared : 0;
}

/* Each running prompt learns where the nearest waiting task parts from it. */
static void plan_sharing(struct engine *e)
{
    for (struct task *p = e->tasks[TASK_RUNNING].first; p; p = p->next) {
        p->share_at = 0;
        if (task_is_stream(p))
            continue;
        for (const struct task *t = e->tasks[TASK_WAITING].first; t; t = t->next) {
            const size_t shared = prefix_to_share(t, p);
            if (shared > p->sequence.length && (!p->share_at || shared < p->share_at))
                p->share_at = shared;
        }
    }
}

/* Has the running tasks cache what `t` can use, and returns whether it should wait for one. A
 * stream is never waited for, since it is at most one token short. */
static bool must_wait_for_others(struct engine *e, struct task *t)
{
    bool waits = false;
    for (struct task *p = e->tasks[TASK_RUNNING].first; p; p = p->next) {
        const size_t shared = prefix_to_share(t, p);
        if (!shared)
            continue;
        if (p->restore || (p->sequence.length < shared && !task_is_stream(p))) {
            waits = true;
        } else if (p->sequence.length <= shared || !e->model->state_bytes) {
            engine_publish(e, p, NULL);
            match(e, t);
        }
    }
    return waits;
}

/* Choosing */

/* A task that was set aside has waited once already, and goes first. */
static size_t priority(const struct task *t)
{
    const bool resumes = !t->work.is_prompt || t->work.progress.admitted;
    return resumes || t->candidacy.overtaken >= MAX_OVERTAKEN ? SIZE_MAX : t->candidacy.usable;
}

static bool has_free_place(const struct engine *e)
{
    return engine_places_taken(e) < e->parallel;
}

/* A text to embed waits for no place, since the reply that holds one may be waiting for it. */
static struct task *best_candidate(struct engine *e)
{
    const bool has_place = has_free_place(e);
    struct task *best = NULL;
    for (struct task *t = e->tasks[TASK_WAITING].first; t; t = t->next) {
        if (t->candidacy.deferred || (!has_place && !t->work.pooled))
            continue;
        if (t->candidacy.version != cache_version(e->cache) + 1)
            match(e, t);
        if (!best || priority(t) > priority(best) ||
            (priority(t) == priority(best) && t->seniority < best->seniority))
            best = t;
    }
    return best;
}

static struct task *choose(struct engine *e)
{
    struct task *t;
    while ((t = best_candidate(e)) && must_wait_for_others(e, t))
        t->candidacy.deferred = true;
    return t;
}

/* Admitting */

/* Besides its own marks, a prompt gets one where it leaves the cache or its folder, for the next
 * prompt that does, and a few along the way, for an edit in the middle. */
static void plan_checkpoints(struct task *t)
{
    const size_t start = t->sequence.length;
    const size_t common =
        min_size(max_size(t->candidacy.common, t->cache.lineage.branch), t->length - 1);
    const size_t gap = max_size(SPARSE_GAP, task_remaining(t) / SPARSE_PARTS);
    if (common >= start + MIN_SHARE)
        task_add_mark(t, common);
    for (size_t at = start + gap; at + gap <= t->length; at += gap)
        task_add_mark(t, at);
}

/* This is called once the task has all that the cache can give it. */
static void begin_computing(struct engine *e, struct task *t)
{
    struct work_progress *progress = &t->work.progress;
    const size_t length = t->sequence.length;
    if (!progress->admitted) {
        *progress = (struct work_progress){true, length, length, clock_seconds()};
        if (t->work.is_prompt && !t->cache.is_ahead) {
            t->known = t->candidacy.common;
            plan_checkpoints(t);
        }
    }
    progress->length = max_size(progress->length, length);
    engine_note_change(e, t);
    if (!task_remaining(t))
        engine_finish(e, t, 0);
}

/* Makes a task wait again, with its claim to priority, after it was given a sequence for which
 * there is no memory. */
static bool turn_away(struct engine *e, struct task *t)
{
    const struct candidacy candidacy = t->candidacy;
    sequence_free(e->model, &t->sequence);
    engine_release(e, t);
    t->candidacy = candidacy;
    return false;
}

/* Returns false if the task has to wait for memory. */
static bool admit(struct engine *e, struct task *t)
{
    const struct cache_match m = match(e, t);
    const int rc =
        engine_fork(e, t, m.usable ? m.sequence : &(struct sequence){0}, m.usable, &t->work.error);
    if (rc) {
        engine_finish(e, t, rc);
        return true;
    }
    if (!memory_could_admit(e, t))
        return turn_away(e, t);
    const bool complete = m.logits;
    assert(complete == (m.usable == t->length));
    if (complete)
        memcpy(t->work.out, m.logits, e->vocabulary * sizeof *t->work.out);
    t->candidacy.common = m.common;
    if (t->cacheable)
        cache_begin(e->cache, task_cache_request(t, t->length), m.usable);
    if (!complete && !memory_reserve(e, t))
        return t->stalled ? turn_away(e, t) : t->state == TASK_IDLE;

    if (!complete && may_reuse(t))
        t->restore = cache_restore_start(e->cache, task_cache_request(t, t->length), must_run(t),
                                         m.usable + MIN_SHARE, &t->sequence, t->work.out);
    if (!t->restore)
        begin_computing(e, t);
    return true;
}

static bool admit_all(struct engine *e)
{
    bool moved = false;
    for (struct task *t = e->tasks[TASK_WAITING].first; t; t = t->next) {
        t->candidacy.deferred = false;
        if (!t->candidacy.version)
            match(e, t);
    }
    for (struct task *t; (t = choose(e)) && admit(e, t); moved = true)
        for (struct task *p = e->tasks[TASK_WAITING].first; p; p = p->next)
            p->candidacy.overtaken += p->seniority < t->seniority;
    plan_sharing(e);
    return moved;
}

static bool take_restores(struct engine *e)
{
    bool moved = false;
    for (struct task *t = e->tasks[TASK_RUNNING].first, *next; t; t = next) {
        next = t->next;
        if (!t->restore || !cache_restore_is_over(t->restore))
            continue;
        engine_end_restore(e, t);
        begin_computing(e, t);
        e->admission_due = moved = true;
    }
    return moved;
}

static struct admission_view look(struct engine *e)
{
    return (struct admission_view){cache_version(e->cache), memory_room(e), engine_places_taken(e)};
}

static bool is_due(struct engine *e)
{
    const struct admission_view now = look(e), *then = &e->admission_view;
    const bool differs =
        now.version != then->version || now.room != then->room || now.running != then->running;
    return e->admission_due || (differs && has_free_place(e));
}

bool admission_run(struct engine *e)
{
    assert(engine_is_owned(e));
    bool moved = take_restores(e);
    if (!e->tasks[TASK_WAITING].count || !is_due(e))
        return moved;
    moved |= admit_all(e);
    e->admission_due = false;
    e->admission_view = look(e);
    return moved;
}
