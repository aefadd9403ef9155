/* Turns a JSON schema into shapes.
 *
 * The unit of compilation is a set of clauses: the schema objects that one value must satisfy
 * together. allOf and $ref add clauses to the set, and anyOf makes one set for each branch, so that
 * keywords combine wherever they stand. Equal sets share a shape, which is what ends recursion. */
#ifndef TRIT_TEXT_GRAMMAR_COMPILER_H
#define TRIT_TEXT_GRAMMAR_COMPILER_H

#include <string.h>

#include "text/grammar/rules.h"

enum { MAX_CLAUSES = 128 };

enum value_type {
    TYPE_NULL = 1,
    TYPE_BOOLEAN = 2,
    TYPE_INTEGER = 4,
    TYPE_FRACTION = 8, /* any other number */
    TYPE_STRING = 16,
    TYPE_ARRAY = 32,
    TYPE_OBJECT = 64,
    TYPE_NUMBER = TYPE_INTEGER | TYPE_FRACTION,
    TYPE_ANY = 127,
};

struct clauses {
    unsigned types; /* that all of them allow */
    unsigned count;
    const json_t *items[MAX_CLAUSES];
};

enum spelling {
    SPELL_JSON,
    SPELL_PARAMETERS, /* an object, in the XML-parameter format */
    SPELL_PARAMETER,  /* one of its values: a string is raw text, and anything else is JSON */
};

/* Starts zeroed, but for the first four fields. */
struct compiler {
    struct builder *builder;
    struct bytes *unenforced; /* a list for the user, to which keywords are added */
    const json_t *root;
    bool ordered; /* see struct object_rule */

    struct builder_map *shapes, *automata;
    struct shape_job *first_job, *last_job;
    bool has_inner_id, has_ref;
};

/* schema.c */

/* The shape of the root schema, limited to `types`. Refuses a schema that nothing satisfies. */
const struct shape *compile_root(struct compiler *c, unsigned types, enum spelling spelling);

/* clauses.c */

/* Adds a schema, and those that it brings in by allOf and $ref. NULL adds nothing. */
void clauses_add(struct compiler *c, struct clauses *set, const json_t *schema);
/* What the set asks of an object's property or, if `name` is NULL, of its undeclared ones. */
void clauses_of_property(struct compiler *c, const struct clauses *set, const char *name,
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

static inline const json_t *candidate(struct candidates list, size_t index)
{
    return list.is_list ? json_array_get(list.keyword, index) : list.keyword;
}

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

/* scalars.c. The first two return false if no value is left. */

bool compile_string(struct compiler *c, const struct clauses *set, bool raw,
                    struct string_rule *out);
bool compile_number(struct compiler *c, const struct clauses *set, struct range *out);
/* Adds the candidates that the rest of the set allows. */
void compile_constants(struct compiler *c, const struct clauses *set, struct candidates list,
                       bool raw, struct words *out);
struct span spell_json_string(struct builder *b, struct span text);

/* formats.c */

/* A pattern that only strings of the format match; NULL for an unknown format. */
const char *format_pattern(const char *name);

#endif
