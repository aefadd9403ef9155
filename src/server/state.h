/* All that a running server holds, and which thread owns what. */
#ifndef TRIT_SERVER_STATE_H
#define TRIT_SERVER_STATE_H

#include "server/guard.h"
#include "server/http/transport.h"
#include "server/log_queue.h"
#include "server/models/preload.h"
#include "server/protocols/exchange.h"

enum worker_kind {
    WORKERS_QUICK,   /* parse and prepare requests */
    WORKERS_LARGE,   /* the same, one at a time, for those that take much memory and time */
    WORKERS_FILES,   /* opens models and evicts prompts, one at a time */
    WORKERS_NETWORK, /* wait for peers and image links */
    WORKER_KINDS,
};

/* These count all replies since the server started. */
struct totals {
    struct reply_tally tally; /* prompt_tokens counts only those that were computed */
    size_t replies, hang_ups, set_aside;
};

struct server {
    /* These never change. */
    struct server_settings settings; /* its log goes through the queue */
    struct guard guard;

    /* Any thread may use these. */
    struct log_queue *log;
    struct models models;
    struct item_store *items;

    /* These belong to the event thread. */
    struct event_base *loop;
    struct transport *transport;
    struct claims claims;
    struct claim items_claim; /* for what `items` holds */
    struct reservations reservations;
    struct preload preload;
    struct workers *workers[WORKER_KINDS];
    struct worker_task
        trim; /* gives freed memory back to the system; its user is NULL while it is idle */
    struct totals totals;
    struct trit_error load_error; /* of the first model */
};

#endif
