/* Reads the text of an argument as one of the types that its schema allows. */
#ifndef TRIT_TEXT_REPLY_CALLS_TYPED_H
#define TRIT_TEXT_REPLY_CALLS_TYPED_H

#include "text/reply/calls/types.h"

/* Appends the value as JSON and returns true, or returns false if it is to stay a string. With no
 * types, any JSON fits. Slips are repaired only where a string is not among the types. */
bool write_typed(struct bytes *out, struct span text, unsigned types);
/* Likewise for an array of strings that is written without quotes, such as [a.c, b.c]. */
bool write_unquoted_list(struct bytes *out, struct span text, unsigned types, unsigned item_types);

#endif
