/* The server's models.
 *
 * A model is opened, which reads its shape, tokenizer and template, long before it is loaded, which
 * takes the memory for its weights. So a request is checked and tokenized without waiting for its
 * turn, and whoever has the turn may unload any model. */
#ifndef TRIT_SERVER_MODELS_MODELS_H
#define TRIT_SERVER_MODELS_MODELS_H

#include "base/monitor.h"
#include "hub/store.h"
#include "server/settings.h"

/* A session that keeps one conversation's tokens from request to request. A zeroed one is empty. */
struct slot {
    struct trit_session *session;
    int32_t *prompt; /* the last that it was given */
    size_t n_prompt, stable;
    size_t reserved; /* tokens that it has memory for */
    size_t length;   /* tokens that it held when it was last given back */
    double used;     /* a clock reading */
    bool busy;
};

enum residence { MODEL_UNLOADED, MODEL_LOADING, MODEL_LOADED };

struct served {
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

    /* Written under the monitor; from `residence` on, only by whoever has the turn */
    struct served *next;
    size_t users; /* being loaded counts as one */
    enum residence residence;
    double used;
    struct slot *slots;

    /* For whoever has the turn */
    struct trit_model *weights;
    struct token_index *index; /* made when it is first needed */
};

struct models {
    const struct server_settings *settings;
    /* The one that the server was started with; NULL if none. */
    const char *first_id, *first_path;
    struct monitor opening; /* one model is opened at a time */
    struct monitor monitor;
    struct served *open;
};

/* Opening (models.c). Any thread may call these. */

/* The first model, then the library. */
int models_list(const struct models *all, struct store *out, struct trit_error *err);
/* Opens the model of that name. Unless `exact` is set, a name that is NULL or unknown means the
 * model in use. TRIT_E_NOT_FOUND if there is none. */
int models_acquire(struct models *all, const char *name, bool exact, struct served **out,
                   struct trit_error *err);
/* Closes the model if nobody else uses it. NULL is ignored. */
void models_release(struct models *all, struct served *m);

/* Memory (budget.c). The figures are bytes. */

/* What a model takes with no session, and what a slot takes with room for `tokens`. */
uint64_t budget_model(const struct models *all, const struct served *m);
uint64_t budget_slot(const struct served *m, size_t tokens);
/* What all the models and slots take now, and what they may take. */
uint64_t budget_used(struct models *all);
uint64_t budget_total(struct models *all);
/* The most tokens that one slot could hold, were everything else unloaded. */
size_t budget_room(struct models *all, const struct served *m);
/* TRIT_E_NOMEM, with the figures that show why `tokens` do not fit. */
int budget_refuse(struct models *all, const struct served *m, size_t tokens,
                  struct trit_error *err);

/* Hands the system what has been freed and the allocator would keep. */
void budget_return_freed(void);

/* Loading (loading.c) and slots (slots.c). These need the turn. */

/* Does nothing if the model is loaded. Unloads others, least recently used first, to make room. */
int models_load(struct models *all, struct served *m, struct trit_progress progress,
                struct trit_error *err);
void models_unload(struct models *all, struct served *m);
/* Unloads the least recently used model but `keep`, which may be NULL; false if there is none. */
bool models_unload_oldest(struct models *all, const struct served *keep);

/* The slot of a loaded model that best suits the prompt, with memory for it. */
int slot_take(struct models *all, struct served *m, const struct trit_prompt *prompt,
              struct slot **out, struct trit_error *err);
/* Makes room for the slot to hold `tokens`, at the cost of other models and slots if need be. */
int slot_reserve(struct models *all, struct served *m, struct slot *slot, size_t tokens,
                 struct trit_error *err);
void slot_give_back(struct models *all, struct slot *slot);
void slot_empty(struct models *all, struct slot *slot);

#endif
