/* The memory that clients make the server hold: bodies, the work on them, and unsent replies.
 *
 * Each request has a claim in one ledger, and enlarges it before it takes more. A claim that does
 * not fit waits, and holds no thread. The oldest request is served first.
 *
 * Requests that may still ask for more must not leave one another too little. So together they hold
 * at most a quarter of the memory, and beyond that only the oldest grows. If even that one cannot,
 * the youngest is refused, so they never wait for one another for ever.
 *
 * A queue of large requests can last long, so a claim of at most a thirty-second of the memory may
 * overtake it. Such claims together hold at most an eighth, and nothing that the oldest needs.
 *
 * Everything here belongs to the event thread. */
#ifndef TRIT_SERVER_HTTP_CLAIMS_H
#define TRIT_SERVER_HTTP_CLAIMS_H

#include "base/ledger.h"
#include "server/http/event_loop.h"

/* Claims up to this size do not wait behind larger ones, so large requests hold up no small one. */
enum { SMALL_CLAIM = 128 << 10 };

/* Set the first three; the rest starts zeroed. */
struct claims {
    struct ledger *ledger;
    /* Sets the ledger's limit, after asking caches to make room for its shortfall. Returns the most
     * that the limit could be, were no reply running. */
    uint64_t (*rebalance)(void *user);
    void *user;

    struct ledger_account account;
    struct event *retry;
    struct claim *waiting; /* the oldest first */
    uint64_t held, held_by_waiting, n_opened;
    uint64_t held_growing;    /* by large claims that may ask for more */
    uint64_t held_overtaking; /* by claims that have gone before their turn */
    uint64_t capacity;        /* as rebalance() last gave it */
    uint64_t held_for_good;   /* by claims that do not end of themselves */
};

enum claim_answer {
    CLAIM_GRANTED,
    CLAIM_WAITING,
    CLAIM_CROWDED_OUT, /* it may fit later */
    CLAIM_TOO_LARGE,   /* it can never fit */
};

struct claim {
    struct claims *all;
    uint64_t age, held, wanted;
    bool for_good, settled, overtook;
    void (*on_answer)(void *user, enum claim_answer answer);
    void *user;
    struct claim *next;
};

int claims_open(struct claims *all, struct event_base *loop, struct trit_error *err);
void claims_close(struct claims *all);
/* The most that one claim could hold. */
uint64_t claims_capacity(struct claims *all);

/* An empty claim, younger than all others. */
struct claim claim_new(struct claims *all);
/* Asks to hold `bytes` in all. After CLAIM_WAITING, on_answer gets one of the other answers. */
enum claim_answer claim_ask(struct claim *c, uint64_t bytes,
                            void (*on_answer)(void *user, enum claim_answer answer), void *user);
/* The same without waiting; false if the claim is unchanged. */
bool claim_try(struct claim *c, uint64_t bytes);
/* Says that the claim may last a while as it is, so that others do not wait for their turn
 * behind it. */
void claim_settle(struct claim *c);
/* Says that it may soon ask for much more again. */
void claim_unsettle(struct claim *c);
/* Ends any wait, and records what the request holds in fact, whether or not that fits. A claim of
 * 0 bytes may be moved or forgotten. */
void claim_set(struct claim *c, uint64_t bytes);

#endif
