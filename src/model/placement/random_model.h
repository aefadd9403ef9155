/* A checkpoint of any shape whose random weights are made on the spot, for timing a device. */
#ifndef TRIT_MODEL_PLACEMENT_RANDOM_MODEL_H
#define TRIT_MODEL_PLACEMENT_RANDOM_MODEL_H

#include "model/checkpoint.h"

/* A shape is all that a model's speed depends on. With recurrent heads it is a hybrid, in which
 * every fourth layer and the last one attend. */
struct model_shape {
    size_t layers, vocabulary, embd, ff;
    size_t heads, kv_heads, head_dim;
    size_t gdn_key_heads, gdn_value_heads, gdn_dim;
    size_t rotation;      /* This is the block, or 0. */
    enum packing packing; /* This is a plain one (format/codec.h) or PTQ1_0. */
};

struct model_shape model_shape_of(const struct checkpoint *c);
/* Returns the number of weights in an average layer. */
double model_shape_layer_weights(const struct model_shape *shape);

/* Only random_model_close may close the checkpoint. Its matrices share their bytes, so it takes as
 * much memory as the largest of them. Those that are loaded from it share nothing. */
int random_model_open(struct checkpoint **out, const struct model_shape *shape,
                      struct trit_error *err);
void random_model_close(struct checkpoint *c);

#endif
