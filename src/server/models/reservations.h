/* Which requests hold which model, and which model makes way.
 *
 * Any number of reservations may hold a model, whose engine decides which of them compute. A model
 * that is held is never unloaded. A reservation whose model is at hand takes hold at once; the
 * others are served in order of arrival, and one model at a time is loaded or unloaded for them.
 *
 * Everything here belongs to the event thread, and nothing here waits. */
#ifndef TRIT_SERVER_MODELS_RESERVATIONS_H
#define TRIT_SERVER_MODELS_RESERVATIONS_H

#include <stdatomic.h>

#include "server/http/workers.h"
#include "server/models/models.h"

enum reservation_state {
    RESERVATION_WAITING,
    RESERVATION_GRANTED, /* it holds the model or, if it asked for that, the model is unloaded */
    /* It holds the model, but the memory cannot hold its reply beside the others. The owner frees
     * its request in the engine, and calls reservation_yield(). */
    RESERVATION_RECALLED,
    RESERVATION_FAILED,
};

/* What /slots and the control route know of a reply. The reply keeps it current. */
struct reply_status {
    const char *id;
    size_t caller;
    size_t prompt_tokens, cached_tokens, output_tokens;
    bool admitted;
    bool end_thinking; /* the caller has asked for that */
};

/* Set the first six, as far as they apply; the rest starts zeroed. The owner keeps the model open.
 */
struct reservation {
    struct model_entry *model;
    struct reply_status *reply; /* NULL if the model is wanted for something else */
    bool has_images;
    bool unload; /* it asks for the model to be unloaded, and holds nothing */
    /* Called when `state` has changed. It must not call back into this file. */
    void (*wake)(void *user);
    void *user;

    enum reservation_state state;
    struct trit_error error; /* of RESERVATION_FAILED */
    size_t tokens;           /* that it has the memory for */
    struct reservation *next;
};

/* Set the first three; the rest starts zeroed. */
struct reservations {
    struct models *models;
    /* Called when a model starts to be unloaded because its device was lost. It is called within
     * the models' monitor, and must not call back into this file. */
    void (*on_device_lost)(void *user, struct model_entry *m);
    void *user;

    struct reservation *first; /* in order of arrival */
    struct workers *loader;
    struct worker_task task;
    struct model_entry *moving; /* being loaded or unloaded by the task; NULL if none is */
    bool loading;
    atomic_bool load_wanted;
    struct trit_error load_error;
};

int reservations_open(struct reservations *all, struct event_base *loop, struct trit_error *err);
/* Unloads every model. No reservation may be left. */
void reservations_close(struct reservations *all);

/* False if a reply to this model would have to wait, and --max-queue others do. */
bool reservations_have_room(const struct reservations *all, const struct model_entry *m);
/* Asks for the model, with the memory for `tokens`. */
void reservation_join(struct reservations *all, struct reservation *r, size_t tokens);
/* Says that the reply has grown to `tokens`. Others make way, or this one is recalled. */
void reservation_grow(struct reservations *all, struct reservation *r, size_t tokens);
/* Lets go of the model and waits for it again, without losing its place. */
void reservation_yield(struct reservations *all, struct reservation *r);
/* The owner frees its request in the engine first. A reservation that has not joined is ignored. */
void reservation_leave(struct reservations *all, struct reservation *r);

#endif
