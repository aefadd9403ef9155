/* Finding a named model on this machine, whichever program downloaded it. */
#ifndef TRIT_HUB_FIND_H
#define TRIT_HUB_FIND_H

#include "hub/hub.h"
#include "hub/name.h"
#include "hub/store.h"

/* Adds the model to `out`, which is empty, or gives TRIT_E_NOT_FOUND. It looks in the hub's cache,
 * then in LM Studio's folder, then in Ollama's store. `options` is NULL for a caller that will not
 * download, and `err` is not NULL. */
int find_by_name(struct store *out, const struct model_name *name,
                 const struct hub_options *options, struct trit_error *err);
/* Does the same for a text that is neither the catalog's name nor a repository's: Ollama's, or the
 * last part of any. TRIT_E_ARGUMENT if several models have it. */
int find_by_other_name(struct store *out, const char *text, struct trit_error *err);

#endif
