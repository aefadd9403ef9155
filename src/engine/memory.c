#include "engine/memory.h"

#include <assert.h>
#include <inttypes.h>

uint64_t memory_room(struct engine *e)
{
    return ledger_totals(&e->ledger).limit;
}

static bool is_over_limit(struct engine *e)
{
    engine_account(e);
    return e->held > memory_room(e);
}

static bool shrink_cache(struct engine *e)
{
    const bool shrunk = cache_shrink(e->cache);
    engine_account(e);
    return shrunk;
}

void memory_yield(struct engine *e)
{
    while (is_over_limit(e) && shrink_cache(e))
        continue;
}

/* While the ledger is over its limit even 0 bytes are refused, so that the caller makes room. */
static bool take(struct engine *e, uint64_t bytes)
{
    if (is_over_limit(e))
        return false;
    const bool taken = ledger_take(&e->account, bytes);
    e->held += taken ? bytes : 0;
    return taken;
}

bool memory_take_spare(struct engine *e, uint64_t bytes)
{
    const struct page_pool *pool = &e->model->pool;
    while (bytes && !take(e, bytes))
        if (pool->bytes - pool->cached + bytes > memory_room(e) || !shrink_cache(e))
            return false;
    return true;
}

bool memory_take_ahead(struct engine *e, uint64_t bytes)
{
    while (!take(e, bytes))
        if (!cache_shrink_spare(e->cache))
            return false;
    return true;
}

static uint64_t cost_of(const struct engine *e, const struct task *t)
{
    return sequence_reserve_cost(e->model, &t->sequence, task_remaining(t));
}

/* Each of the others is allowed a page to grow by, or the newcomer would soon be out again. */
bool memory_could_admit(struct engine *e, const struct task *t)
{
    uint64_t others = 0;
    for (const struct task *p = e->tasks[TASK_RUNNING].first; p; p = p->next)
        if (p != t)
            others += sequence_share(&p->sequence) + page_share(p->log) + e->model->page_bytes;
    return !others || others + sequence_share(&t->sequence) + cost_of(e, t) <= memory_room(e);
}

/* Making room */

static void set_aside(struct engine *e, struct task *t)
{
    engine_release(e, t);
    e->stats.set_aside++;
}

/* Returns the task that has been idle longest, or else the youngest, which may be `t`. It is NULL
 * if no other task holds memory. */
static struct task *choose_victim(struct engine *e, struct task *t)
{
    for (struct task *p = e->tasks[TASK_IDLE].first; p; p = p->next)
        if (p->resident)
            return p;
    struct task *youngest = t;
    for (struct task *p = e->tasks[TASK_RUNNING].first; p; p = p->next)
        if (p->seniority > youngest->seniority)
            youngest = p;
    return e->tasks[TASK_RUNNING].count > 1 ? youngest : NULL;
}

/* Drops what a task holds only to be faster, and returns whether there was any. */
static bool shed_extras(struct model *m, struct task *t)
{
    const uint64_t before = m->pool.bytes;
    page_drop(&m->pool, &t->log);
    table_trim(&m->pool, &t->sequence.kv, 0, t->length);
    sequence_draft_restart(m, &t->sequence, t->sequence.length);
    return m->pool.bytes < before;
}

static uint64_t bytes_alone(const struct engine *e, const struct task *t)
{
    return memory_plan_sequence(&e->model->plan, t->length);
}

/* Returns the most that the engine can ever be given. */
static uint64_t ceiling(struct engine *e)
{
    const uint64_t limit = memory_room(e), promised = e->promised;
    return promised > limit ? promised : limit;
}

static bool fail_work(struct engine *e, struct task *t, int rc)
{
    table_trim(&e->model->pool, &t->sequence.kv, 0, t->sequence.length);
    engine_finish(e, t, rc);
    return false;
}

static bool refuse(struct engine *e, struct task *t)
{
    t->work.over_limit = true;
    return fail_work(
        e, t,
        fail(&t->work.error, TRIT_E_NOMEM,
             "out of memory: %zu tokens need %" PRIu64 " KiB of cache, and %" PRIu64
             " are allowed; shorten the prompt, or quantise the cache with -ctk and -ctv",
             t->length, bytes_alone(e, t) >> 10, ceiling(e) >> 10));
}

static bool stall(struct engine *e, struct task *t)
{
    const uint64_t cost = cost_of(e, t);
    t->stalled = true;
    e->wanted = cost > e->wanted ? cost : e->wanted ? e->wanted : 1;
    return false;
}

/* Work ahead displaces no task, and never waits for memory. */
static bool reserve_ahead(struct engine *e, struct task *t)
{
    const int rc = memory_take_ahead(e, cost_of(e, t))
                       ? sequence_reserve(e->model, &t->sequence, task_remaining(t), &t->work.error)
                       : fail_nomem(&t->work.error);
    engine_account(e);
    return !rc || fail_work(e, t, rc);
}

/* The cost is asked anew each time, as a page that the cache lets go need no longer be copied. A
 * GPU may run out well within the limit, and then there is nothing to wait for. */
bool memory_reserve(struct engine *e, struct task *t)
{
    assert(t->state == TASK_RUNNING && !t->restore);
    if (t->cache.is_ahead)
        return reserve_ahead(e, t);
    if (bytes_alone(e, t) > ceiling(e))
        return refuse(e, t);
    for (;;) {
        const bool taken = take(e, cost_of(e, t));
        const int rc =
            taken ? sequence_reserve(e->model, &t->sequence, task_remaining(t), &t->work.error) : 0;
        engine_account(e);
        if (taken && !rc)
            return true;
        if (shrink_cache(e))
            continue;
        struct task *victim = choose_victim(e, t);
        if (victim)
            set_aside(e, victim);
        if (victim == t)
            return false;
        if (victim || shed_extras(e->model, t))
            continue;
        if (taken)
            return fail_work(e, t, rc);
        const bool can_fit = bytes_alone(e, t) + cache_stats(e->cache).host_bytes <= ceiling(e);
        return can_fit ? stall(e, t) : refuse(e, t);
    }
}

/* Returns the oldest task that is younger than `after` and lacks pages, or with `all`, any such. */
static struct task *next_in_need(struct engine *e, uint64_t after, bool all)
{
    struct task *oldest = NULL;
    for (struct task *t = e->tasks[TASK_RUNNING].first; t; t = t->next)
        if (t->seniority > after && (!oldest || t->seniority < oldest->seniority) &&
            task_is_ready(t) && (all || cost_of(e, t)))
            oldest = t;
    return oldest;
}

bool memory_reserve_all(struct engine *e)
{
    const size_t running = e->tasks[TASK_RUNNING].count;
    const bool over_limit = is_over_limit(e);
    for (struct task *t = e->tasks[TASK_RUNNING].first; t; t = t->next)
        t->stalled = false;
    for (struct task *t = NULL; (t = next_in_need(e, t ? t->seniority : 0, over_limit));)
        memory_reserve(e, t);
    return e->tasks[TASK_RUNNING].count < running;
}

void memory_wait(struct engine *e)
{
    engine_account(e);
    ledger_wait(&e->account, e->wanted);
}
