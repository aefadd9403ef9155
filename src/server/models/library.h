/* The models that a request may name: those under the root and those in the download cache. A name
 * is only ever compared with this list, and never opened or fetched. */
#ifndef TRIT_SERVER_MODELS_LIBRARY_H
#define TRIT_SERVER_MODELS_LIBRARY_H

#include "hub/store.h"

/* Appends them, each with its path. `root` may be NULL. Free the result with store_free(). */
int library_list(struct store *out, const char *root, struct trit_error *err);
/* Appends one, whose name is `name` without any ".gguf". */
int library_add(struct store *library, const char *name, const char *path, struct trit_error *err);
/* Exactly; failing that, in any letter case and with or without ".gguf". NULL if there is none. */
const struct stored_model *library_find(const struct store *library, const char *name);
/* A path is the same as itself even once its file has been removed. */
bool library_same_file(const char *a, const char *b);

#endif
