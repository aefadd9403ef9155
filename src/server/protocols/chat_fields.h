/* What Chat Completions, Responses and Messages read alike. Mistakes are worded as in fields.h. */
#ifndef TRIT_SERVER_PROTOCOLS_CHAT_FIELDS_H
#define TRIT_SERVER_PROTOCOLS_CHAT_FIELDS_H

#include "server/protocols/exchange.h"

/* Reads the fields that do not depend on the conversation. An adapter calls it first. */
int chat_fields_begin(struct exchange *x, struct trit_error *err);
/* Reads those that depend on the conversation and the tools. An adapter calls it last. */
int chat_fields_end(struct exchange *x, struct trit_error *err);

/* Reads each of the messages or items in body[key], of which there must be some. A mistake in the
 * newest is refused. An earlier one cannot be taken back, and would fail every later request, so it
 * is shown to the model as it is. */
int read_history(struct exchange *x, const char *key, item_reader *read, void *user,
                 struct trit_error *err);

int message_role(const json_t *message, enum message_role *out, struct trit_error *err);
/* Adds a turn whose content is object[key]. `out` may be NULL. */
int add_turn(struct exchange *x, enum message_role role, const json_t *object, const char *key,
             struct turn **out, struct trit_error *err);
/* The last turn that is not the system's, or NULL. */
const struct turn *last_spoken_turn(const struct conversation *c);

#endif
