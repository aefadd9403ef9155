/* Writing packings: the reverse of codec.h. */
#ifndef TRIT_FORMAT_ENCODE_H
#define TRIT_FORMAT_ENCODE_H

#include "format/packing.h"

/* Whether encode_values() can make this packing from another. */
bool encode_supports(enum packing to);

/* From a plain packing (codec.h) or Q5_0. `count` is in values, and is whole blocks of both sides.
 * Codes and scales carry over where they can. What `to` cannot hold is rounded, and the result is
 * then false. */
bool encode_values(uint8_t *out, enum packing to, const uint8_t *in, enum packing from,
                   size_t count);

#endif
