/* Base64, in the standard alphabet. */
#ifndef TRIT_BASE_BASE64_H
#define TRIT_BASE_BASE64_H

#include "base/bytes.h"

void base64_encode(struct bytes *out, struct span data);
/* Appends what the text encodes, and returns false if it is not base64. It may have line breaks. */
bool base64_decode(struct bytes *out, struct span text);

#endif
