#include "unit.h"

#include "base/ledger.h"

struct books {
    struct ledger ledger;
    struct ledger_account a, b;
    size_t a_wakes, b_wakes;
};

static void count(void *user)
{
    ++*(size_t *)user;
}

static void open_books(struct books *k)
{
    *k = (struct books){0};
    ledger_init(&k->ledger, 100);
    ledger_open(&k->a, &k->ledger, count, &k->a_wakes);
    ledger_open(&k->b, &k->ledger, count, &k->b_wakes);
}

static void close_books(struct books *k)
{
    ledger_close(&k->a);
    ledger_close(&k->b);
    assert_int_equal(ledger_totals(&k->ledger).used, 0);
    ledger_destroy(&k->ledger);
}

static void a_refusal_takes_nothing(void **state)
{
    (void)state;
    struct books k;
    open_books(&k);
    assert_true(ledger_take(&k.a, 60));
    assert_false(ledger_take(&k.b, 41));
    assert_false(ledger_take(&k.b, UINT64_MAX));
    assert_true(ledger_take(&k.b, 40));
    ledger_set_limit(&k.ledger, 70);
    assert_int_equal(ledger_totals(&k.ledger).shortfall, 30);
    assert_false(ledger_take(&k.a, 1));
    close_books(&k);
}

static void a_waiter_is_woken_when_its_bytes_come_back(void **state)
{
    (void)state;
    struct books k;
    open_books(&k);
    ledger_hold(&k.a, 90, 50);
    assert_true(ledger_wait(&k.b, 30, 0));
    assert_int_equal(k.a_wakes, 1); /* Its cache is asked to shrink. */
    assert_int_equal(ledger_totals(&k.ledger).shortfall, 20);
    assert_int_equal(ledger_totals(&k.ledger).spare, 50);
    ledger_give(&k.a, 19);
    assert_int_equal(k.b_wakes, 0);
    ledger_give(&k.a, 1);
    assert_int_equal(k.b_wakes, 1);
    assert_true(ledger_wait(&k.b, 0, 0));
    ledger_give(&k.a, 10);
    assert_int_equal(k.b_wakes, 1);
    assert_true(ledger_wait(&k.b, 40, 0)); /* They came back before it asked. */
    assert_int_equal(k.b_wakes, 2);
    close_books(&k);
}

static void the_second_of_two_that_wait_for_each_other_is_told(void **state)
{
    (void)state;
    struct books k;
    open_books(&k);
    assert_true(ledger_take(&k.a, 50) && ledger_take(&k.b, 50));
    assert_true(ledger_wait(&k.a, 10, 50));
    assert_false(ledger_wait(&k.b, 10, 50));
    assert_true(ledger_wait(&k.a, 10, 50));
    close_books(&k);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_refusal_takes_nothing),
        cmocka_unit_test(a_waiter_is_woken_when_its_bytes_come_back),
        cmocka_unit_test(the_second_of_two_that_wait_for_each_other_is_told),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
