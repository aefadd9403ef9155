/* A list of the models that a request may name. A name is only ever compared with this list, and
 * never opened or fetched. Free the list with store_free(). */
#ifndef TRIT_SERVER_MODELS_MODEL_LIST_H
#define TRIT_SERVER_MODELS_MODEL_LIST_H

#include "hub/store.h"

/* A copy without any ".gguf", which is what a model goes by. NULL if memory ran out. */
char *model_name_of(const char *name);
/* Adds the model's name, path, adapter and layers. */
int model_list_add(struct store *list, const struct stored_model *model, struct trit_error *err);
int model_list_add_root(struct store *list, const char *root, struct trit_error *err);
int model_list_add_downloads(struct store *list, struct trit_error *err);
/* Finds the exact name or, failing that, one in any letter case and with or without ".gguf". NULL
 * if there is none. */
const struct stored_model *model_list_find(const struct store *list, const char *name);
/* Tells whether `model` is the one at `path` with these layers. A path is the same as itself even
 * once its file has been removed. */
bool model_is_same(const struct stored_model *model, const char *path,
                   const struct ollama_layers *layers);

#endif
