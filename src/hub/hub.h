/* From a MODEL argument to a path that trit_model_open() takes.
 *
 *   a .gguf file or a folder   taken as it is; what exists on disk wins over a name
 *   NAME[:PACKING]             a model of the catalog, pinned by its SHA-256
 *   OWNER/NAME[:PACKING]       a Hugging Face repository; a file's name may stand for PACKING
 *   anything else              Ollama's name for a model, or the last part of a download's name
 *
 * What LM Studio or Ollama has downloaded is used where it lies, and never written to.
 * Downloads go to the cache that Hugging Face's own tools use. A model that is there needs no
 * network, and a model that cannot be had is an error: no other is ever put in its place. */
#ifndef TRIT_HUB_HUB_H
#define TRIT_HUB_HUB_H

#include "base/error.h"
#include "hub/catalog.h"
#include "hub/ollama_layers.h"

struct hub_model {
    char *path;                        /* for the caller to free */
    const struct catalog_model *entry; /* NULL if the catalog does not know the model */
    char *adapter; /* Only a caller that takes an adapter may get one, and frees its path. */
    struct ollama_layers layers; /* A caller that generates text gives these to modelfile_read(). */
};

struct hub_options {
    /* Bytes of the whole model, of which a resumed download starts with some. Not called for a
     * cached model. Also called about once a second while nothing moves, so that a wait can be
     * cancelled; `total` is 0 until the size is known. */
    struct trit_progress progress;
    /* One line on why nothing moves: a retry, or another process at work on the same file. Gets
     * progress.user; may be NULL. */
    void (*notice)(void *user, const char *line);
    /* One of Ollama's models may include a LoRA adapter. It is refused unless this is set. */
    bool takes_adapter;
};

/* Downloads what is missing. `options` may be NULL. After a cancellation or a lost connection,
 * the next call goes on from the bytes that arrived. */
int hub_resolve(struct hub_model *out, const char *model, const struct hub_options *options,
                struct trit_error *err);

/* The same without the network: TRIT_E_NOT_FOUND unless all of the model is on this machine. */
int hub_find(struct hub_model *out, const char *model, struct trit_error *err);

/* Tells, without looking for the model elsewhere, whether hub_resolve() might give an adapter. */
bool hub_may_have_adapter(const char *model);

#endif
