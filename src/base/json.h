/* What every layer needs on top of Jansson. Where a function gives a value, NULL stands for a
 * failed allocation, and spreads to whatever the value is added to.
 *
 * When memory runs out, Jansson's own functions for loading, unpacking, copying and dumping to a
 * string drop data or blame the input. So the lint allows them nowhere but here. */
#ifndef TRIT_BASE_JSON_H
#define TRIT_BASE_JSON_H

#include <jansson.h>

#include "base/bytes.h"
#include "base/error.h"

/* Reads a value of any type, with Jansson's `flags`. An integer past 64 bits becomes a real.
 * TRIT_E_FORMAT says where the text is wrong, but not whose it is. */
int json_parse(struct span text, size_t flags, json_t **out, struct trit_error *err);

/* Does the same for text that is passed on, such as the arguments of a call, where no digit may be
 * lost. An integer past 64 bits becomes a big integer, which is a verbatim value. */
int json_parse_exact(struct span text, size_t flags, json_t **out, struct trit_error *err);
/* The sign and digits of a big integer; NULL for any other value. */
const char *json_big_digits(const json_t *value);
/* The real that is nearest to a big integer; any other value is returned as it is. */
const json_t *json_approximate(const json_t *value);

/* Appends the text of a value of any type, with Jansson's `flags`. */
void json_print(struct bytes *out, const json_t *value, size_t flags);
/* Puts the text of verbatim values into what Jansson wrote, as json_print() does, and returns the
 * new size. The text ends with a NUL. */
size_t json_unwrap_verbatim(char *text);
/* Appends valid UTF-8 as a JSON string, without building a value. */
void json_print_string(struct bytes *out, struct span text);

/* A value that json_print() writes as `text`, which is valid JSON. Jansson has no such type, and
 * takes it for an object. */
json_t *json_verbatim(struct span text);

/* A new array or object with the same members. */
json_t *json_shallow(json_t *container);

/* A string from any bytes, which are repaired if they are not UTF-8. `data` may be NULL. */
json_t *json_text(const char *data, size_t size);

/* These add to a container and return it. They take over the item; if either is NULL or memory
 * runs out, both are freed. */
json_t *json_push(json_t *array, json_t *item);
json_t *json_put(json_t *object, const char *key, json_t *value);

struct json_field {
    const char *key;
    json_t *value;
};

/* Makes an object as json_put() would, taking over the values. */
json_t *json_fields(const struct json_field *fields, size_t count);

static inline json_t *json_size(uint64_t size)
{
    return json_integer((json_int_t)size);
}

/* Works as json_text() does, on a terminated string such as a path. */
static inline json_t *json_c_string(const char *text)
{
    return json_text(text, strlen(text));
}

/* A string's bytes; empty for any other value, and for NULL. */
static inline struct span json_span(const json_t *string)
{
    return json_is_string(string)
               ? (struct span){json_string_value(string), json_string_length(string)}
               : span_of("");
}

#endif
