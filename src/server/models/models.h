/* The models that the server has open, and the way from a name to one. Any thread may call these,
 * but only workers those that read files. */
#ifndef TRIT_SERVER_MODELS_MODELS_H
#define TRIT_SERVER_MODELS_MODELS_H

#include "hub/store.h"
#include "server/models/budget.h"

struct models {
    const struct server_settings *settings;
    const struct stored_model *first; /* The server was started with it. It may be NULL. */

    struct monitor monitor; /* guards the rest, and is held only for moments */
    struct model_entry *open;
    struct budget budget;
    struct engine_stats retired; /* the counters of the engines that are gone */
};

void models_init(struct models *all, const struct server_settings *settings);
/* Every model must have been released. */
void models_destroy(struct models *all);

/* The models that are served, with the first model first. It reads folders. */
int models_list(const struct models *all, struct store *out, struct trit_error *err);
/* Finds the model that `name` means, and reads folders if it is not open. Then either *out is that
 * model, to be released, or `to_open` gains the one model that models_open() must be given.
 *
 * Unless `exact` is set, no name means the model in use, and so does any name on a server of one
 * model. TRIT_E_NOT_FOUND lists the names. */
int models_find(struct models *all, const char *name, bool exact, struct model_entry **out,
                struct store *to_open, struct trit_error *err);
/* Reads the model's files, unless it is open by now. One thread at a time may call it. */
int models_open(struct models *all, const struct stored_model *listed, struct model_entry **out,
                struct trit_error *err);
/* Closes the model if nobody else uses it. NULL is ignored. */
void models_release(struct models *all, struct model_entry *m);

/* The context that requests get now. Without -c it follows the memory, so that clients are told
 * the truth. */
size_t models_context(struct models *all, const struct model_entry *m);
/* These are those of budget.h, for callers outside the monitor. */
uint64_t models_sequence(struct models *all, const struct model_entry *m, size_t tokens);
size_t models_room(struct models *all, const struct model_entry *m, bool images);
int models_refuse(struct models *all, const struct model_entry *m, size_t tokens, bool images,
                  struct trit_error *err);

#endif
