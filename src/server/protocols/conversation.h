/* Reads the pieces of a client's message that all protocols have. */
#ifndef TRIT_SERVER_PROTOCOLS_CONVERSATION_H
#define TRIT_SERVER_PROTOCOLS_CONVERSATION_H

#include "server/protocols/request.h"
#include "text/turns.h"

/* These read the fields of a client's message. Their errors start with the field's name. */

int message_role(const json_t *message, enum message_role *out, struct trit_error *err);
/* Appends object[key], which is absent, a string, or an array of parts in any protocol's spelling.
 * Each part goes on a new line, and one that is not text leaves a note. */
int content_append(struct content *out, const json_t *object, const char *key,
                   struct trit_error *err);
int content_append_part(struct content *out, json_t *part, struct trit_error *err);

#endif
