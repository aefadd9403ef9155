/* The steps by which a route finds its model and waits to hold it. */
#ifndef TRIT_SERVER_MODEL_STEPS_H
#define TRIT_SERVER_MODEL_STEPS_H

#include "server/route_context.h"

/* A step on a worker ends with this. It sets ctx->model as models_find() does, to the model that
 * the body or the query names, and goes on with `next`. */
int route_find_model(struct route_context *ctx, bool exact, struct route_step next,
                     struct trit_error *err);

/* These run on the event thread. */

/* Makes ctx->reservation ask for ctx->model. The channel is woken when its state changes. */
void route_join(struct route_context *ctx, size_t tokens);
/* A step ends with this. It joins, waits until the model is held, and goes on with `next`. */
int route_reserve(struct route_context *ctx, struct route_step next, struct trit_error *err);

#endif
