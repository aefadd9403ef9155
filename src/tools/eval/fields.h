/* Suites, receipts and summaries are held as JSON. These read a field of any value, even of NULL,
 * and give an empty result unless it is there with the right type. In what they make, NULL stands
 * for a failed allocation and spreads to whatever holds it. */
#ifndef TRIT_TOOLS_EVAL_FIELDS_H
#define TRIT_TOOLS_EVAL_FIELDS_H

#include "base/json.h"

static inline struct span span_at(const json_t *object, const char *key)
{
    return json_span(json_object_get(object, key));
}

static inline const char *text_at(const json_t *object, const char *key)
{
    return span_at(object, key).data;
}

static inline double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static inline size_t count_at(const json_t *object, const char *key)
{
    json_int_t count = json_integer_value(json_object_get(object, key));
    return count > 0 ? (size_t)count : 0;
}

static inline bool true_at(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static inline json_t *string_of(struct span text)
{
    return json_text(text.data, text.size);
}

/* Works as string_of() does, and frees the bytes. */
json_t *string_take(struct bytes *text);
/* Returns the SHA-256 of the value's compact form, in hexadecimal. */
json_t *string_digest(const json_t *value);

/* Parses text that need not be JSON, in which case *out is NULL. Fails only if memory runs out. */
int parse_if_json(struct span text, size_t flags, json_t **out, struct trit_error *err);

/* These take over `value`, even if they fail. */
int set_field(json_t *object, const char *key, json_t *value, struct trit_error *err);
int add_item(json_t *array, json_t *value, struct trit_error *err);

/* Appends the value on one line, with its keys in their order. */
void dump_json(struct bytes *out, const json_t *value);

struct field_rule {
    const char *key;
    unsigned types; /* of IS_... */
};

enum {
    IS_OBJECT = 1 << JSON_OBJECT,
    IS_ARRAY = 1 << JSON_ARRAY,
    IS_STRING = 1 << JSON_STRING,
    IS_NUMBER = 1 << JSON_INTEGER | 1 << JSON_REAL,
    IS_BOOLEAN = 1 << JSON_TRUE | 1 << JSON_FALSE,
    IS_ANY = 0xff,
    IS_REQUIRED = 0x100,
};

/* Refuses all but an object with the fields of `rules`, which end with a zeroed one: a misspelt
 * field must not turn a check off. `what` names the object in errors. */
int check_fields(const json_t *object, const char *what, const struct field_rule *rules,
                 struct trit_error *err);

#endif
