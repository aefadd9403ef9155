/* A request on its way through a route.
 *
 * A route is a chain of steps. Each runs on the event thread or on a worker, and either answers,
 * fails, or names the next step. Between steps a request holds no thread: it may be waiting for
 * memory, for a worker, or to be woken. The context belongs to the thread that runs its step, and
 * to the event thread between steps. */
#ifndef TRIT_SERVER_ROUTE_CONTEXT_H
#define TRIT_SERVER_ROUTE_CONTEXT_H

#include "server/protocols/adapter.h"
#include "server/state.h"

/* Tokenizing takes up to this many bytes for each byte of text. */
enum { TOKENIZING_FACTOR = 36 };

struct route_context;

/* Returns 0, or the error to answer with. */
typedef int route_fn(struct route_context *ctx, struct trit_error *err);

enum step_place {
    ON_EVENT_THREAD,
    ON_WORKER, /* a quick one, or the large one if the step needs much memory */
    ON_FILE_WORKER,
    ON_NETWORK_WORKER,
    ON_WAKE, /* on the event thread, after the channel's next wake */
};

struct route_step {
    route_fn *run;
    enum step_place place;
    uint64_t scratch; /* the memory that it needs beyond what the request keeps */
};

static inline struct route_step step_claiming(enum step_place place, route_fn *run,
                                              uint64_t scratch)
{
    return (struct route_step){run, place, scratch};
}

static inline struct route_step step_on(enum step_place place, route_fn *run)
{
    return step_claiming(place, run, 0);
}

struct route_context {
    struct server *server;
    struct channel *channel;
    struct caller caller;
    const struct adapter *adapter; /* the protocol; NULL for llama-server's own routes */
    json_t *body;                  /* an object, if the route takes one */
    struct model_entry *model;     /* once route_find_model() has found it */
    struct reservation
        reservation; /* of that model, after route_join(); it ends with the request */
    uint64_t kept;   /* the memory that the request holds between steps */

    /* These are the route's own. release() runs on the event thread, however the request ends. */
    void *state;
    void (*release)(struct route_context *ctx);
    /* May be NULL. It runs on the event thread for a wake that comes while a worker has the step.
     */
    void (*on_wake_meanwhile)(struct route_context *ctx);

    /* The answer */
    int status;              /* of a failure, if not the one that its trit_status implies */
    struct failure overflow; /* the figures, with TRIT_E_CONTEXT */
    const char *type;        /* NULL unless `text` is to be sent */
    struct bytes text;
    bool costly; /* the text took long to make, and is sent whether or not the memory holds it */

    /* Only model_steps.c uses these. */
    struct route_step after_model;
    struct store to_open;

    /* Only route_context.c uses these. */
    enum { STEP_READY, STEP_CLAIMING, STEP_WORKING, STEP_SLEEPING } progress;
    struct route_step next;
    struct worker_task task;
    bool awaits_network; /* the task is a network worker's */
    uint64_t peak;
    int rc;
    struct trit_error error;
};

/* Starts a request's chain with `first`. It answers, and frees all, when the chain ends. */
void route_start(struct server *server, struct channel *c, const struct adapter *adapter,
                 route_fn *first);

/* A step ends by returning the result of one of these. */

int route_then(struct route_context *ctx, struct route_step next);
/* Status 200. It takes over `body`, and fails if that is NULL. */
int route_reply(struct route_context *ctx, json_t *body, struct trit_error *err);
/* Status 200, with what the step has written to ctx->text. `type` is a constant. */
int route_reply_text(struct route_context *ctx, const char *type, struct trit_error *err);
/* Fills *err, and returns an error that is answered with `status`. */
int route_fail(struct route_context *ctx, int status, const char *message, struct trit_error *err);

/* Returns the error for a client that has left. */
int route_fail_gone(struct trit_error *err);

/* What the client is told of an error. Our own failures also go to the log. */
struct failure route_failure(const struct route_context *ctx, int rc, const struct trit_error *err);
/* Appends the body for a failure, in the adapter's form; `adapter` may be NULL. */
void failure_write(struct bytes *out, const struct adapter *adapter, const struct failure *failure);

#endif
