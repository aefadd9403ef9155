#include "base/pool.h"

#include <math.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

#include "base/memory.h"
#include "base/os/os.h"

enum { LINE = 64, SPINS = 256 };

/* How long a thread stays awake with nothing to do. A worker outlasts the sampling between two
 * tokens. The caller gives up sooner: if it waits this long, a worker has lost its core, and
 * sleeping offers it this one. */
static const double WORKER_PATIENCE = 500e-6, CALLER_PATIENCE = 200e-6;

/* A counter that threads can wait on. */
struct signal {
    alignas(LINE) atomic_size_t value;
    atomic_size_t sleepers;
    struct monitor monitor;
};

struct worker {
    alignas(LINE) _Atomic uint64_t run; /* The unclaimed items are kept as end << 32 | next. */
    struct pool *pool;
    struct thread thread;
};

struct pool {
    struct signal started, finished; /* The first counts jobs, and the second items. */
    pool_fn *fn;                     /* Only a thread that holds an item reads it. */
    void *job;
    size_t issued; /* All jobs so far had this many items. */
    size_t threads, spawned;
    atomic_bool closing;
    struct worker workers[]; /* The first is the caller. */
};

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static void signal_add(struct signal *s, size_t amount)
{
    atomic_fetch_add(&s->value, amount);
    if (atomic_load(&s->sleepers)) {
        monitor_enter(&s->monitor);
        monitor_notify(&s->monitor);
        monitor_leave(&s->monitor);
    }
}

/* Spins, then yields, then sleeps, until the value reaches `target`. */
static void signal_wait(struct signal *s, size_t target, double patience)
{
    for (double deadline = 0;; thread_yield()) {
        for (int i = 0; i < SPINS; i++, relax())
            if (atomic_load_explicit(&s->value, memory_order_acquire) >= target)
                return;
        if (deadline == 0)
            deadline = clock_seconds() + patience;
        else if (clock_seconds() > deadline)
            break;
    }
    monitor_enter(&s->monitor);
    atomic_fetch_add(&s->sleepers, 1);
    while (atomic_load(&s->value) < target)
        monitor_wait(&s->monitor, INFINITY);
    atomic_fetch_sub(&s->sleepers, 1);
    monitor_leave(&s->monitor);
}

static bool claim(struct worker *from, bool own, size_t *item)
{
    uint64_t run = atomic_load_explicit(&from->run, memory_order_relaxed);
    while ((uint32_t)run < run >> 32) {
        *item = own ? (uint32_t)run : (run >> 32) - 1;
        if (atomic_compare_exchange_weak(&from->run, &run, own ? run + 1 : run - (1ULL << 32)))
            return true;
    }
    return false;
}

static void work(struct pool *pool, size_t self)
{
    size_t done = 0, item;
    for (size_t i = 0; i < pool->threads; i++)
        for (; claim(&pool->workers[(self + i) % pool->threads], i == 0, &item); done++)
            pool->fn(pool->job, item, self);
    if (done)
        signal_add(&pool->finished, done);
}

static void *worker_main(void *arg)
{
    struct worker *self = arg;
    struct pool *pool = self->pool;
    for (;;) {
        size_t seen = atomic_load(&pool->started.value);
        if (atomic_load(&pool->closing))
            return NULL;
        work(pool, (size_t)(self - pool->workers));
        signal_wait(&pool->started, seen + 1, WORKER_PATIENCE);
    }
}

int pool_new(struct pool **out, size_t threads, struct trit_error *err)
{
    if (threads < 1 || threads > POOL_MAX_THREADS)
        return fail(err, TRIT_E_ARGUMENT, "threads: %zu is not between 1 and %d", threads,
                    POOL_MAX_THREADS);
    struct pool *pool = block_alloc(sizeof *pool + threads * sizeof *pool->workers);
    if (!pool)
        return fail_nomem(err);
    pool->threads = threads;
    pool->started.monitor = MONITOR_INIT;
    pool->finished.monitor = MONITOR_INIT;

    int failure = 0;
    while (!failure && pool->spawned + 1 < threads) {
        struct worker *w = &pool->workers[pool->spawned + 1];
        w->pool = pool;
        failure = thread_start(&w->thread, worker_main, w);
        pool->spawned += !failure;
    }
    if (failure) {
        pool_free(pool);
        return fail(err, TRIT_E_NOMEM, "cannot start %zu threads: %s", threads, strerror(failure));
    }
    *out = pool;
    return 0;
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    atomic_store(&pool->closing, true);
    signal_add(&pool->started, 1);
    for (size_t i = 1; i <= pool->spawned; i++)
        thread_join(pool->workers[i].thread);
    monitor_destroy(&pool->started.monitor);
    monitor_destroy(&pool->finished.monitor);
    block_free(pool);
}

size_t pool_size(const struct pool *pool)
{
    return pool ? pool->threads : 1;
}

void pool_run(struct pool *pool, size_t count, pool_fn *fn, void *job)
{
    if (count == 1 || pool_size(pool) == 1) {
        for (size_t item = 0; item < count; item++)
            fn(job, item, 0);
        return;
    }
    pool->fn = fn;
    pool->job = job;
    pool->issued += count;
    for (size_t i = 0; i < pool->threads; i++) {
        uint64_t next = count * i / pool->threads, end = count * (i + 1) / pool->threads;
        atomic_store_explicit(&pool->workers[i].run, end << 32 | next, memory_order_release);
    }
    signal_add(&pool->started, 1);
    work(pool, 0);
    signal_wait(&pool->finished, pool->issued, CALLER_PATIENCE);
}
