#include "text/reply/calls/types.h"

#include <string.h>

#include "text/schema_ref.h"

enum { VISITS = 512 }; /* A parameter that needs more subschemas than this has no known type. */

struct walk {
    const json_t *root;
    size_t visits;
};

static const char *const COMBINERS[] = {"anyOf", "oneOf", "allOf"};

static bool visit(struct walk *w, const json_t *schema)
{
    return json_is_object(schema) && w->visits++ < VISITS;
}

static const json_t *referent(const struct walk *w, const json_t *schema)
{
    return schema_ref_resolve(w->root, json_string_value(json_object_get(schema, "$ref")));
}

/* Types */

static unsigned type_named(const json_t *name)
{
    static const char *const names[] = {"string", "integer", "number", "boolean",
                                        "null",   "array",   "object"};
    for (size_t i = 0; json_is_string(name) && i < COUNT_OF(names); i++)
        if (!strcmp(json_string_value(name), names[i]))
            return 1U << i;
    return 0;
}

static unsigned type_of(const json_t *value)
{
    static const unsigned types[] = {
        [JSON_OBJECT] = TYPE_OBJECT,   [JSON_ARRAY] = TYPE_ARRAY, [JSON_STRING] = TYPE_STRING,
        [JSON_INTEGER] = TYPE_INTEGER, [JSON_REAL] = TYPE_NUMBER, [JSON_TRUE] = TYPE_BOOLEAN,
        [JSON_FALSE] = TYPE_BOOLEAN,   [JSON_NULL] = TYPE_NULL,
    };
    return value ? types[json_typeof(value)] : 0;
}

static unsigned types_in(const json_t *list, unsigned (*type)(const json_t *))
{
    unsigned types = 0;
    for (size_t i = 0; i < json_array_size(list); i++)
        types |= type(json_array_get(list, i));
    return types;
}

static unsigned own_types(const json_t *schema)
{
    const json_t *type = json_object_get(schema, "type");
    unsigned types = type_named(type) | types_in(type, type_named);
    if (types)
        return types;
    return type_of(json_object_get(schema, "const")) |
           types_in(json_object_get(schema, "enum"), type_of);
}

static unsigned implied_types(const json_t *schema)
{
    return (json_object_get(schema, "properties") ? TYPE_OBJECT : 0) |
           (json_object_get(schema, "items") ? TYPE_ARRAY : 0);
}

static unsigned both(unsigned a, unsigned b)
{
    return a & b ? a & b : a | b;
}

static unsigned types_of(struct walk *w, const json_t *schema);

/* One branch that allows anything makes the whole union do so. */
static unsigned union_types(struct walk *w, const json_t *branches)
{
    unsigned types = 0;
    for (size_t i = 0; i < json_array_size(branches); i++) {
        unsigned branch = types_of(w, json_array_get(branches, i));
        if (!branch)
            return 0;
        types |= branch;
    }
    return types;
}

static unsigned types_of(struct walk *w, const json_t *schema)
{
    if (!visit(w, schema))
        return 0;
    unsigned types = both(own_types(schema), types_of(w, referent(w, schema)));
    types = both(types, union_types(w, json_object_get(schema, "anyOf")));
    types = both(types, union_types(w, json_object_get(schema, "oneOf")));
    const json_t *all = json_object_get(schema, "allOf");
    for (size_t i = 0; i < json_array_size(all) && w->visits < VISITS; i++)
        types = both(types, types_of(w, json_array_get(all, i)));
    if (!types)
        types = implied_types(schema);
    return types && json_is_true(json_object_get(schema, "nullable")) ? types | TYPE_NULL : types;
}

/* Looks for `items` through references and unions, as in Pydantic's optional lists. */
static unsigned item_types_of(struct walk *w, const json_t *schema)
{
    if (!visit(w, schema))
        return 0;
    unsigned types = types_of(w, json_object_get(schema, "items"));
    types |= item_types_of(w, referent(w, schema));
    for (size_t c = 0; c < COUNT_OF(COMBINERS); c++) {
        const json_t *branches = json_object_get(schema, COMBINERS[c]);
        for (size_t i = 0; i < json_array_size(branches) && w->visits < VISITS; i++)
            types |= item_types_of(w, json_array_get(branches, i));
    }
    return types;
}

/* Parameters */

/* Adds up what every branch of the tool's schema says, and notes a schema for unnamed ones. */
static void gather(struct walk *w, const json_t *schema, struct span name, struct parameter *p,
                   const json_t **others)
{
    if (!visit(w, schema))
        return;
    const json_t *properties = json_object_get(schema, "properties");
    const json_t *own = json_object_getn(properties, name.data, name.size);
    p->named |= own != NULL;
    p->types |= types_of(w, own);
    if (p->types & TYPE_ARRAY)
        p->item_types |= item_types_of(w, own);
    if (!*others)
        *others = json_object_get(schema, "additionalProperties");
    gather(w, referent(w, schema), name, p, others);
    for (size_t c = 0; c < COUNT_OF(COMBINERS); c++) {
        const json_t *branches = json_object_get(schema, COMBINERS[c]);
        for (size_t i = 0; i < json_array_size(branches) && w->visits < VISITS; i++)
            gather(w, json_array_get(branches, i), name, p, others);
    }
}

struct parameter parameter_find(const json_t *schema, struct span name)
{
    struct walk w = {schema, 0};
    struct parameter p = {0};
    const json_t *others = NULL;
    gather(&w, schema, name, &p, &others);
    if (!p.named)
        p.types = types_of(&w, others);
    return p;
}

const json_t *parameters_required(const json_t *schema)
{
    const json_t *target = referent(&(struct walk){schema, 0}, schema);
    return json_object_get(target ? target : schema, "required");
}
