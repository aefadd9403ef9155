/* Compiles objects: their listed keys, and the names and values of the others. */
#include <string.h>
#include <utf8proc.h>

#include "text/grammar/compiler.h"

/* Work that needs the compiled shape of some names. */
struct name_check {
    struct object_rule *rule;
    const struct shape *names; /* If it is NULL, the rule's named keys are to be counted. */
    struct span name, spelled; /* They are a listed key's, which must be among the names. */
    struct name_check *next;
};

struct object_job {
    const struct clauses *set;
    bool xml;
    struct object_rule *rule;
    struct clauses name_clauses;          /* They come from propertyNames. */
    const struct shape *names;            /* This is their shape, or NULL if any name will do. */
    struct builder_map *required, *added; /* These are sets of names. */
};

static void add_name_check(struct compiler *c, struct name_check check)
{
    check.next = c->name_checks;
    c->name_checks = builder_scratch(c->builder, 1, sizeof check);
    *c->name_checks = check;
}

/* Listed keys */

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
                                 o->xml ? builder_join(b, PARAMETER_OPEN, text, XML_KEY_CLOSE)
                                        : spell_json_string(b, text));
    key->then = property_shape(c, o, name);
    key->hash = hash_name(name);
    key->required = *builder_slot(b, &o->required, text.data, text.size);
    if (o->names)
        add_name_check(c, (struct name_check){o->rule, o->names, text, key->text, NULL});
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

static void add_listed_keys(struct compiler *c, struct object_job *o)
{
    for_each_required(c, o, mark_required);
    for (size_t i = 0; i < o->set->count; i++) {
        json_t *properties = (json_t *)keyword_get(c, o->set->items[i], "properties");
        for (void *at = json_object_iter(properties); at;
             at = json_object_iter_next(properties, at))
            add_key(c, o, json_object_iter_key(at));
    }
    for_each_required(c, o, add_key);
    words_finish(c->builder, &o->rule->keys);
}

/* Other keys. The XML format spells a name in a way of its own, so there they cannot be held to a
 * shape. */

static void find_names(struct compiler *c, struct object_job *o)
{
    struct clauses *names = &o->name_clauses;
    names->types = TYPE_STRING;
    for (size_t i = 0; i < o->set->count; i++)
        clauses_add(c, names, keyword_get(c, o->set->items[i], "propertyNames"));
    bool restricted = !names->types;
    for (size_t i = 0; i < names->count; i++)
        restricted |= !keywords_are_spent(c, names->items[i]);
    if (restricted && o->xml)
        keyword_report(c, "propertyNames");
    else if (restricted)
        o->names = shape_of(c, names, SPELL_JSON);
}

static bool has_pattern(const struct key_patterns *patterns, const char *source)
{
    for (size_t i = 0; i < patterns->count; i++)
        if (span_equals(patterns->items[i].source, source))
            return true;
    return false;
}

/* Lists the patternProperties as forbidden patterns. Returns false if they cannot be enforced. */
static bool find_patterns(struct compiler *c, const struct object_job *o, struct key_patterns *out)
{
    for (size_t i = 0; i < o->set->count; i++) {
        json_t *map = (json_t *)keyword_get(c, o->set->items[i], "patternProperties");
        for (void *at = json_object_iter(map); at; at = json_object_iter_next(map, at)) {
            const char *source = json_object_iter_key(at);
            if (has_pattern(out, source))
                continue;
            if (o->xml || out->count == MAX_KEY_PATTERNS)
                return false;
            out->items[out->count++] = (struct grammar_pattern){span_of(source), true};
            if (!patterns_automaton(c, &(struct grammar_pattern){span_of(source), false}, 1))
                return false;
        }
    }
    return true;
}

