/* Which path leads where, and what is checked on the way. */
#ifndef TRIT_SERVER_ROUTES_H
#define TRIT_SERVER_ROUTES_H

#include "server/state.h"

/* How large each route's body may be, and how its protocol words a refusal. */
struct admission routes_admission(struct server *server);
/* For transport_options.on_request. */
void routes_dispatch(void *server, struct channel *c);

#endif
