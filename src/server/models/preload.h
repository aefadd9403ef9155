/* Loading a model that no request has asked for: the first one, and one whose GPU was lost. The
 * server is not healthy until that is done. Everything here belongs to the event thread. */
#ifndef TRIT_SERVER_MODELS_PRELOAD_H
#define TRIT_SERVER_MODELS_PRELOAD_H

#include "server/models/reservations.h"

/* Set the first three; the rest starts zeroed. */
struct preload {
    struct reservations *reservations;
    /* Gets the outcome of the first model's load: NULL, or why it failed. */
    void (*on_first)(void *user, const struct model_entry *m, const struct trit_error *error);
    void *user;

    struct event *wake;
    struct model_entry *model; /* NULL while there is nothing to load */
    struct reservation reservation;
    bool recovering, stopped;
};

int preload_open(struct preload *p, struct event_base *loop, struct trit_error *err);
/* Gives up what it is loading, and loads nothing more. */
void preload_stop(struct preload *p);
void preload_close(struct preload *p);

/* Takes over the caller's use of the model. */
void preload_first(struct preload *p, struct model_entry *m);
/* For reservations.on_device_lost. It tries until the model is loaded again. */
void preload_lost(void *preload, struct model_entry *m);
/* NULL if the server can serve. */
const char *preload_why_unhealthy(const struct preload *p);

#endif
