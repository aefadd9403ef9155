#include "server/http/claims.h"

#include <assert.h>

#include "server/http/timer.h"

/* Small claims may take this much beyond the limit, out of the margin that the budget leaves. */
enum { SMALL_OVERDRAFT = 8 << 20 };
/* Caches shrink on their engines' threads, and other programs free memory unannounced. */
static const double RETRY_SECONDS = 0.02;

static void record(struct claim *c, uint64_t bytes)
{
    struct claims *all = c->all;
    assert(on_event_thread() && !c->wanted && c->held <= all->held);
    all->held += bytes - c->held;
    if (c->for_good)
        all->held_for_good += bytes - c->held;
    c->held = bytes;
    ledger_hold(&all->account, all->held);
}

static bool fits(const struct claim *c, uint64_t bytes)
{
    uint64_t limit = ledger_totals(c->all->ledger).limit;
    return c->all->held - c->held + bytes <= limit + (bytes <= SMALL_CLAIM ? SMALL_OVERDRAFT : 0);
}

/* Waiting */

static void start_waiting(struct claim *c, uint64_t bytes)
{
    struct claim **link = &c->all->waiting;
    while (*link && (*link)->age < c->age)
        link = &(*link)->next;
    c->next = *link;
    *link = c;
    c->wanted = bytes;
    c->all->held_by_waiting += c->held;
    event_active(c->all->retry, 0, 0);
}

static void stop_waiting(struct claim *c)
{
    struct claim **link = &c->all->waiting;
    while (*link != c)
        link = &(*link)->next;
    *link = c->next;
    c->wanted = 0;
    c->all->held_by_waiting -= c->held;
}

static void answer(struct claim *c, enum claim_answer verdict)
{
    uint64_t bytes = c->wanted;
    stop_waiting(c);
    if (verdict == CLAIM_GRANTED)
        record(c, bytes);
    c->on_answer(c->user, verdict);
}

static struct claim *youngest_holder(const struct claims *all)
{
    struct claim *found = NULL;
    for (struct claim *c = all->waiting->next; c; c = c->next)
        found = c->held ? c : found;
    return found;
}

/* Answers one claim, if any can be answered now. */
static bool answer_one(struct claims *all)
{
    struct claim *first = all->waiting;
    ledger_wait(&all->account, first->wanted - first->held);
    uint64_t capacity = claims_capacity(all);
    for (struct claim *c = first; c; c = c->next) {
        if ((c == first || c->wanted <= SMALL_CLAIM) && fits(c, c->wanted)) {
            answer(c, CLAIM_GRANTED);
            return true;
        }
    }
    bool stuck = all->held == all->held_by_waiting + all->held_for_good &&
                 all->held - first->held + first->wanted > capacity;
    if (stuck)
        answer(youngest_holder(all) ? youngest_holder(all) : first, CLAIM_CROWDED_OUT);
    return stuck;
}

static void on_retry(evutil_socket_t fd, short what, void *claims)
{
    (void)fd, (void)what;
    struct claims *all = claims;
    while (all->waiting && answer_one(all))
        continue;
    if (all->waiting) {
        timer_start(all->retry, RETRY_SECONDS);
    } else {
        ledger_wait(&all->account, 0);
        all->rebalance(all->user);
    }
}

/* One claim */

struct claim claim_new(struct claims *all)
{
    return (struct claim){.all = all, .age = all->n_opened++};
}

void claim_set(struct claim *c, uint64_t bytes)
{
    bool large = bytes > c->held + SMALL_CLAIM || c->held > bytes + SMALL_CLAIM;
    if (c->wanted)
        stop_waiting(c);
    record(c, bytes);
    if (large)
        event_active(c->all->retry, 0, 0);
}

bool claim_try(struct claim *c, uint64_t bytes)
{
    const struct claim *first = c->all->waiting;
    bool has_turn = bytes <= SMALL_CLAIM || !first || c->age < first->age;
    bool granted = bytes <= c->held || (has_turn && fits(c, bytes));
    if (granted)
        claim_set(c, bytes);
    return granted;
}

enum claim_answer claim_ask(struct claim *c, uint64_t bytes,
                            void (*on_answer)(void *user, enum claim_answer answer), void *user)
{
    if (claim_try(c, bytes))
        return CLAIM_GRANTED;
    if (bytes > claims_capacity(c->all))
        return CLAIM_TOO_LARGE;
    c->on_answer = on_answer;
    c->user = user;
    start_waiting(c, bytes);
    return CLAIM_WAITING;
}

/* All of them */

uint64_t claims_capacity(struct claims *all)
{
    return all->rebalance(all->user);
}

int claims_open(struct claims *all, struct event_base *loop, struct trit_error *err)
{
    ledger_open(&all->account, all->ledger, NULL, NULL);
    all->retry = evtimer_new(loop, on_retry, all);
    return all->retry ? 0 : fail_nomem(err);
}

void claims_close(struct claims *all)
{
    assert(!all->held && !all->waiting);
    timer_free(all->retry);
    ledger_close(&all->account);
}
