/* Compiles choices and arrays, and works through the queue of shapes. */
#include <string.h>

#include "text/grammar/compiler.h"

enum { MAX_PROOF_BRANCHES = 400 };

/* Arrays */

/* The schemas of the first items, and of the others, in the spelling of either draft. */
static const json_t *tuple_of(struct compiler *c, const json_t *clause, const json_t **rest)
{
    const json_t *prefix = keyword_get(c, clause, "prefixItems");
    const json_t *items = keyword_get(c, clause, "items");
    *rest = json_is_array(items) ? keyword_get(c, clause, "additionalItems") : items;
    if (prefix && json_is_array(items))
        keyword_report(c, "prefixItems");
    return json_is_array(items) ? items : prefix;
}

static const struct shape *item_shape(struct compiler *c, const struct clauses *set, size_t index)
{
    struct clauses item = {.types = TYPE_ANY};
    for (size_t i = 0; i < set->count; i++) {
        const json_t *rest, *tuple = tuple_of(c, set->items[i], &rest);
        clauses_add(c, &item, index < json_array_size(tuple) ? json_array_get(tuple, index) : rest);
    }
    return shape_of(c, &item, SPELL_JSON);
}

static void add_array(struct compiler *c, struct shape_job *job, const struct clauses *set)
{
    struct array_rule array = {.n_items = 1};
    keyword_counts(c, set, "minItems", "maxItems", &array.min, &array.max);
    if (array.min > array.max)
        return;
    const json_t *rest;
    for (size_t i = 0; i < set->count; i++) {
        array.n_items =
            max_size(array.n_items, json_array_size(tuple_of(c, set->items[i], &rest)) + 1);
        array.unique |= json_is_true(keyword_get(c, set->items[i], "uniqueItems"));
    }
    array.items = builder_alloc(c->builder, array.n_items, sizeof(const struct shape *));
    for (size_t i = 0; i < array.n_items; i++)
        array.items[i] = item_shape(c, set, i);
    add_rule(c, job, RULE_ARRAY)->array = array;
}

/* Distinct items must not run out before the array has its minimum. That is only known of an array
 * whose items all have one shape. Elsewhere the items are left free to repeat. */
static void check_unique(struct compiler *c, struct array_rule *array)
{
    bool alike = true;
    for (size_t i = 0; i < min_size(array->min, array->n_items); i++)
        alike &= array->items[i] == array->items[0];
    if (array->min > 1 && (!alike || shape_variety(c->builder, array->items[0]) < array->min)) {
        keyword_report(c, "uniqueItems");
        array->unique = false;
    }
}

/* Choices */

/* A schema that lists properties or items and no type allows anything, but means the obvious. */
static unsigned intended_types(struct compiler *c, const struct clauses *set)
{
    unsigned hinted = 0;
    if (keyword_in_any(c, set, "properties"))
        hinted |= TYPE_OBJECT;
    if (keyword_in_any(c, set, "items") || keyword_in_any(c, set, "prefixItems"))
        hinted |= TYPE_ARRAY;
    return set->types == TYPE_ANY && hinted ? hinted : set->types;
}

static void add_constant(struct compiler *c, struct shape_job *job, const char *text)
{
    words_add(c->builder, &job->constants, span_of(text));
}

static void add_types(struct compiler *c, struct shape_job *job, const struct clauses *set)
{
    unsigned types = intended_types(c, set);
    struct string_rule string;
    struct range range;
    if (types & TYPE_NULL)
        add_constant(c, job, "null");
    if (types & TYPE_BOOLEAN) {
        add_constant(c, job, "true");
        add_constant(c, job, "false");
    }
    if ((types & TYPE_NUMBER) && compile_number(c, set, &range))
        add_rule(c, job, RULE_NUMBER)->number = range;
    if ((types & TYPE_STRING) && compile_string(c, set, job->spelling == SPELL_PARAMETER, &string))
        add_rule(c, job, RULE_STRING)->string = string;
    if (types & TYPE_ARRAY)
        add_array(c, job, set);
    if (types & TYPE_OBJECT)
        compile_object(c, job, set);
}

