/* Typed fields of a request's objects, which may be NULL. One that is absent or null leaves *out
 * alone. One of the wrong type or range is TRIT_E_ARGUMENT, with a message that starts with the
 * path of the field, as in "tools[2].name: ...". */
#ifndef TRIT_SERVER_PROTOCOLS_FIELDS_H
#define TRIT_SERVER_PROTOCOLS_FIELDS_H

#include "base/json.h"
#include "base/number.h"

/* Gives NULL for a field that is absent or null. Here and below, a key may be a path such as
 * "reasoning.effort", which also finds a key that is spelt with the dot. */
json_t *field_get(const json_t *object, const char *key);
int field_bool(const json_t *object, const char *key, bool *out, struct trit_error *err);
/* Refuses a string that holds a NUL. */
int field_string(const json_t *object, const char *key, const char **out, struct trit_error *err);
/* 5.0 counts as whole. */
int field_whole(const json_t *object, const char *key, double least, double most,
                struct number *out, struct trit_error *err);
/* These two lend the value. */
int field_array(const json_t *object, const char *key, json_t **out, struct trit_error *err);
int field_object(const json_t *object, const char *key, json_t **out, struct trit_error *err);

/* The same for a value that has been found; `key` is for the message. A string must be there. */
int string_from_json(const json_t *value, const char *key, const char **out,
                     struct trit_error *err);
int number_from_json(const json_t *value, const char *key, bool whole, double least, double most,
                     struct number *out, struct trit_error *err);

/* Whether object[key] is this string. */
bool field_is(const json_t *object, const char *key, const char *text);
/* Whether it is one of `words`, which are separated by blanks. */
bool field_is_among(const json_t *object, const char *key, const char *words);
bool word_is_among(struct span word, const char *words);
/* A string that must be there, and not be empty. */
int field_name(const json_t *object, const char *key, const char **out, struct trit_error *err);

typedef int item_reader(void *user, json_t *item, struct trit_error *err);

/* Reads each object in the array object[key], which may be absent. */
int field_each(const json_t *object, const char *key, item_reader *read, void *user,
               struct trit_error *err);

/* These return `rc`, and put "key." or "key[index]." before the message if it is about a field. A
 * NULL key adds nothing. */
int error_within(int rc, const char *key, struct trit_error *err);
int error_within_item(int rc, const char *key, size_t index, struct trit_error *err);

#endif
