/* Predicting from the times of layers how long each device would take, and picking one. */
#ifndef TRIT_MODEL_PLACEMENT_RANKING_H
#define TRIT_MODEL_PLACEMENT_RANKING_H

#include "model/placement/timing.h"

struct candidate {
    const struct device *device;
    size_t layers; /* So many would fit on it. */
    struct layer_times times;
    struct trit_error fault; /* If it has a status, the rest is unknown. */
};

/* Returns the candidate that would be first through a prompt of 512 tokens and a reply of 128, or
 * NULL for the CPU, which is left only for a gain of a tenth. `cpu` is NULL if the CPU could not be
 * timed. The reasons are appended to `why`, for the user. */
const struct candidate *rank_candidates(const struct candidate *candidates, size_t count,
                                        const struct layer_times *cpu,
                                        const struct model_shape *shape, struct bytes *why);

/* Tells whether it is a card that holds every layer and is three times as fast as the CPU. */
bool is_clear_winner(const struct candidate *c, const struct layer_times *cpu,
                     const struct model_shape *shape);

#endif
