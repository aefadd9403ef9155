/* From the bytes of a request's body to JSON. */
#ifndef TRIT_SERVER_PROTOCOLS_BODY_H
#define TRIT_SERVER_PROTOCOLS_BODY_H

#include <jansson.h>

#include "base/bytes.h"
#include "base/error.h"

/* Parsed JSON can be a hundred times the size of its text, so its parts are limited too. */
enum { MAX_JSON_DEPTH = 128, MAX_JSON_VALUES = 1000000, MAX_JSON_CONTAINERS = 100000 };

/* TRIT_E_ARGUMENT unless the text is an object within the limits. Takes what clients send and
 * Jansson alone would refuse: a byte order mark, half of a surrogate pair (as U+FFFD), and an
 * integer past 64 bits (see json_parse_exact). */
int body_parse(struct span text, json_t **out, struct trit_error *err);

#endif
