/* The keywords of JSON Schema: which are enforced, which only describe, and what each must hold. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "text/grammar/compiler.h"

enum { LOOKUP_STEPS = 16, MAX_NAME_SHOWN = 40, MAX_REPORT_SIZE = 1024 };

enum form {
    FORM_ANY,
    FORM_BOOLEAN,
    FORM_COUNT,
    FORM_NUMBER,
    FORM_BOUND, /* It is a number or, in draft 4, a boolean. */
    FORM_STRING,
    FORM_LIST,
    FORM_MAP,
    FORM_SCHEMA,
    FORM_SCHEMAS, /* It is a schema or, before draft 2020, a list. */
    FORM_TYPES,   /* It is a schema that stands for whole types. */
    FORM_UNENFORCED,
};

static const struct keyword {
    const char *name;
    unsigned types; /* The keyword bears on these. */
    enum form form;
} KEYWORDS[] = {
    {"type", TYPE_ANY, FORM_ANY},
    {"properties", TYPE_OBJECT, FORM_MAP},
    {"required", TYPE_OBJECT, FORM_LIST},
    {"additionalProperties", TYPE_OBJECT, FORM_SCHEMA},
    {"description", 0, FORM_ANY},
    {"title", 0, FORM_ANY},
    {"enum", TYPE_ANY, FORM_LIST},
    {"const", TYPE_ANY, FORM_ANY},
    {"nullable", TYPE_ANY, FORM_BOOLEAN},
    {"$ref", TYPE_ANY, FORM_STRING},
    {"allOf", TYPE_ANY, FORM_LIST},
    {"anyOf", TYPE_ANY, FORM_LIST},
    {"oneOf", TYPE_ANY, FORM_LIST},
    {"not", TYPE_ANY, FORM_TYPES},

    {"patternProperties", TYPE_OBJECT, FORM_MAP},
    {"propertyNames", TYPE_OBJECT, FORM_SCHEMA},
    {"minProperties", TYPE_OBJECT, FORM_COUNT},
    {"maxProperties", TYPE_OBJECT, FORM_COUNT},

    {"items", TYPE_ARRAY, FORM_SCHEMAS},
    {"prefixItems", TYPE_ARRAY, FORM_LIST},
    {"additionalItems", TYPE_ARRAY, FORM_SCHEMA},
    {"minItems", TYPE_ARRAY, FORM_COUNT},
    {"maxItems", TYPE_ARRAY, FORM_COUNT},
    {"uniqueItems", TYPE_ARRAY, FORM_BOOLEAN},

    {"minLength", TYPE_STRING, FORM_COUNT},
    {"maxLength", TYPE_STRING, FORM_COUNT},
    {"pattern", TYPE_STRING, FORM_STRING},
    {"format", TYPE_STRING, FORM_STRING},
    {"contentSchema", TYPE_STRING, FORM_ANY},

    {"minimum", TYPE_NUMBER, FORM_NUMBER},
    {"maximum", TYPE_NUMBER, FORM_NUMBER},
    {"exclusiveMinimum", TYPE_NUMBER, FORM_BOUND},
    {"exclusiveMaximum", TYPE_NUMBER, FORM_BOUND},
    {"multipleOf", TYPE_NUMBER, FORM_NUMBER},

    /* Keywords that are not listed are not enforced either; these bear on one type only. */
    {"contains", TYPE_ARRAY, FORM_UNENFORCED},
    {"dependentRequired", TYPE_OBJECT, FORM_UNENFORCED},

    {"$schema", 0, FORM_ANY},
    {"$id", 0, FORM_ANY},
    {"id", 0, FORM_ANY},
    {"$anchor", 0, FORM_ANY},
    {"$comment", 0, FORM_ANY},
    {"$defs", 0, FORM_ANY},
    {"definitions", 0, FORM_ANY},
    {"default", 0, FORM_ANY},
    {"example", 0, FORM_ANY},
    {"examples", 0, FORM_ANY},
    {"deprecated", 0, FORM_ANY},
    {"readOnly", 0, FORM_ANY},
    {"writeOnly", 0, FORM_ANY},
    {"discriminator", 0, FORM_ANY},
    {"contentEncoding", 0, FORM_ANY},
    {"contentMediaType", 0, FORM_ANY},
};

static const struct keyword *find_keyword(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(KEYWORDS); i++)
        if (!strcmp(KEYWORDS[i].name, name))
            return &KEYWORDS[i];
    return NULL;
}

