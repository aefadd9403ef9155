#include "server/http/claims.h"

#include <assert.h>

#include "server/http/timer.h"

/* Small claims may take this much beyond the limit, out of the margin that the budget leaves. */
enum { SMALL_OVERDRAFT = 8 << 20 };
enum { PARTS_FOR_GROWING = 4 };
/* Caches shrink on their engines' threads, and other programs free memory unannounced. */
static const double RETRY_SECONDS = 0.02;

static uint64_t growing_bytes(const struct claim *c)
{
    return c->held > SMALL_CLAIM && !c->settled && !c->for_good ? c->held : 0;
}

static void record(struct claim *c, uint64_t bytes)
{
    struct claims *all = c->all;
    assert(on_event_thread() && !c->wanted && c->held <= all->held);
    all->held += bytes - c->held;
    if (c->for_good)
        all->held_for_good += bytes - c->held;
    all->held_growing -= growing_bytes(c);
    c->held = bytes;
    all->held_growing += growing_bytes(c);
    ledger_hold(&all->account, all->held);
}

static bool fits(const struct claim *c, uint64_t bytes)
{
    uint64_t limit = ledger_totals(c->all->ledger).limit;
    return c->all->held - c->held + bytes <= limit + (bytes <= SMALL_CLAIM ? SMALL_OVERDRAFT : 0);
}

static bool has_turn(const struct claim *c, uint64_t bytes)
{
    const struct claims *all = c->all;
    if (bytes <= SMALL_CLAIM)
        return true;
    if (all->waiting && all->waiting->age < c->age)
        return false;
    uint64_t others = all->held_growing - growing_bytes(c), others_waiting = 0;
    for (const struct claim *other = all->waiting; other; other = other->next)
        others_waiting += other == c ? 0 : growing_bytes(other);
    return others + bytes <= all->capacity / PARTS_FOR_GROWING || others == others_waiting;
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
        if (has_turn(c, c->wanted) && fits(c, c->wanted)) {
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
        claims_capacity(all);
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

void claim_settle(struct claim *c)
{
    c->all->held_growing -= growing_bytes(c);
    c->settled = true;
}

void claim_unsettle(struct claim *c)
{
    claim_settle(c);
    c->settled = false;
    c->all->held_growing += growing_bytes(c);
}

bool claim_try(struct claim *c, uint64_t bytes)
{
    bool granted = bytes <= c->held || (has_turn(c, bytes) && fits(c, bytes));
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
    all->capacity = all->rebalance(all->user);
    return all->capacity;
}

int claims_open(struct claims *all, struct event_base *loop, struct trit_error *err)
{
    ledger_open(&all->account, all->ledger, NULL, NULL);
    all->retry = evtimer_new(loop, on_retry, all);
    return all->retry ? 0 : fail_nomem(err);
}

void claims_close(struct claims *all)
{
    assert(!all->held && !all->held_growing && !all->waiting);
    timer_free(all->retry);
    ledger_close(&all->account);
}
