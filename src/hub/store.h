/* The downloaded models as a whole: listing them, finding one in the list, and removing them. */
#ifndef TRIT_HUB_STORE_H
#define TRIT_HUB_STORE_H

#include "hub/ollama_layers.h"

struct stored_model {
    char *name; /* a MODEL argument that means it */
    char *path; /* NULL until all of it is here */
    uint64_t size, arrived;
    const char *keeper; /* This program's folder holds it. NULL stands for the hub's cache. */
    /* The rest is for Ollama's models. */
    char *adapter;     /* This is the path of a LoRA adapter that belongs to it, or NULL. */
    const char *fault; /* This says why it has no path, or is NULL. */
    struct ollama_layers layers;
    bool has_template; /* Ollama has a template of its own for it, in Go's language. */
};

/* Starts zeroed. */
struct store {
    struct stored_model *models;
    size_t count;
};

/* Catalog models first, then every other GGUF model and checkpoint of the hub's cache, then LM
 * Studio's and Ollama's. */
int store_list(struct store *out, struct trit_error *err);
/* The same for vision towers and drafters. */
int store_list_sidecars(struct store *out, struct trit_error *err);
/* Appends a copy of the model. */
int store_add(struct store *store, const struct stored_model *model, struct trit_error *err);
void store_free(struct store *store);

/* Finds a model by its name, in any letter case, or else the only one that has that name with some
 * tag, or as the last part of its own. TRIT_E_ARGUMENT if there are several. */
int store_find(const struct stored_model **out, const struct store *store, const char *name,
               struct trit_error *err);

/* Removes the files that `model` means, partial ones too, and each blob that no snapshot uses any
 * more. Never takes `model` for a path, and refuses another program's model. */
int store_remove(const char *model, uint64_t *freed, struct trit_error *err);

#endif
