/* A ledger counts the bytes of one device's memory against a limit.
 *
 * Whoever holds memory has an account. Taking never blocks: a taker that is refused says what it
 * waits for, goes on with other work, and is woken when it should try again. Any thread may call
 * any function.
 *
 * Invariant: `used` is the sum of the accounts' `held`. Only ledger_hold and ledger_set_limit can
 * put it above the limit. */
#ifndef TRIT_BASE_LEDGER_H
#define TRIT_BASE_LEDGER_H

#include "base/common.h"
#include "base/os/os.h"

struct ledger_totals {
    uint64_t limit, used;
    uint64_t shortfall; /* This much must come back before the largest wait can be served. */
};

/* The fields of both structs are private to ledger.c. */
struct ledger {
    struct monitor monitor;
    uint64_t limit, used;
    struct ledger_account *accounts;
};

struct ledger_account {
    struct ledger *ledger;
    void (*wake)(void *user);
    void *user;
    uint64_t held, wanted;
    struct ledger_account *next;
};

void ledger_init(struct ledger *l, uint64_t limit);
/* Every account must have been closed. */
void ledger_destroy(struct ledger *l);
void ledger_set_limit(struct ledger *l, uint64_t limit);
struct ledger_totals ledger_totals(struct ledger *l);

/* `wake` may be NULL. It is called when the bytes that the account waits for are free, and when the
 * limit changes. It runs on any thread, with the ledger locked: it must be quick and must not call
 * the ledger, and no lock that it takes may be held around a call of the ledger. */
void ledger_open(struct ledger_account *a, struct ledger *l, void (*wake)(void *user), void *user);
/* Gives back all that the account holds. `wake` is not called after this returns. A zeroed or
 * closed account is ignored. */
void ledger_close(struct ledger_account *a);

/* Takes the bytes if they fit, and otherwise changes nothing and returns false. */
bool ledger_take(struct ledger_account *a, uint64_t bytes);
/* Records what the account holds in fact, whether or not it fits. This is how bytes come back. */
void ledger_hold(struct ledger_account *a, uint64_t held);
/* Asks to be woken once `bytes` can be taken, which may be at once. The wait lasts until the next
 * ledger_wait; one for 0 bytes ends it. */
void ledger_wait(struct ledger_account *a, uint64_t bytes);

#endif
