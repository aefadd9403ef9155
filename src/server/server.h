/* The HTTP server. docs/server.md describes what it answers. One thread makes all of these calls,
 * and is the server's event thread. */
#ifndef TRIT_SERVER_SERVER_H
#define TRIT_SERVER_SERVER_H

#include "hub/store.h"
#include "server/settings.h"

struct server;

/* Takes the port. TRIT_E_ARGUMENT if the settings would leave the server open to strangers. What
 * they point to must outlive it. */
int server_open(struct server **out, const struct server_settings *settings,
                struct trit_error *err);
/* What server_run() refuses before it loads or answers anything; call one or the other. */
int server_check(struct server *s, const struct stored_model *model, struct trit_error *err);
/* Serves until a signal or POST /shutdown, and then until the last reply is out. Meanwhile it loads
 * `model`, if that is not NULL; failing to is an error. The model must outlive the server. */
int server_run(struct server *s, const struct stored_model *model, struct trit_error *err);
/* False if a thread has been left waiting in the log, which takes no more lines. */
bool server_close(struct server *s);

#endif
