/* DRY ("don't repeat yourself") penalises a token that would extend a repeat of earlier tokens, the
 * more so the longer the repeat is. struct sampling gives the formula. */
#ifndef TRIT_ENGINE_SAMPLE_DRY_H
#define TRIT_ENGINE_SAMPLE_DRY_H

#include "engine/sample/sampler.h"

struct dry;

bool dry_is_on(const struct sampling *settings);
size_t dry_bytes(const struct sampling *settings, size_t vocabulary, size_t context);
/* Returns NULL if memory ran out. The arguments are as for sampler_new. */
struct dry *dry_new(const struct sampling *settings, const struct tokenizer *tokenizer,
                    size_t vocabulary, size_t context);
void dry_free(struct dry *d);

void dry_accept(struct dry *d, int32_t token);
/* Lists what to add to the next token's logit, with no token twice, and returns the list's length.
 * The list is valid until the next call. */
size_t dry_penalties(struct dry *d, const struct logit_bias **out);

#endif
