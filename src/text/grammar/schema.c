/* Compiles choices, arrays and objects. Shapes wait in a queue, so depth costs no stack. */
#include <string.h>
#include <utf8proc.h>

#include "text/grammar/compiler.h"

enum { MAX_PROOF_BRANCHES = 400 };

struct shape_job {
    struct shape shape;
    enum spelling spelling;
    struct words constants; /* of all its branches, which share one rule */
    size_t n_rules;
    struct shape_job *next, *previous;

    unsigned types, n_clauses;
    const json_t *clauses[];
};

/* The shape of a set, whose rules may not have been compiled yet. */
static const struct shape *shape_of(struct compiler *c, const struct clauses *set,
                                    enum spelling spelling)
{
    uintptr_t key[MAX_CLAUSES + 1] = {set->types << 2 | spelling};
    for (size_t i = 0; i < set->count; i++)
        key[i + 1] = (uintptr_t)set->items[i];
    void **slot = builder_slot(c->builder, &c->shapes, key, (set->count + 1) * sizeof *key);
    if (*slot)
        return *slot;

    size_t size = set->count * sizeof(const json_t *);
    struct shape_job *job = builder_alloc(c->builder, 1, sizeof *job + size);
    job->shape.height = HEIGHT_NEVER;
    job->spelling = spelling;
    job->types = set->types;
    job->n_clauses = set->count;
    memcpy(job->clauses, set->items, size);
    job->previous = c->last_job;
    *(c->last_job ? &c->last_job->next : &c->first_job) = job;
    c->last_job = job;
    return *slot = &job->shape;
}

static struct rule *add_rule(struct compiler *c, struct shape_job *job, enum rule_kind kind)
{
    if (++job->n_rules > GRAMMAR_MAX_READINGS)
        builder_refuse(c->builder, "one value has more than the limit of %d alternatives",
                       GRAMMAR_MAX_READINGS);
    return shape_add(c->builder, &job->shape, kind);
}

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
    for (size_t i = 0; i < set->count; i++)
        array.n_items =
            max_size(array.n_items, json_array_size(tuple_of(c, set->items[i], &rest)) + 1);
    array.items = builder_alloc(c->builder, array.n_items, sizeof(const struct shape *));
    for (size_t i = 0; i < array.n_items; i++)
        array.items[i] = item_shape(c, set, i);
    add_rule(c, job, RULE_ARRAY)->array = array;
}

/* Objects */

struct object_job {
    const struct clauses *set;
    bool xml;
    struct object_rule *rule;
    struct builder_map *required, *added; /* sets of names */
};

static const struct shape *property_shape(struct compiler *c, const struct object_job *o,
                                          const char *name)
{
    struct clauses property;
    clauses_of_property(c, o->set, name, &property);
    return shape_of(c, &property, o->xml ? SPELL_PARAMETER : SPELL_JSON);
}

static uint64_t hash_name(const char *name)
{
    uint64_t hash = 0;
    int32_t code;
    for (utf8proc_ssize_t size;
         *name && (size = utf8proc_iterate((const uint8_t *)name, -1, &code)) > 0; name += size)
        hash = hash_more(hash, (uint32_t)code);
    return hash;
}

static void add_key(struct compiler *c, struct object_job *o, const char *name)
{
    struct builder *b = c->builder;
    struct span text = span_of(name);
    void **added = builder_slot(b, &o->added, text.data, text.size);
    if (*added)
        return;
    *added = o->rule;
    struct word *key = words_add(b, &o->rule->keys,
                                 o->xml ? builder_join(b, XML_KEY_OPEN, text, XML_KEY_CLOSE)
                                        : spell_json_string(b, text));
    key->then = property_shape(c, o, name);
    key->hash = hash_name(name);
    key->required = *builder_slot(b, &o->required, text.data, text.size);
    key->rank = o->rule->n_required;
    o->rule->n_required += key->required;
}

static void mark_required(struct compiler *c, struct object_job *o, const char *name)
{
    *builder_slot(c->builder, &o->required, name, strlen(name)) = o->rule;
}

static void for_each_required(struct compiler *c, struct object_job *o,
                              void (*visit)(struct compiler *, struct object_job *, const char *))
{
    for (size_t i = 0; i < o->set->count; i++) {
        const json_t *required = keyword_get(c, o->set->items[i], "required");
        for (size_t r = 0; r < json_array_size(required); r++) {
            const char *name = json_string_value(json_array_get(required, r));
            if (name)
                visit(c, o, name);
            else
                keyword_report(c, "required");
        }
    }
}

