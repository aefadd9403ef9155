/* Which types a tool's JSON Schema allows for one of its parameters. */
#ifndef TRIT_TEXT_REPLY_CALLS_TYPES_H
#define TRIT_TEXT_REPLY_CALLS_TYPES_H

#include <jansson.h>

#include "base/bytes.h"

/* A set of these. The empty set means that the schema does not say. */
enum {
    TYPE_STRING = 1 << 0,
    TYPE_INTEGER = 1 << 1,
    TYPE_NUMBER = 1 << 2,
    TYPE_BOOLEAN = 1 << 3,
    TYPE_NULL = 1 << 4,
    TYPE_ARRAY = 1 << 5,
    TYPE_OBJECT = 1 << 6,
};

struct parameter {
    bool named;                 /* It is one of the schema's `properties`. */
    unsigned types, item_types; /* The latter are those of its items, if it is an array. */
};

/* `schema` may be NULL or any JSON at all. The work is bounded, also if references form a cycle. */
struct parameter parameter_find(const json_t *schema, struct span name);
/* The schema's `required`, which may be NULL or any JSON at all. */
const json_t *parameters_required(const json_t *schema);

#endif