/* Adds the rules of a set in which every choice has been made. */
static void add_branch(struct compiler *c, struct shape_job *job, const struct clauses *set)
{
    for (size_t i = 0; i < set->count; i++)
        keywords_audit(c, set->items[i], set->types);
    struct candidates list = clauses_candidates(c, set);
    if (list.keyword && job->spelling != SPELL_PARAMETERS) {
        compile_constants(c, set, job->spelling == SPELL_PARAMETER, &job->constants);
        return;
    }
    if (list.keyword)
        keyword_report(c, list.is_list ? "enum" : "const");
    add_types(c, job, set);
}

static bool branches_exclude(struct compiler *c, const struct clauses *set, const json_t *branches)
{
    size_t count = json_array_size(branches);
    if (count > MAX_PROOF_BRANCHES)
        return false;
    struct clauses *sets = builder_scratch(c->builder, count, sizeof *sets);
    for (size_t i = 0; i < count; i++) {
        sets[i] = *set;
        clauses_add(c, &sets[i], json_array_get(branches, i));
        for (size_t earlier = 0; earlier < i; earlier++)
            if (!clauses_exclude(c, &sets[earlier], &sets[i]))
                return false;
    }
    return true;
}

static void note_restrictions(struct compiler *c, struct shape_job *job, const struct clauses *set)
{
    job->restricted |= clauses_restricted_types(c, set);
}

typedef void branch_fn(struct compiler *c, struct shape_job *job, const struct clauses *set);

/* Makes the choices of a set in every possible way, and passes each result to `take`. Clause i
 * holds choices 2i and 2i + 1; those before `choice` have been made. */
static void make_choices(struct compiler *c, struct shape_job *job, const struct clauses *set,
                         size_t choice, branch_fn *take)
{
    if (!set->types)
        return;
    const json_t *branches = NULL;
    bool exclusive = false;
    for (; !branches && choice / 2 < set->count; choice++) {
        exclusive = choice % 2;
        branches = keyword_get(c, set->items[choice / 2], exclusive ? "oneOf" : "anyOf");
    }
    if (!branches) {
        take(c, job, set);
        return;
    }
    if (exclusive && take == add_branch && !branches_exclude(c, set, branches))
        keyword_report(c, "oneOf");
    for (size_t i = 0; i < json_array_size(branches); i++) {
        struct clauses branch = *set;
        builder_spend(c->builder, 64);
        clauses_add(c, &branch, json_array_get(branches, i));
        make_choices(c, job, &branch, choice, take);
    }
}

/* The whole */

static void compile_job(struct compiler *c, struct shape_job *job)
{
    struct clauses set = {job->key_patterns, job->types, .count = job->n_clauses};
    memcpy(set.items, job->clauses, set.count * sizeof(const json_t *));
    /* A raw string that looks like another of the parameter's types is read as that type, so it
     * must not offer a way round that type's keywords. */
    if (job->spelling == SPELL_PARAMETER)
        make_choices(c, job, &set, 0, note_restrictions);
    set.unlike = job->restricted;
    make_choices(c, job, &set, 0, add_branch);
    words_finish(c->builder, &job->constants);
    if (job->constants.count)
        add_rule(c, job, RULE_WORDS)->words = job->constants;
}

static void measure_all(struct compiler *c)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (struct shape_job *job = c->last_job; job; job = job->previous)
            changed |= shape_measure(c->builder, job->shape);
    }
}

const struct shape *compile_root(struct compiler *c, unsigned types, enum spelling spelling)
{
    struct clauses set = {.types = types};
    clauses_add(c, &set, c->root);
    const struct shape *root = shape_of(c, &set, spelling);
    for (struct shape_job *job = c->first_job; job; job = job->next)
        compile_job(c, job);
    check_names(c);
    measure_all(c);
    for (const struct shape_job *job = c->first_job; job; job = job->next)
        for (struct rule *rule = job->shape->rules; rule; rule = rule->next)
            if (rule->kind == RULE_ARRAY && rule->array.unique)
                check_unique(c, &rule->array);
    if (root->height == HEIGHT_NEVER)
        builder_refuse(c->builder,
                       "no value satisfies it, within the limits of %d levels and 64-bit numbers",
                       GRAMMAR_MAX_DEPTH);
    /* References below an $id are relative to it, but were resolved from the root. */
    if (c->has_inner_id && c->has_ref)
        keyword_report(c, "$id");
    return root;
}
