/* The server's routes, and the ways in which they answer. */
#ifndef TRIT_SERVER_ROUTES_H
#define TRIT_SERVER_ROUTES_H

#include "server/state.h"

/* A request on its way through a route. */
struct route_context {
    struct server *server;
    struct channel *channel;
    const struct adapter *adapter; /* the protocol; NULL for llama-server's own routes */
    json_t *body;                  /* an object, if the route takes one */
    int status;                    /* of a failure, if not the one that its trit_status implies */
    struct failure overflow;       /* the figures, with TRIT_E_CONTEXT */
};

/* Either answers and returns 0, or returns the error to answer with. */
typedef int route_fn(struct route_context *v, struct trit_error *err);

/* routes.c */

void routes_dispatch(void *server, struct channel *c);

/* visit.c */

/* Status 200. Takes over `body`, and fails if it is NULL. */
int route_reply(struct route_context *v, json_t *body, struct trit_error *err);
struct failure route_failure(const struct route_context *v, int rc, const struct trit_error *err);
/* Answers with the error, in the form of the visit's protocol. */
void route_refuse(const struct route_context *v, int rc, const struct trit_error *err);
/* Fills *err, and returns an error that is answered with `status`. */
int route_fail(struct route_context *v, int status, const char *message, struct trit_error *err);
/* Large bodies are tokenized one at a time, for that can take thirty times their size. */
void route_begin_tokenizing(struct route_context *v);
void route_end_tokenizing(struct route_context *v);
/* Acquires the model that the body or the query names, as models_acquire() does. */
int route_acquire_model(struct route_context *v, bool exact, struct model_entry **out,
                        struct trit_error *err);

/* route_generate.c */
route_fn route_generate, route_count, route_apply_template, route_control, route_evict;
/* route_tokens.c */
route_fn route_tokenize, route_detokenize;
/* route_models.c */
route_fn route_models, route_model, route_load, route_unload, route_props, route_server_info;
/* route_status.c */
route_fn route_root, route_health, route_slots, route_shutdown;
/* route_metrics.c */
route_fn route_metrics;

#endif
