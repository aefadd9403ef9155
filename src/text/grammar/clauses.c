/* Sets of clauses: gathering them, and what can be told from them without compiling. */
#include <math.h>
#include <string.h>

#include "base/json.h"
#include "text/grammar/compiler.h"
#include "text/schema_ref.h"

enum { MAX_PROOF_DEPTH = 3 };

static const struct {
    const char *name;
    unsigned types;
} TYPE_NAMES[] = {
    {"null", TYPE_NULL},     {"boolean", TYPE_BOOLEAN}, {"integer", TYPE_INTEGER},
    {"number", TYPE_NUMBER}, {"string", TYPE_STRING},   {"array", TYPE_ARRAY},
    {"object", TYPE_OBJECT},
};

/* Types */

static unsigned named_type(struct compiler *c, const json_t *name)
{
    builder_spend(c->builder, 16);
    for (size_t i = 0; json_is_string(name) && i < COUNT_OF(TYPE_NAMES); i++)
        if (!strcmp(json_string_value(name), TYPE_NAMES[i].name))
            return TYPE_NAMES[i].types;
    keyword_report(c, "type");
    return TYPE_ANY;
}

static unsigned declared_types(struct compiler *c, const json_t *clause)
{
    const json_t *type = keyword_get(c, clause, "type");
    if (!type)
        return TYPE_ANY;
    unsigned types = json_is_array(type) ? 0 : named_type(c, type);
    for (size_t i = 0; i < json_array_size(type); i++)
        types |= named_type(c, json_array_get(type, i));
    const json_t *nullable = keyword_get(c, clause, "nullable");
    return json_is_true(nullable) ? types | TYPE_NULL : types;
}

/* keywords.c lets through only a `not` that is a boolean, is empty, or names one whole type. */
static unsigned excluded_types(struct compiler *c, const json_t *clause)
{
    const json_t *negated = keyword_get(c, clause, "not");
    return !negated || json_is_false(negated) ? 0 : declared_types(c, negated);
}

static unsigned type_of(const json_t *value)
{
    value = json_approximate(value);
    if (json_is_number(value))
        return fmod(json_number_value(value), 1) == 0 ? TYPE_INTEGER : TYPE_FRACTION;
    return json_is_object(value)   ? TYPE_OBJECT
           : json_is_array(value)  ? TYPE_ARRAY
           : json_is_string(value) ? TYPE_STRING
           : json_is_null(value)   ? TYPE_NULL
                                   : TYPE_BOOLEAN;
}

/* Gathering */

static void add_reference(struct compiler *c, struct clauses *set, const char *ref)
{
    builder_spend(c->builder, 32 + strlen(ref));
    const json_t *target = schema_ref_resolve(c->root, ref);
    if (!target)
        keyword_report(c, "$ref");
    c->has_ref = true;
    clauses_add(c, set, target);
}

void clauses_add(struct compiler *c, struct clauses *set, const json_t *schema)
{
    builder_spend(c->builder, 4 + set->count);
    if (json_is_false(schema))
        set->types = 0;
    if (schema && !json_is_boolean(schema) && !json_is_object(schema))
        keyword_report(c, "(a value that is no schema)");
    if (!json_is_object(schema))
        return;
    for (size_t i = 0; i < set->count; i++)
        if (set->items[i] == schema)
            return;
    if (set->count == MAX_CLAUSES)
        builder_refuse(c->builder, "more than the limit of %d subschemas apply to one value",
                       MAX_CLAUSES);
    set->items[set->count++] = schema;
    set->types &= declared_types(c, schema) & ~excluded_types(c, schema);
    c->has_inner_id |= schema != c->root && keyword_get(c, schema, "$id");

    const json_t *ref = keyword_get(c, schema, "$ref"), *all = keyword_get(c, schema, "allOf");
    if (ref)
        add_reference(c, set, json_string_value(ref));
    for (size_t i = 0; i < json_array_size(all); i++)
        clauses_add(c, set, json_array_get(all, i));
}

/* Adds the schemas of the clause's patternProperties that apply to a name. Returns whether any do
 * or, for all that is known, may. */
static bool add_matching(struct compiler *c, const json_t *clause, const char *name,
                         struct clauses *out)
{
    bool any = false;
    json_t *map = (json_t *)keyword_get(c, clause, "patternProperties");
    for (void *at = json_object_iter(map); at; at = json_object_iter_next(map, at)) {
        struct grammar_pattern pattern = {span_of(json_object_iter_key(at)), false};
        struct string_rule rule = {.max = UNBOUNDED};
        rule.automaton = name ? patterns_automaton(c, &pattern, 1) : NULL;
        bool matches = rule.automaton && string_fits(c, &rule, span_of(name));
        if (matches)
            clauses_add(c, out, json_object_iter_value(at));
        any |= matches || !rule.automaton;
    }
    return any;
}

static void clauses_start(struct clauses *set)
{
    set->key_patterns = NULL;
    set->types = TYPE_ANY;
    set->count = 0;
}

void clauses_of_property(struct compiler *c, const struct clauses *set, const char *name,
                         struct clauses *out)
{
    clauses_start(out);
    for (size_t i = 0; i < set->count; i++) {
        const json_t *clause = set->items[i];
        const json_t *schema = json_object_get(keyword_get(c, clause, "properties"), name);
        if (!add_matching(c, clause, name, out) && !schema)
            schema = keyword_get(c, clause, "additionalProperties");
        clauses_add(c, out, schema);
    }
}