/* Where properties are listed, others are valid but unwanted, unless the schema speaks of them. */
static bool wants_other_keys(struct compiler *c, const struct clauses *set)
{
    return !keyword_in_any(c, set, "properties") ||
           keyword_in_any(c, set, "additionalProperties") ||
           keyword_in_any(c, set, "patternProperties");
}

static void add_object(struct compiler *c, struct shape_job *job, const struct clauses *set)
{
    bool xml = job->spelling == SPELL_PARAMETERS;
    struct object_rule *rule = &add_rule(c, job, xml ? RULE_PARAMETERS : RULE_OBJECT)->object;
    struct object_job o = {.set = set, .xml = xml, .rule = rule};
    for_each_required(c, &o, mark_required);
    for (size_t i = 0; i < set->count; i++) {
        json_t *properties = (json_t *)keyword_get(c, set->items[i], "properties");
        for (void *at = json_object_iter(properties); at;
             at = json_object_iter_next(properties, at))
            add_key(c, &o, json_object_iter_key(at));
    }
    for_each_required(c, &o, add_key);
    words_finish(c->builder, &rule->keys);
    rule->ordered = c->ordered;
    rule->extra = wants_other_keys(c, set) ? property_shape(c, &o, NULL) : NULL;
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
        add_object(c, job, set);
}

/* Adds the rules of a set in which every choice has been made. */
static void add_branch(struct compiler *c, struct shape_job *job, const struct clauses *set)
{
    for (size_t i = 0; i < set->count; i++)
        keywords_audit(c, set->items[i], set->types);
    struct candidates list = clauses_candidates(c, set);
    if (list.keyword && job->spelling != SPELL_PARAMETERS) {
        compile_constants(c, set, list, job->spelling == SPELL_PARAMETER, &job->constants);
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
    struct clauses *sets = builder_alloc(c->builder, count, sizeof *sets);
    for (size_t i = 0; i < count; i++) {
        sets[i] = *set;
        clauses_add(c, &sets[i], json_array_get(branches, i));
        for (size_t earlier = 0; earlier < i; earlier++)
            if (!clauses_exclude(c, &sets[earlier], &sets[i]))
                return false;
    }
    return true;
}

/* Makes the choices of a set in every possible way. Clause i holds choices 2i and 2i + 1; those
 * before `choice` have been made. */
static void add_choices(struct compiler *c, struct shape_job *job, const struct clauses *set,
                        size_t choice)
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
        add_branch(c, job, set);
        return;
    }
    if (exclusive && !branches_exclude(c, set, branches))
        keyword_report(c, "oneOf");
    for (size_t i = 0; i < json_array_size(branches); i++) {
        struct clauses branch = *set;
        builder_spend(c->builder, 64);
        clauses_add(c, &branch, json_array_get(branches, i));
        add_choices(c, job, &branch, choice);
    }
}

/* The whole */

static void compile_job(struct compiler *c, struct shape_job *job)
{
    struct clauses set = {.types = job->types, .count = job->n_clauses};
    memcpy(set.items, job->clauses, set.count * sizeof(const json_t *));
    add_choices(c, job, &set, 0);
    words_finish(c->builder, &job->constants);
    if (job->constants.count)
        add_rule(c, job, RULE_WORDS)->words = job->constants;
}

static void measure_all(struct compiler *c)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (struct shape_job *job = c->last_job; job; job = job->previous)
            changed |= shape_measure(c->builder, &job->shape);
    }
}

const struct shape *compile_root(struct compiler *c, unsigned types, enum spelling spelling)
{
    struct clauses set = {.types = types};
    clauses_add(c, &set, c->root);
    const struct shape *root = shape_of(c, &set, spelling);
    for (struct shape_job *job = c->first_job; job; job = job->next)
        compile_job(c, job);
    measure_all(c);
    if (root->height == HEIGHT_NEVER)
        builder_refuse(c->builder,
                       "no value satisfies it, within the limits of %d levels and 64-bit numbers",
                       GRAMMAR_MAX_DEPTH);
    /* References below an $id are relative to it, but were resolved from the root. */
    if (c->has_inner_id && c->has_ref)
        keyword_report(c, "$id");
    return root;
}
