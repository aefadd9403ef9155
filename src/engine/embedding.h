/* Embeds lists of tokens. Several are under way at once, so that short ones fill a pass, and none
 * of them reads or enters the cache. */
#ifndef TRIT_ENGINE_EMBEDDING_H
#define TRIT_ENGINE_EMBEDDING_H

#include "text/tokenizer/token_list.h"
#include "trit.h"

/* Gives `out` a vector of unit length for each input, and waits until it has them all. `pooling`
 * is not the default, and each input has from one token to as many as the context holds. */
int engine_embed(struct trit_model *model, const struct token_list *inputs, size_t n_inputs,
                 enum trit_pooling pooling, const struct trit_progress *progress, float *out,
                 struct trit_error *err);

#endif