void clauses_of_matching(struct compiler *c, const struct clauses *set, const char *pattern,
                         struct clauses *out)
{
    clauses_start(out);
    for (size_t i = 0; i < set->count; i++) {
        const json_t *clause = set->items[i];
        const json_t *schema =
            json_object_get(keyword_get(c, clause, "patternProperties"), pattern);
        clauses_add(c, out, schema ? schema : keyword_get(c, clause, "additionalProperties"));
    }
}

/* Constants */

/* Unlike json_equal, this holds 1 and 1.0 to be the same. */
static bool same_value(struct compiler *c, const json_t *a, const json_t *b)
{
    builder_spend(c->builder, 4 + json_string_length(a) / 16);
    if (json_is_number(a) && json_is_number(b) && json_typeof(a) != json_typeof(b))
        return json_number_value(a) == json_number_value(b);
    if (json_is_array(a) && json_is_array(b)) {
        for (size_t i = 0; i < json_array_size(a); i++)
            if (!same_value(c, json_array_get(a, i), json_array_get(b, i)))
                return false;
        return json_array_size(a) == json_array_size(b);
    }
    if (json_big_digits(a) && json_big_digits(b))
        return !strcmp(json_big_digits(a), json_big_digits(b));
    if (!json_is_object(a) || !json_is_object(b))
        return json_equal(a, b);
    const char *name;
    const json_t *value;
    json_object_foreach ((json_t *)a, name, value)
        if (!same_value(c, value, json_object_get(b, name)))
            return false;
    return json_object_size(a) == json_object_size(b);
}

static bool is_listed(struct compiler *c, const json_t *list, const json_t *value)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (same_value(c, json_array_get(list, i), value))
            return true;
    return false;
}

bool clauses_list_value(struct compiler *c, const struct clauses *set, const json_t *value,
                        const json_t *except)
{
    for (size_t i = 0; i < set->count; i++) {
        const json_t *constant = keyword_get(c, set->items[i], "const");
        const json_t *list = keyword_get(c, set->items[i], "enum");
        if ((constant && !same_value(c, constant, value)) ||
            (list && list != except && !is_listed(c, list, value)))
            return false;
    }
    return set->types & type_of(value);
}

struct candidates clauses_candidates(struct compiler *c, const struct clauses *set)
{
    for (size_t i = 0; i < set->count; i++) {
        const json_t *constant = keyword_get(c, set->items[i], "const");
        const json_t *list = keyword_get(c, set->items[i], "enum");
        if (constant)
            return (struct candidates){constant, false, 1};
        if (list)
            return (struct candidates){list, true, json_array_size(list)};
    }
    return (struct candidates){0};
}

/* Proving that two sets have no value in common, so that oneOf is the same as anyOf */

static bool exclude(struct compiler *c, const struct clauses *a, const struct clauses *b,
                    size_t depth);

static bool exclude_by_constants(struct compiler *c, const struct clauses *a,
                                 const struct clauses *b)
{
    struct candidates list = clauses_candidates(c, a);
    for (size_t i = 0; i < list.count; i++)
        if (clauses_list_value(c, b, candidate(list, i), NULL))
            return false;
    return list.keyword;
}

/* Whether the two disagree on a property that the first requires. */
static bool exclude_by_property(struct compiler *c, const struct clauses *a,
                                const struct clauses *b, size_t depth)
{
    for (size_t i = 0; i < a->count; i++) {
        const json_t *required = keyword_get(c, a->items[i], "required");
        for (size_t r = 0; r < json_array_size(required); r++) {
            const char *name = json_string_value(json_array_get(required, r));
            struct clauses in_a, in_b;
            clauses_of_property(c, a, name, &in_a);
            clauses_of_property(c, b, name, &in_b);
            if (name && exclude(c, &in_a, &in_b, depth + 1))
                return true;
        }
    }
    return false;
}

static bool exclude(struct compiler *c, const struct clauses *a, const struct clauses *b,
                    size_t depth)
{
    unsigned common = a->types & b->types;
    if (!common || exclude_by_constants(c, a, b) || exclude_by_constants(c, b, a))
        return true;
    return common == TYPE_OBJECT && depth < MAX_PROOF_DEPTH &&
           (exclude_by_property(c, a, b, depth) || exclude_by_property(c, b, a, depth));
}

bool clauses_exclude(struct compiler *c, const struct clauses *a, const struct clauses *b)
{
    return exclude(c, a, b, 0);
}

unsigned clauses_restricted_types(struct compiler *c, const struct clauses *set)
{
    static const unsigned kinds[] = {TYPE_NUMBER, TYPE_ARRAY, TYPE_OBJECT};
    const struct candidates list = clauses_candidates(c, set);
    unsigned types = 0;
    builder_spend(c->builder, list.count + 64 * set->count);
    for (size_t i = 0; i < list.count; i++)
        types |= type_of(candidate(list, i));
    for (size_t i = 0; !list.keyword && i < set->count; i++)
        for (size_t k = 0; k < COUNT_OF(kinds); k++)
            types |= keywords_restrict(set->items[i], kinds[k]) ? kinds[k] : 0;
    return types & set->types & ~(unsigned)(TYPE_STRING | TYPE_NULL);
}
