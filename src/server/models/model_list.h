/* A list of the models that a request may name. A name is only ever compared with this list, and
 * never opened or fetched. Free the list with store_free(). */
#ifndef TRIT_SERVER_MODELS_MODEL_LIST_H
#define TRIT_SERVER_MODELS_MODEL_LIST_H

#include "hub/store.h"

/* A copy without any ".gguf", which is what a model goes by. NULL if memory ran out. */
char *model_name_of(const char *name);
int model_list_add(struct store *list, const char *name, const char *path, struct trit_error *err);
int model_list_add_root(struct store *list, const char *root, struct trit_error *err);
int model_list_add_downloads(struct store *list, struct trit_error *err);
/* Finds the exact name or, failing that, one in any letter case and with or without ".gguf". NULL
 * if there is none. */
const struct stored_model *model_list_find(const struct store *list, const char *name);
/* A path is the same as itself even once its file has been removed. */
bool model_same_file(const char *a, const char *b);

#endif
