#include "unit.h"

#include <sched.h>
#include <stdatomic.h>
#include <time.h>

#include "base/pool.h"

enum { THREADS = 5, ITEMS = 200 };

struct tally {
    int runs[ITEMS];
    atomic_int busy[THREADS];
    atomic_bool shared;
    atomic_size_t done;
};

static void count(void *job, size_t item, size_t thread)
{
    struct tally *t = job;
    if (atomic_fetch_add(&t->busy[thread], 1))
        t->shared = true;
    t->runs[item]++;
    atomic_fetch_sub(&t->busy[thread], 1);
}

static void test_each_item_runs_once(void **state)
{
    (void)state;
    for (size_t threads = 1; threads <= THREADS; threads++) {
        struct pool *pool = NULL;
        assert_int_equal(pool_new(&pool, threads, NULL), 0);
        for (size_t round = 0; round < 2000; round++) {
            struct tally t = {0};
            pool_run(pool, round % ITEMS, count, &t);
            for (size_t i = 0; i < ITEMS; i++)
                assert_int_equal(t.runs[i], i < round % ITEMS);
            assert_false(t.shared);
            if (round % 500 == 0) /* long enough for the workers to fall asleep */
                nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
        }
        pool_free(pool);
    }
}

/* Item 0 waits for all the others, so the job ends only if the rest of its run is taken over. */
static void stall_on_first(void *job, size_t item, size_t thread)
{
    (void)thread;
    struct tally *t = job;
    while (item == 0 && t->done < ITEMS - 1)
        sched_yield();
    t->done++;
}

static void test_a_stalled_thread_holds_only_its_item(void **state)
{
    (void)state;
    struct pool *pool = NULL;
    struct tally t = {0};
    assert_int_equal(pool_new(&pool, 2, NULL), 0);
    pool_run(pool, ITEMS, stall_on_first, &t);
    assert_int_equal(t.done, ITEMS);
    pool_free(pool);
}

static void test_thread_count_is_limited(void **state)
{
    (void)state;
    struct pool *pool = NULL;
    assert_int_equal(pool_new(&pool, POOL_MAX_THREADS + 1, NULL), TRIT_E_ARGUMENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_item_runs_once),
        cmocka_unit_test(test_a_stalled_thread_holds_only_its_item),
        cmocka_unit_test(test_thread_count_is_limited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
