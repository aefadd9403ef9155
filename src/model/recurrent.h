/* A Gated DeltaNet layer, and the log from which its tentative rows are run again. */
#ifndef TRIT_MODEL_RECURRENT_H
#define TRIT_MODEL_RECURRENT_H

#include "model/model.h"

/* A log holds, for each recurrent layer, the three inputs that change its state. */
static inline size_t recurrent_log_floats(const struct activations *a)
{
    return MAX_TENTATIVE * (a->qkv.stride + a->alpha.stride + a->beta.stride);
}

/* x += delta_net(norm(x)). `index` counts among the stage's recurrent layers. */
void recurrent_mix(const struct model *m, size_t stage, const struct weight *w, size_t index,
                   const struct batch *batch);

#endif
