/* What one model takes in one memory: its memory plan, and what the server keeps beside that. */
#ifndef TRIT_SERVER_MODELS_MODEL_COST_H
#define TRIT_SERVER_MODELS_MODEL_COST_H

#include "server/models/model_entry.h"

/* The figures are bytes. */
struct model_cost {
    uint64_t weights, working; /* of the model */
    uint64_t state, kv;        /* of one sequence, with its checkpoints */
};

/* `gpu_is_own` says that the GPU's part is not in the host's memory too. The tower counts if there
 * are `images`. */
struct model_cost model_cost_in(const struct model_entry *m, enum memory_kind memory,
                                bool gpu_is_own, size_t tokens, bool images);

#endif
