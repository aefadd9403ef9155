#include "server/http/claims.h"

#include <assert.h>

#include "server/http/timer.h"

/* Small claims may take this much beyond the limit, out of the margin that the budget leaves. */
enum { SMALL_OVERDRAFT = 8 << 20 };
enum { PARTS_FOR_GROWING = 4, PARTS_FOR_OVERTAKING = 8, PARTS_FOR_ONE_OVERTAKER = 32 };
/* Caches shrink on their engines' threads, and other programs free memory unannounced. */
static const double RETRY_SECONDS = 0.02;

/* Counting */

static uint64_t growing_bytes(const struct claim *c)
{
    return c->held > SMALL_CLAIM && !c->settled && !c->for_good && !c->overtook ? c->held : 0;
}

/* A claim is taken out of the sums while it changes. */
static void subtract(const struct claim *c)
{
    struct claims *all = c->all;
    assert(on_event_thread() && c->held <= all->held);
    all->held -= c->held;
    all->held_for_good -= c->for_good ? c->held : 0;
    all->held_overtaking -= c->overtook ? c->held : 0;
    all->held_growing -= growing_bytes(c);
}

static void add(const struct claim *c)
{
    struct claims *all = c->all;
    all->held += c->held;
    all->held_for_good += c->for_good ? c->held : 0;
    all->held_overtaking += c->overtook ? c->held : 0;
    all->held_growing += growing_bytes(c);
}

static void record(struct claim *c, uint64_t bytes, bool overtook)
{
    assert(!c->wanted);
    subtract(c);
    c->held = bytes;
    c->overtook = overtook;
    add(c);
    ledger_hold(&c->all->account, c->all->held);
}

static void set_settled(struct claim *c, bool settled)
{
    subtract(c);
    c->settled = settled;
    add(c);
}

/* Deciding */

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

static bool may_overtake(const struct claim *c, uint64_t bytes)
{
    const struct claims *all = c->all;
    uint64_t together = all->held_overtaking - (c->overtook ? c->held : 0) + bytes;
    uint64_t first = all->waiting && all->waiting != c ? all->waiting->wanted : 0;
    return bytes <= all->capacity / PARTS_FOR_ONE_OVERTAKER &&
           together <= all->capacity / PARTS_FOR_OVERTAKING && together + first <= all->capacity;
}

static bool may_have(const struct claim *c, uint64_t bytes)
{
    return (has_turn(c, bytes) || may_overtake(c, bytes)) && fits(c, bytes);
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
    while (*link && *link != c)
        link = &(*link)->next;
    assert(*link);
    *link = c->next;
    c->wanted = 0;
    c->all->held_by_waiting -= c->held;
}

static void grant(struct claim *c, uint64_t bytes)
{
    bool overtook = !has_turn(c, bytes);
    if (c->wanted)
        stop_waiting(c);
    record(c, bytes, overtook);
}

/* It gives the oldest if no other holds anything. */
static struct claim *youngest_holder(const struct claims *all)
{
    struct claim *found = all->waiting;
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
        if (may_have(c, c->wanted)) {
            grant(c, c->wanted);
            c->on_answer(c->user, CLAIM_GRANTED);
            return true;
        }
    }
    bool stuck = all->held == all->held_by_waiting + all->held_for_good &&
                 all->held - first->held + first->wanted > capacity;
    if (!stuck)
        return false;
    struct claim *refused = youngest_holder(all);
    stop_waiting(refused);
    refused->on_answer(refused->user, CLAIM_CROWDED_OUT);
    return true;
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
    record(c, bytes, c->overtook);
    if (large)
        event_active(c->all->retry, 0, 0);
}

void claim_settle(struct claim *c)
{
    set_settled(c, true);
}

void claim_unsettle(struct claim *c)
{
    set_settled(c, false);
}

bool claim_try(struct claim *c, uint64_t bytes)
{
    if (bytes <= c->held) {
        claim_set(c, bytes);
        return true;
    }
    if (!may_have(c, bytes))
        return false;
    if (bytes > c->held + SMALL_CLAIM)
        event_active(c->all->retry, 0, 0);
    grant(c, bytes);
    return true;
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
    assert(!all->held && !all->held_growing && !all->held_overtaking && !all->waiting);
    timer_free(all->retry);
    ledger_close(&all->account);
}
