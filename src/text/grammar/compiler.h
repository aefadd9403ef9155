/* Turns a JSON schema into shapes.
 *
 * The unit of compilation is a set of clauses: the schema objects that one value must satisfy
 * together. allOf and $ref add clauses to the set, and anyOf makes one set for each branch, so that
 * keywords combine wherever they stand. Equal sets share a shape, which is what ends recursion.
 *
 * Each file below calls only those that come after it. */
#ifndef TRIT_TEXT_GRAMMAR_COMPILER_H
#define TRIT_TEXT_GRAMMAR_COMPILER_H

#include <string.h>

#include "text/grammar/rules.h"

enum { MAX_CLAUSES = 128, MAX_KEY_PATTERNS = 16 };

enum value_type {
    TYPE_NULL = 1,
    TYPE_BOOLEAN = 2,
    TYPE_INTEGER = 4,
    TYPE_FRACTION = 8, /* It is any other number. */
    TYPE_STRING = 16,
    TYPE_ARRAY = 32,
    TYPE_OBJECT = 64,
    TYPE_NUMBER = TYPE_INTEGER | TYPE_FRACTION,
    TYPE_ANY = 127,
};

struct patterns {
    struct grammar_pattern items[2 * MAX_CLAUSES + MAX_KEY_PATTERNS + 6];
    size_t count;
};

/* The patterns of patternProperties that a name must match, or must not. */
struct key_patterns {
    struct grammar_pattern items[MAX_KEY_PATTERNS];
    size_t count;
};

struct clauses {
    const struct key_patterns *key_patterns; /* NULL but for the names of keys */
    unsigned types;                          /* All the clauses allow these. */
    unsigned unlike;                         /* A raw string must not look like these types. */
    unsigned count;
    const json_t *items[MAX_CLAUSES];
};

enum spelling {
    SPELL_JSON,
    SPELL_PARAMETERS, /* It is an object in the XML-parameter format. */
    SPELL_PARAMETER,  /* It is a value of one: a string is raw text, and anything else is JSON. */
};

/* A shape that waits to be compiled. Shapes wait in a queue, so depth costs no stack. */
struct shape_job {
    struct shape *shape;
    enum spelling spelling;
    struct words constants; /* The constants of all its branches share one rule. */
    size_t n_rules;
    unsigned restricted; /* Of each of these types, some branch allows only some values. */
    struct shape_job *next, *previous;

    const struct key_patterns *key_patterns;
    unsigned types, n_clauses;
    const json_t *clauses[];
};

/* It starts zeroed, but for the first five fields. */
struct compiler {
    struct builder *builder;
    struct bytes *unenforced;      /* Keywords are added to this list for the user. */
    struct builder_map **automata; /* The schemas of one grammar share these two maps. */
    const json_t *root;
    bool ordered; /* See struct object_rule. */

    struct builder_map *shapes;
    struct shape_job *first_job, *last_job;
    struct name_check *name_checks;
    bool has_inner_id, has_ref, has_patterns;
    /* JSON Schema calls this keyword an annotation, so even a strict schema may have it. But
     * Pydantic checks it, so the user is told. */
    bool has_content_schema;
};

/* schema.c */

/* The shape of the root schema, limited to `types`. Refuses a schema that nothing satisfies. */
const struct shape *compile_root(struct compiler *c, unsigned types, enum spelling spelling);

/* objects.c */

void compile_object(struct compiler *c, struct shape_job *job, const struct clauses *set);
/* Holds the listed keys to propertyNames, and counts the other names. All jobs must be done. */
void check_names(struct compiler *c);

/* shapes.c */

/* The shape of a set, whose rules may not have been compiled yet. */
const struct shape *shape_of(struct compiler *c, const struct clauses *set, enum spelling spelling);
struct rule *add_rule(struct compiler *c, struct shape_job *job, enum rule_kind kind);

/* variety.c */

enum { MAX_VARIETY = 256 };

/* Returns a number of different values that a compiled shape is sure to have, up to MAX_VARIETY. */
size_t shape_variety(struct builder *b, const struct shape *shape);

/* scalars.c. The first two return false if no value is left. */

bool compile_string(struct compiler *c, const struct clauses *set, bool raw,
                    struct string_rule *out);
bool compile_number(struct compiler *c, const struct clauses *set, struct range *out);
/* Adds the candidates that the rest of the set allows. */
void compile_constants(struct compiler *c, const struct clauses *set, bool raw, struct words *out);
struct span spell_json_string(struct builder *b, struct span text);

/* clauses.c */

/* Adds a schema, and those that it brings in by allOf and $ref. NULL adds nothing. */
void clauses_add(struct compiler *c, struct clauses *set, const json_t *schema);
/* What the set asks of an object's property or, if `name` is NULL, of its undeclared ones. */
void clauses_of_property(struct compiler *c, const struct clauses *set, const char *name,
                         struct clauses *out);
/* What the set asks of the undeclared properties that match this one of its patternProperties and
 * no other or, if `pattern` is NULL, none of them. */
void clauses_of_matching(struct compiler *c, const struct clauses *set, const char *pattern,
                         struct clauses *out);
/* Whether every enum and const of the set, but `except`, has the value, and its type is allowed. */
bool clauses_list_value(struct compiler *c, const struct clauses *set, const json_t *value,
                        const json_t *except);
/* Whether it can be shown that no value satisfies both. */
bool clauses_exclude(struct compiler *c, const struct clauses *a, const struct clauses *b);

/* The values to which a set is limited: those of its first const or enum. */
struct candidates {
    const json_t *keyword; /* NULL if there is neither */
    bool is_list;
    size_t count;
};

struct candidates clauses_candidates(struct compiler *c, const struct clauses *set);
/* Returns the types, strings and null aside, of which the set allows only some values. */
unsigned clauses_restricted_types(struct compiler *c, const struct clauses *set);

static inline const json_t *candidate(struct candidates list, size_t index)
{
    return list.is_list ? json_array_get(list.keyword, index) : list.keyword;
}

/* patterns.c */

/* The automaton for all the patterns together; NULL if there is none, or it cannot be built. */
const struct automaton *patterns_automaton(struct compiler *c,
                                           const struct grammar_pattern *patterns, size_t count);
bool string_fits(struct compiler *c, const struct string_rule *rule, struct span text);

/* keywords.c */

/* The value of a keyword; NULL if it is absent or malformed. */
const json_t *keyword_get(struct compiler *c, const json_t *clause, const char *name);
bool keyword_in_any(struct compiler *c, const struct clauses *set, const char *name);
/* The tightest bounds that a pair of keywords such as minItems and maxItems set. */
void keyword_counts(struct compiler *c, const struct clauses *set, const char *min_name,
                    const char *max_name, uint32_t *min, uint32_t *max);
void keyword_report(struct compiler *c, const char *name);
/* Reports the keywords that are unknown, malformed or not enforced, and bear on `types`. */
void keywords_audit(struct compiler *c, const json_t *clause, unsigned types);
/* Whether the clause has a keyword that bears on just this type. */
bool keywords_restrict(const json_t *clause, unsigned type);
/* Whether the clause asks nothing that clauses_add has not taken from it: types and more clauses.
 */
bool keywords_are_spent(struct compiler *c, const json_t *clause);

/* formats.c */

struct string_format {
    const char *name;
    const char *pattern; /* NULL if any string will do */
    uint32_t max_length; /* 0 if there is none */
};

/* Returns NULL for an unknown format. */
const struct string_format *format_find(const char *name);

#endif
