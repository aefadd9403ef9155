/* One of the server's models.
 *
 * A model is opened, which reads its shape, tokenizer and template, long before it is loaded, which
 * takes the memory for its weights. So a request is checked and tokenized at once, and only then
 * waits for the weights. */
#ifndef TRIT_SERVER_MODELS_MODEL_ENTRY_H
#define TRIT_SERVER_MODELS_MODEL_ENTRY_H

#include "chat/job.h"
#include "engine/engine.h"
#include "hub/modelfile.h"
#include "hub/sidecars.h"
#include "hub/store.h"
#include "model/memory_plan.h"
#include "server/settings.h"

enum residence { MODEL_UNLOADED, MODEL_LOADING, MODEL_LOADED, MODEL_UNLOADING };

/* What the reservations that hold a model ask of the memory. */
struct demand {
    size_t count;
    size_t longest;                 /* the tokens of the longest sequence */
    uint64_t running[MEMORY_KINDS]; /* the bytes of those that can run at once */
    bool images;
};

struct model_entry {
    /* These do not change while the model is open. */
    char *id, *path;
    struct trit_lora adapter; /* An Ollama model may bring one. The entry owns its path. */
    struct ollama_layers layers;
    struct modelfile modelfile;
    const struct catalog_model *catalog; /* may be NULL */
    struct checkpoint *checkpoint;
    struct tokenizer *tokenizer;
    struct chat *template;         /* NULL if there is none to use */
    struct trit_error no_template; /* why there is none */
    enum call_format call_format;
    struct sampling sampling; /* the file's settings over the built-in ones */
    struct sidecars sidecars;
    struct trit_error no_vision; /* why it takes no images; the status is 0 if it does */
    struct image_limits image_limits;
    struct trit_model_options options; /* what the engine is opened with */
    struct device_choice choice;       /* where it is loaded, and budgeted */
    uint64_t tower_working;            /* the activations of the largest image */

    /* The models' monitor guards these. */
    struct memory_plan plan; /* as it was last loaded; before that, as it is expected to be */
    struct model_entry *next;
    size_t users; /* being in memory counts as one */
    enum residence residence;
    struct demand demand;
    bool has_tower; /* it has been shown an image since it was loaded */
    bool closing;   /* it is to be unloaded, and no reservation may take hold */
    bool stale;     /* no new request gets it, and it goes once it is idle */
    double used;    /* a clock reading */

    /* A reservation that holds the model may use this. Others need the monitor and MODEL_LOADED. */
    struct trit_model *weights;
};

/* Reads the model's files. The sidecars that the operator named belong to the `first` model. */
int model_entry_open(struct model_entry **out, const struct server_settings *settings,
                     const struct stored_model *listed, bool first, struct trit_error *err);
void model_entry_free(struct model_entry *m);
/* Whether its weights have been written to since it was opened, so that it can serve no more. */
bool model_entry_is_stale(const struct model_entry *m);
/* What a chat job needs to know of it. The result points into the entry. */
struct chat_model model_entry_chat(const struct model_entry *m, size_t context);

#endif
