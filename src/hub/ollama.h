/* Ollama's store, which trit only reads:
 *
 *   manifests/HOST/NAMESPACE/MODEL/TAG   JSON that lists a model's layers by their digests
 *   blobs/sha256-HEX                     a layer, such as the GGUF file of the weights
 *
 * It is in OLLAMA_MODELS, or else in the user's home or the Linux service's. */
#ifndef TRIT_HUB_OLLAMA_H
#define TRIT_HUB_OLLAMA_H

#include "hub/cache.h"
#include "hub/store.h"

#define OLLAMA "Ollama"

/* Appends each model under Ollama's own name for it. What cannot be read is left out. */
int ollama_list(struct store *out, struct trit_error *err);
/* Finds a published file by its digest, whatever Ollama calls it. */
bool ollama_find_published(struct path *out, const struct catalog_file *file);
/* Finds the tower of the blob at `model_path`. TRIT_E_NOT_FOUND unless the manifests that list
 * those weights agree on one. */
int ollama_find_tower(struct path *out, const char *model_path, struct trit_error *err);

#endif