/* Adds the keys that match only the pattern of this index or, if it is past the last, none. */
static void add_named_keys(struct compiler *c, const struct object_job *o,
                           const struct key_patterns *patterns, size_t index)
{
    struct key_patterns *own = builder_scratch(c->builder, 1, sizeof *own);
    *own = *patterns;
    if (index < own->count)
        own->items[index].forbidden = false;
    struct clauses names = o->name_clauses, values;
    names.key_patterns = own->count ? own : NULL;
    clauses_of_matching(c, o->set, index < own->count ? own->items[index].source.data : NULL,
                        &values);
    o->rule->named[o->rule->n_named++] = (struct named_keys){
        .names = shape_of(c, &names, SPELL_JSON), .values = shape_of(c, &values, SPELL_JSON)};
}

/* Where properties are listed, others are valid but unwanted, unless the schema asks for them. */
static bool wants_any_other_key(struct compiler *c, const struct object_job *o, bool has_patterns)
{
    return (!keyword_in_any(c, o->set, "properties") && !has_patterns) ||
           keyword_in_any(c, o->set, "additionalProperties") || o->rule->min > o->rule->keys.count;
}

static void add_other_keys(struct compiler *c, struct object_job *o)
{
    struct object_rule *rule = o->rule;
    struct key_patterns patterns = {0};
    if (!find_patterns(c, o, &patterns)) {
        keyword_report(c, "patternProperties");
        rule->extra = property_shape(c, o, NULL);
        if (o->names)
            keyword_report(c, "propertyNames");
        return;
    }
    bool any_other = wants_any_other_key(c, o, patterns.count);
    if (!patterns.count && !o->names) {
        struct clauses values;
        clauses_of_matching(c, o->set, NULL, &values);
        if (any_other)
            rule->extra = shape_of(c, &values, o->xml ? SPELL_PARAMETER : SPELL_JSON);
        return;
    }
    rule->named = builder_alloc(c->builder, patterns.count + 1, sizeof *rule->named);
    for (size_t i = 0; i < patterns.count + any_other; i++)
        add_named_keys(c, o, &patterns, i);
    add_name_check(c, (struct name_check){.rule = rule});
}

/* The whole */

void compile_object(struct compiler *c, struct shape_job *job, const struct clauses *set)
{
    struct object_job o = {.set = set, .xml = job->spelling == SPELL_PARAMETERS};
    uint32_t min, max;
    keyword_counts(c, set, "minProperties", "maxProperties", &min, &max);
    o.rule = &add_rule(c, job, o.xml ? RULE_PARAMETERS : RULE_OBJECT)->object;
    *o.rule = (struct object_rule){.min = min, .max = max, .ordered = c->ordered};
    find_names(c, &o);
    add_listed_keys(c, &o);
    add_other_keys(c, &o);
    if (min > max || o.rule->n_required > max)
        job->shape->rules = job->shape->rules->next; /* No object fits, so the rule is taken out. */
}

static bool is_among_names(struct compiler *c, const struct name_check *check)
{
    for (const struct rule *rule = check->names->rules; rule; rule = rule->next)
        if (rule->kind == RULE_WORDS ? words_find(&rule->words, check->spelled) != NULL
                                     : string_fits(c, &rule->string, check->name))
            return true;
    return false;
}

/* Any listed key may be one of the names, so those are not counted. A minimum that cannot be shown
 * to be within reach is given up. */
static void count_names(struct compiler *c, struct object_rule *rule)
{
    size_t total = rule->keys.count;
    for (struct named_keys *named = rule->named; named < rule->named + rule->n_named; named++) {
        size_t variety = shape_variety(c->builder, named->names);
        named->n_names = variety - min_size(variety, rule->keys.count);
        total += named->n_names;
    }
    if (total < rule->min) {
        keyword_report(c, "minProperties");
        rule->min = 0;
    }
}

void check_names(struct compiler *c)
{
    static const struct shape NOTHING = {.height = HEIGHT_NEVER};
    for (const struct name_check *check = c->name_checks; check; check = check->next) {
        if (!check->names)
            count_names(c, check->rule);
        else if (!is_among_names(c, check))
            words_find(&check->rule->keys, check->spelled)->then = &NOTHING;
    }
}