static bool stands_for_types(const json_t *schema)
{
    static const char *const TYPES[] = {"null", "boolean", "number", "string", "array", "object"};
    const char *type = json_string_value(json_object_get(schema, "type"));
    for (size_t i = 0; type && i < COUNT_OF(TYPES); i++)
        if (!strcmp(type, TYPES[i]))
            return json_object_size(schema) == 1;
    return json_is_boolean(schema) || (json_is_object(schema) && !json_object_size(schema));
}

static bool has_form(const json_t *value, enum form form)
{
    value = json_approximate(value);
    double number = json_number_value(value);
    switch (form) {
    case FORM_ANY:
        return true;
    case FORM_BOOLEAN:
        return json_is_boolean(value);
    case FORM_COUNT:
        return json_is_number(value) && number >= 0 && number == floor(number);
    case FORM_NUMBER:
        return json_is_number(value);
    case FORM_BOUND:
        return json_is_number(value) || json_is_boolean(value);
    case FORM_STRING:
        return json_is_string(value);
    case FORM_LIST:
        return json_is_array(value);
    case FORM_MAP:
        return json_is_object(value);
    case FORM_SCHEMA:
        return json_is_object(value) || json_is_boolean(value);
    case FORM_SCHEMAS:
        return json_is_object(value) || json_is_boolean(value) || json_is_array(value);
    case FORM_TYPES:
        return stands_for_types(value);
    default:
        return false;
    }
}

const json_t *keyword_get(struct compiler *c, const json_t *clause, const char *name)
{
    builder_spend(c->builder, LOOKUP_STEPS);
    const json_t *value = json_object_get(clause, name);
    const struct keyword *keyword = value ? find_keyword(name) : NULL;
    if (keyword && keyword->form != FORM_ANY)
        value = json_approximate(value);
    return keyword && has_form(value, keyword->form) ? value : NULL;
}

bool keyword_in_any(struct compiler *c, const struct clauses *set, const char *name)
{
    builder_spend(c->builder, LOOKUP_STEPS * set->count);
    for (size_t i = 0; i < set->count; i++)
        if (json_object_get(set->items[i], name))
            return true;
    return false;
}

void keyword_counts(struct compiler *c, const struct clauses *set, const char *min_name,
                    const char *max_name, uint32_t *min, uint32_t *max)
{
    double low = 0, high = UNBOUNDED;
    for (size_t i = 0; i < set->count; i++) {
        const json_t *upper = keyword_get(c, set->items[i], max_name);
        low = fmax(low, json_number_value(keyword_get(c, set->items[i], min_name)));
        high = upper ? fmin(high, json_number_value(upper)) : high;
    }
    *min = (uint32_t)fmin(low, UINT32_MAX);
    *max = (uint32_t)high;
}

/* The list goes into logs and replies, so it holds only harmless ASCII, and is cut short. */
void keyword_report(struct compiler *c, const char *name)
{
    struct bytes *list = c->unenforced;
    char shown[MAX_NAME_SHOWN + 3] = "'";
    size_t size = 1;
    for (; *name && size <= MAX_NAME_SHOWN; name++)
        shown[size++] =
            (char)(*name >= ' ' && *name <= '~' && !strchr("\"'\\", *name) ? *name : '?');
    shown[size] = '\'';

    builder_spend(c->builder, LOOKUP_STEPS + list->size);
    if (list->size && (strstr(list->data, shown) || list->data[list->size - 1] == '.'))
        return;
    bytes_puts(list, list->size ? ", " : "");
    bytes_puts(list, list->size + size < MAX_REPORT_SIZE ? shown : "...");
}

void keywords_audit(struct compiler *c, const json_t *clause, unsigned types)
{
    const char *name;
    const json_t *value;
    json_object_foreach ((json_t *)clause, name, value) {
        builder_spend(c->builder, 4 * LOOKUP_STEPS);
        const struct keyword *keyword = find_keyword(name);
        if (keyword ? (keyword->types & types) && !has_form(value, keyword->form)
                    : strncmp(name, "x-", 2) != 0)
            keyword_report(c, name);
    }
}

bool keywords_restrict(const json_t *clause, unsigned type)
{
    for (size_t i = 0; i < COUNT_OF(KEYWORDS); i++)
        if (KEYWORDS[i].types == type && json_object_get(clause, KEYWORDS[i].name))
            return true;
    return false;
}

bool keywords_are_spent(struct compiler *c, const json_t *clause)
{
    const char *name;
    const json_t *value;
    json_object_foreach ((json_t *)clause, name, value) {
        builder_spend(c->builder, 2 * LOOKUP_STEPS);
        const struct keyword *keyword = find_keyword(name);
        bool spent = !strcmp(name, "type") || !strcmp(name, "$ref") || !strcmp(name, "allOf");
        if (!keyword || (keyword->types && !(spent && has_form(value, keyword->form))))
            return false;
    }
    return true;
}
