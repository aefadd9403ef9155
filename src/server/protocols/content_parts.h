/* Reads the content of a message: text, and parts in the spelling of any protocol. All text reaches
 * the model, even that of a part whose type is unknown. What cannot be read, such as a sound,
 * leaves a note in its place. Errors start with the field's name. */
#ifndef TRIT_SERVER_PROTOCOLS_CONTENT_PARTS_H
#define TRIT_SERVER_PROTOCOLS_CONTENT_PARTS_H

#include "server/protocols/exchange.h"

/* `out` belongs to the last turn of the exchange's conversation. */

/* Appends object[key], which is absent, a string, or an array of parts. */
int content_append(struct exchange *x, struct content *out, const json_t *object, const char *key,
                   struct trit_error *err);
int content_append_part(struct exchange *x, struct content *out, json_t *part,
                        struct trit_error *err);
/* Appends an object of any shape, as a line "key: value" for each thing that it says. */
int content_append_record(struct exchange *x, struct content *out, json_t *object,
                          struct trit_error *err);

/* Agents pass plain text in the fields that a provider fills with ciphertext. */
bool is_ciphertext(struct span text);
bool span_ends_with(struct span text, const char *suffix);

#endif
