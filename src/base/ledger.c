#include "base/ledger.h"

#include <assert.h>

/* The static functions are called inside the monitor. */

static bool fits(const struct ledger *l, uint64_t bytes)
{
    return l->used <= l->limit && bytes <= l->limit - l->used;
}

static void wake_account(const struct ledger_account *a)
{
    if (a->wake)
        a->wake(a->user);
}

static void record(struct ledger_account *a, uint64_t held)
{
    struct ledger *l = a->ledger;
    const bool shrinks = held < a->held;
    assert(a->held <= l->used);
    l->used = l->used - a->held + held;
    a->held = held;
    for (const struct ledger_account *each = l->accounts; shrinks && each; each = each->next)
        if (each->wanted && fits(l, each->wanted))
            wake_account(each);
}

void ledger_init(struct ledger *l, uint64_t limit)
{
    *l = (struct ledger){.monitor = MONITOR_INIT, .limit = limit};
}

void ledger_destroy(struct ledger *l)
{
    assert(!l->accounts && !l->used);
    monitor_destroy(&l->monitor);
}

void ledger_set_limit(struct ledger *l, uint64_t limit)
{
    monitor_enter(&l->monitor);
    const bool changed = limit != l->limit;
    l->limit = limit;
    for (const struct ledger_account *a = l->accounts; changed && a; a = a->next)
        wake_account(a);
    monitor_leave(&l->monitor);
}

struct ledger_totals ledger_totals(struct ledger *l)
{
    uint64_t wanted = 0;
    monitor_enter(&l->monitor);
    for (const struct ledger_account *a = l->accounts; a; a = a->next)
        wanted = a->wanted > wanted ? a->wanted : wanted;
    const struct ledger_totals totals = {
        .limit = l->limit,
        .used = l->used,
        .shortfall = fits(l, wanted) ? 0 : l->used + wanted - l->limit,
    };
    monitor_leave(&l->monitor);
    return totals;
}

void ledger_open(struct ledger_account *a, struct ledger *l, void (*wake)(void *user), void *user)
{
    monitor_enter(&l->monitor);
    *a = (struct ledger_account){.ledger = l, .wake = wake, .user = user, .next = l->accounts};
    l->accounts = a;
    monitor_leave(&l->monitor);
}

void ledger_close(struct ledger_account *a)
{
    struct ledger *l = a->ledger;
    if (!l)
        return;
    monitor_enter(&l->monitor);
    struct ledger_account **link = &l->accounts;
    while (*link != a)
        link = &(*link)->next;
    *link = a->next;
    record(a, 0);
    monitor_leave(&l->monitor);
    a->ledger = NULL;
}

bool ledger_take(struct ledger_account *a, uint64_t bytes)
{
    monitor_enter(&a->ledger->monitor);
    const bool taken = !bytes || fits(a->ledger, bytes);
    if (taken)
        record(a, a->held + bytes);
    monitor_leave(&a->ledger->monitor);
    return taken;
}

void ledger_hold(struct ledger_account *a, uint64_t held)
{
    monitor_enter(&a->ledger->monitor);
    record(a, held);
    monitor_leave(&a->ledger->monitor);
}

void ledger_wait(struct ledger_account *a, uint64_t bytes)
{
    monitor_enter(&a->ledger->monitor);
    a->wanted = bytes;
    if (bytes && fits(a->ledger, bytes))
        wake_account(a);
    monitor_leave(&a->ledger->monitor);
}
