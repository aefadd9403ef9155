/* A drafter may propose only the commoner tokens, which makes its head smaller. */
#ifndef TRIT_MODEL_DRAFT_REDUCED_VOCABULARY_H
#define TRIT_MODEL_DRAFT_REDUCED_VOCABULARY_H

#include "format/tensor.h"

/* Reads the tensor d2t, which has the target's token for each row of that head. *out gets
 * d2t->width distinct tokens, and the caller frees it. */
int reduced_vocabulary_read(int32_t **out, const struct tensor *d2t, size_t vocabulary,
                            struct trit_error *err);

#endif
