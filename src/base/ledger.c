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

static void wake_all_but(const struct ledger *l, const struct ledger_account *except)
{
    for (const struct ledger_account *a = l->accounts; a; a = a->next)
        if (a != except)
            wake_account(a);
}

static void record(struct ledger_account *a, uint64_t held, uint64_t spare)
{
    struct ledger *l = a->ledger;
    const bool shrinks = held < a->held;
    assert(spare <= held && a->held <= l->used && a->spare <= l->spare);
    l->used = l->used - a->held + held;
    l->spare = l->spare - a->spare + spare;
    a->held = held;
    a->spare = spare;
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
    assert(!l->accounts && !l->used && !l->spare);
    monitor_destroy(&l->monitor);
}

void ledger_set_limit(struct ledger *l, uint64_t limit)
{
    monitor_enter(&l->monitor);
    const bool changed = limit != l->limit;
    l->limit = limit;
    if (changed)
        wake_all_but(l, NULL);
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
        .spare = l->spare,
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
    record(a, 0, 0);
    monitor_leave(&l->monitor);
    a->ledger = NULL;
}

bool ledger_take(struct ledger_account *a, uint64_t bytes)
{
    monitor_enter(&a->ledger->monitor);
    const bool taken = !bytes || fits(a->ledger, bytes);
    if (taken)
        record(a, a->held + bytes, a->spare);
    monitor_leave(&a->ledger->monitor);
    return taken;
}

void ledger_give(struct ledger_account *a, uint64_t bytes)
{
    monitor_enter(&a->ledger->monitor);
    assert(bytes <= a->held);
    const uint64_t held = a->held - bytes;
    record(a, held, a->spare < held ? a->spare : held);
    monitor_leave(&a->ledger->monitor);
}

void ledger_hold(struct ledger_account *a, uint64_t held, uint64_t spare)
{
    monitor_enter(&a->ledger->monitor);
    record(a, held, spare);
    monitor_leave(&a->ledger->monitor);
}

bool ledger_wait(struct ledger_account *a, uint64_t bytes, uint64_t pinned)
{
    struct ledger *l = a->ledger;
    uint64_t theirs = 0;
    monitor_enter(&l->monitor);
    for (const struct ledger_account *other = l->accounts; other; other = other->next)
        theirs += other != a ? other->pinned : 0;
    const bool deadlocks = bytes && pinned && theirs && theirs + pinned + bytes > l->limit;
    const bool is_news = bytes != a->wanted;
    a->wanted = bytes;
    a->pinned = bytes && !deadlocks ? pinned : 0;
    if (bytes && fits(l, bytes))
        wake_account(a);
    else if (bytes && is_news)
        wake_all_but(l, a);
    monitor_leave(&l->monitor);
    return !deadlocks;
}
