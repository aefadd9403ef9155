/* Writes JSON as text, where a value for each token would cost too much time or memory. A function
 * that is given a value takes it over, and counts NULL as a failed allocation. */
#ifndef TRIT_SERVER_PROTOCOLS_JSON_TEXT_H
#define TRIT_SERVER_PROTOCOLS_JSON_TEXT_H

#include "base/json.h"

void json_write(struct bytes *out, json_t *value);
/* These go on with an object that has a member already. The keys need no escapes. */
void member_write(struct bytes *out, const char *key, json_t *value);
void members_write(struct bytes *out, json_t *object);

/* Frees the text, and gives a value that is printed as it. NULL if memory ran out. */
json_t *written_value(struct bytes *text);

/* Adds an item to the text of an array, which starts zeroed. list_finish() ends it, as
 * written_value() does. */
void list_write(struct bytes *list, json_t *value);
json_t *list_finish(struct bytes *list);

#endif
