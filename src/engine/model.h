/* What the files behind the public calls need of an open model. */
#ifndef TRIT_ENGINE_MODEL_H
#define TRIT_ENGINE_MODEL_H

#include "engine/loop.h"

struct loop *engine_loop(struct trit_model *model);

/* Gives the model's token index, which the first call builds. */
int engine_token_index(struct trit_model *model, const struct token_index **out,
                       struct trit_error *err);

/* Fails unless `count` tokens can follow `held` others. With `tokens` NULL only the room is
 * checked. */
int engine_check_tokens(const struct trit_model *model, size_t held, const int32_t *tokens,
                        size_t count, struct trit_error *err);
/* Does the same for a whole prompt, with its images. */
int engine_check_prompt(const struct trit_model *model, const struct trit_prompt *prompt,
                        struct trit_error *err);

#endif
