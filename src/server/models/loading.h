/* Loading and unloading weights, which is slow. A worker does it, outside the models' monitor. */
#ifndef TRIT_SERVER_MODELS_LOADING_H
#define TRIT_SERVER_MODELS_LOADING_H

#include "server/models/models.h"

/* Takes a model from MODEL_LOADING to MODEL_LOADED or, after a failure, to MODEL_UNLOADED. */
int weights_load(struct models *all, struct model_entry *m, struct trit_progress progress,
                 struct trit_error *err);
/* Within the monitor: takes a model that is MODEL_LOADED, and not held, to MODEL_UNLOADING. */
void weights_retire(struct models *all, struct model_entry *m);
/* Takes a model from MODEL_UNLOADING to MODEL_UNLOADED. */
void weights_unload(struct models *all, struct model_entry *m);

/* Within the monitor: the figures of all engines together. */
struct engine_stats weights_stats(const struct models *all);

#endif
