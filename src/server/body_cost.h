/* What a body will take as JSON, worked out before it is parsed. */
#ifndef TRIT_SERVER_BODY_COST_H
#define TRIT_SERVER_BODY_COST_H

#include "base/bytes.h"

/* The bytes of its values, arrays and objects, without the text of its strings. */
uint64_t body_parts_bytes(struct span text);

#endif
