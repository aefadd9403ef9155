/* The server's side of the chat page. */
#ifndef TRIT_SERVER_PAGE_PAGE_H
#define TRIT_SERVER_PAGE_PAGE_H

#include "server/route_context.h"

/* Each of these starts on the event thread. */

/* page.c */

route_fn route_front;  /* the page for a browser, and route_root() for a program */
route_fn route_asset;  /* the page's other files */
route_fn route_config; /* whether the caller's key will do and, if so, the peers' names */

/* resume.c. A request with ?resume=ID is recorded, and goes on for a while if its client leaves. */

/* Whether an earlier request had this id. The answer is then route_resume()'s, so a client that
 * does not know if its request arrived can send it again. */
bool resume_is_repeat(const struct route_context *ctx);
/* Starts the recording of a request that is no repeat, if it asks for one. */
int resume_record(struct route_context *ctx, struct trit_error *err);
route_fn route_resume, route_resume_stop;

/* route_peers.c. They pass a request on to the server that ?peer=NAME names. */

route_fn route_peer_models, route_peer_chat;

#endif
