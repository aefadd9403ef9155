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
    ledger_hold(&k.a, 90);
    ledger_wait(&k.b, 30);
    assert_int_equal(ledger_totals(&k.ledger).shortfall, 20);
    ledger_hold(&k.a, 71);
    assert_int_equal(k.b_wakes, 0);
    ledger_hold(&k.a, 70);
    assert_int_equal(k.b_wakes, 1);
    ledger_wait(&k.b, 0);
    ledger_hold(&k.a, 60);
    assert_int_equal(k.b_wakes, 1);
    ledger_wait(&k.b, 40); /* They came back before it asked. */
    assert_int_equal(k.b_wakes, 2);
    assert_int_equal(k.a_wakes, 0);
    ledger_set_limit(&k.ledger, 200);
    assert_int_equal(k.a_wakes, 1);
    close_books(&k);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_refusal_takes_nothing),
        cmocka_unit_test(a_waiter_is_woken_when_its_bytes_come_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
