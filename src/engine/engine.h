/* What the program needs from the engine beyond the public header. */
#ifndef TRIT_ENGINE_ENGINE_H
#define TRIT_ENGINE_ENGINE_H

#include "compute/profile.h"
#include "model/model.h"
#include "text/tokenizer.h"
#include "trit.h"

int engine_read_tokenizer(struct tokenizer **out, const struct checkpoint *checkpoint,
                          struct trit_error *err);

const struct checkpoint *engine_checkpoint(const struct trit_model *model);
const struct tokenizer *engine_tokenizer(const struct trit_model *model);
struct model *engine_weights(const struct trit_model *model);
struct trit_model *session_model(const struct trit_session *session);

/* Adds the time of each later operation to *profile, until called with NULL. */
void engine_profile(struct trit_model *model, struct profile *profile);

/* Whether the session can be wound back to exactly the prompt's opening. If it can, another session
 * of the same model may give up what it holds for a copy of that. */
bool session_has_opening(const struct trit_session *s, const struct trit_prompt *prompt);
int session_copy_opening(struct trit_session *to, const struct trit_session *from,
                         const struct trit_prompt *prompt, struct trit_error *err);

/* For timing at depth: makes the session `count` tokens long, with noise in its cache. */
int session_fill(struct trit_session *session, size_t count, struct trit_error *err);

#endif
