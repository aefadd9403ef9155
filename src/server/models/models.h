/* The server's models, and the requests that use them.
 *
 * A model is opened, which reads its shape, tokenizer and template, long before it is loaded, which
 * takes the memory for its weights. So a request is checked and tokenized at once, and only then
 * takes a ticket and waits to hold the weights. Any number of tickets may hold a model, whose
 * engine decides which of them compute; a model that is held is never unloaded. */
#ifndef TRIT_SERVER_MODELS_MODELS_H
#define TRIT_SERVER_MODELS_MODELS_H

#include <stdatomic.h>

#include "base/os/os.h"
#include "engine/engine.h"
#include "hub/sidecars.h"
#include "hub/store.h"
#include "image/image.h"
#include "server/settings.h"

enum residence { MODEL_UNLOADED, MODEL_LOADING, MODEL_LOADED, MODEL_UNLOADING };

struct model_entry {
    /* Constant while the model is open */
    char *id, *path;
    const struct catalog_model *entry; /* may be NULL */
    struct checkpoint *checkpoint;
    struct tokenizer *tokenizer;
    struct chat *chat;         /* NULL if there is no template to use... */
    struct trit_error no_chat; /* ...for this reason */
    enum call_format call_format;
    struct sampling sampling; /* the file's settings over the built-in ones */
    size_t context;
    struct sidecars sidecars;
    struct trit_error no_vision; /* why it takes no images; the status is 0 if it does */
    struct image_limits image_limits;
    uint64_t tower_bytes, drafter_bytes;
    struct footprint gpu; /* zeros if the server has no GPU */

    atomic_bool on_gpu; /* where it was last loaded; before that, where it is expected to be */

    /* Under the models' monitor */
    struct model_entry *next;
    size_t users;   /* being loaded counts as one */
    size_t closing; /* how many wait to unload it, while no ticket may take hold */
    enum residence residence;
    bool has_tower; /* it has been shown an image since it was loaded */
    double used;    /* a clock reading */

    /* For a ticket that holds the model, or under the monitor while it is MODEL_LOADED */
    struct trit_model *weights;
};

/* A request's claim on a model. Set the first four; the rest starts zeroed. */
struct ticket {
    struct model_entry *model;
    const char *id; /* of the reply; NULL if the model is only to be loaded */
    size_t prompt_tokens;
    bool has_images;

    /* Under the monitor */
    struct ticket *next;
    size_t reserved; /* tokens that it is sure of the memory for */
    bool holding;

    /* Any thread's */
    atomic_bool admitted, end_thinking;
    atomic_size_t cached_tokens, output_tokens;
};

struct models {
    const struct server_settings *settings;
    /* The one that the server was started with; NULL if none. */
    const char *first_id, *first_path;
    struct monitor opening; /* one model is opened at a time */

    struct monitor monitor; /* guards the rest */
    struct model_entry *open;
    struct ticket *tickets;            /* in order of arrival */
    const struct model_entry *starved; /* its replies wait for other models to go; may be NULL */
    size_t n_starved;
    struct engine_stats retired; /* the counters of the engines that are gone */
    struct gpu_memory gpu;       /* before any model was loaded */
    bool surveyed;
    uint64_t host_bytes; /* that the system leaves us... */
    double host_expires; /* ...until this clock reading */
};

/* Opening (models.c) */

/* The first model, then the library. */
int models_list(const struct models *all, struct store *out, struct trit_error *err);
/* Opens the model of that name. Unless `exact` is set, a name that is NULL or unknown means the
 * model in use. TRIT_E_NOT_FOUND if there is none. */
int models_acquire(struct models *all, const char *name, bool exact, struct model_entry **out,
                   struct trit_error *err);
/* Closes the model if nobody else uses it. NULL is ignored. */
void models_release(struct models *all, struct model_entry *m);
/* What the engine is opened with. */
struct trit_model_options model_entry_options(const struct models *all,
                                              const struct model_entry *m);

/* Tickets (tickets.c). `presence` cancels a wait or a load. */

/* False if the reply would have to wait, and too many do. */
bool ticket_join(struct models *all, struct ticket *t);
/* Waits until the model is loaded and has memory for the prompt, at the cost of other models. */
int ticket_hold(struct models *all, struct ticket *t, struct trit_progress presence,
                struct trit_error *err);
/* Then makes room for the reply to grow to `tokens` in all; false if there is none. */
bool ticket_grow(struct models *all, struct ticket *t, size_t tokens,
                 struct trit_progress presence);
/* Once its sessions are freed. */
void ticket_leave(struct models *all, struct ticket *t);
/* False if no reply under way has this id. */
bool tickets_end_thinking(struct models *all, const char *id);

/* Loads the model, if need be, and lets go of it. */
int models_load(struct models *all, struct model_entry *m, struct trit_progress presence,
                struct trit_error *err);
/* Waits for the replies that hold the model, while no others start. */
int models_unload(struct models *all, struct model_entry *m, struct trit_progress presence,
                  struct trit_error *err);
/* Once there are no tickets. */
void models_unload_all(struct models *all);

/* Weights (loading.c). These are called within the monitor, and leave it while they work. */

/* For a model that is MODEL_UNLOADED. */
int weights_load(struct models *all, struct model_entry *m, struct trit_progress progress,
                 struct trit_error *err);
/* For one that is MODEL_LOADED and not held. It is closed if nobody else uses it. */
void weights_unload(struct models *all, struct model_entry *m);

/* Of all engines together. This one stays within the monitor. */
struct engine_stats weights_stats(const struct models *all);

/* Memory (budget.c). The figures are bytes. */

/* Works out whether a model that is being opened will go to the GPU. Outside the monitor. */
void budget_place(struct models *all, struct model_entry *m);
/* What a model takes with no request, with or without its tower, and what one sequence takes. */
uint64_t budget_model(const struct models *all, const struct model_entry *m, bool images);
uint64_t budget_sequence(const struct models *all, const struct model_entry *m, size_t tokens);
/* The most tokens that one request could hold, were everything else unloaded. */
size_t budget_room(struct models *all, const struct model_entry *m, bool images);

struct budget {
    uint64_t total; /* that the server may use */
    uint64_t fixed; /* weights and working space */
    uint64_t held;  /* by the engines, for sequences and caches */
    uint64_t least; /* that those need, if each runs one request at a time */
    uint64_t most;  /* and if none is set aside */
};

/* These three are called within the monitor. The first gives the GPU's figures if that is what
 * limits a model in memory, and else the host's. */
struct budget budget_now(struct models *all);
/* Whether host and GPU would hold what the requests need at least, if `joining` held its model. */
bool budget_fits(struct models *all, const struct ticket *joining);
/* Whether they hold all requests at once. */
bool budget_is_ample(struct models *all);
/* Within the monitor: tells each engine how much of the memory is its own. */
void budget_share(struct models *all);
/* TRIT_E_NOMEM, with the figures that show why `tokens` do not fit. Outside the monitor. */
int budget_refuse(struct models *all, const struct model_entry *m, size_t tokens, bool images,
                  struct trit_error *err);

#endif
