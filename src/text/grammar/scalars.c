/* Compiles strings, numbers and constants. */
#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/utf8.h"
#include "text/grammar/compiler.h"

/* What a raw value must not hold, lest the reply's reader (text/reply/calls/xml_value.h) end it
 * early: a </parameter> that matches no opening tag, followed by a parameter or the call's end.
 * Nor may any tag follow one that is laid out like the value's own, so that a model which errs
 * there is led back to the call and not left in the value. Opening tags are counted two deep. No
 * plain token (index.h) can complete any of this. */
#define OPENING "<parameter[=> ]"
#define CLOSING PARAMETER_CLOSE
#define INNER OPENING "((?!" CLOSING ")[^])*" CLOSING
#define NO_TAG "(?!" OPENING "|" CLOSING ")[^]"
#define BALANCED "(" NO_TAG "|" CLOSING "|" OPENING "(" NO_TAG "|" INNER ")*" CLOSING ")*"
#define SEQUEL "[ \\t\\r\\n]*(" PARAMETER_OPEN "|</function>|</tool_call>)"
static const char ENDS_RAW[] = "^" BALANCED "(" CLOSING SEQUEL "|" XML_VALUE_CLOSE "<)";

/* Strings */

static void add_pattern(struct patterns *patterns, struct span source, bool forbidden)
{
    patterns->items[patterns->count++] = (struct grammar_pattern){source, forbidden};
}

/* Narrows the rule by the patterns from `first` on, or takes them back if that cannot be done. */
static bool apply_patterns(struct compiler *c, struct patterns *patterns, size_t first,
                           struct string_rule *rule)
{
    const struct automaton *automaton = patterns_automaton(c, patterns->items, patterns->count);
    if (!automaton) {
        patterns->count = first;
        return false;
    }
    rule->automaton = automaton;
    rule->open = false;
    c->has_patterns = true;
    return true;
}

static bool try_pattern(struct compiler *c, struct patterns *patterns, struct span source,
                        struct string_rule *rule)
{
    add_pattern(patterns, source, false);
    return apply_patterns(c, patterns, patterns->count - 1, rule);
}

/* A pattern that starts like ^(?=.{1,253}$) or ^(?=.{1,253}\.?$) bounds the length. An automaton
 * would need its states over again for each length, so the bound is moved to the rule. */
static struct span take_length_bound(struct builder *b, struct span source, uint32_t *max)
{
    static const char START[] = "^(?=.{", DIGITS[] = "0123456789";
    if (strncmp(source.data, START, strlen(START)) != 0)
        return source;
    const char *comma = source.data + strlen(START);
    comma += strspn(comma, DIGITS);
    if (*comma != ',')
        return source;
    const char *rest = comma + 1 + strspn(comma + 1, DIGITS);
    if (rest == comma + 1 || (strncmp(rest, "}$)", 3) != 0 && strncmp(rest, "}\\.?$)", 6) != 0))
        return source;
    unsigned long long bound = strtoull(comma + 1, NULL, 10);
    *max = bound < *max ? (uint32_t)bound : *max;
    size_t head = (size_t)(comma + 1 - source.data),
           tail = source.size - (size_t)(rest - source.data);
    char *shorter = builder_scratch(b, head + tail, 1);
    memcpy(shorter, source.data, head);
    memcpy(shorter + head, rest, tail);
    return (struct span){shorter, head + tail};
}

static bool has_strings(const struct string_rule *rule)
{
    return rule->min <= rule->max &&
           (!rule->automaton || rule->automaton->distance[AUTOMATON_START] <= rule->max);
}

/* A schema that has a pattern too, as Zod writes them, has spelled out what it means by the format.
 * So the format then yields if it is unknown, or cannot be had together with the pattern. */
static void apply_format(struct compiler *c, struct patterns *patterns, const char *name,
                         bool has_pattern, struct string_rule *rule)
{
    if (has_pattern && !strcmp(name, "base64url"))
        return; /* Pydantic's has padding, and Zod's has none. */
    const struct string_format *format = format_find(name);
    struct string_rule narrowed = *rule;
    size_t count = patterns->count;
    if (format && format->max_length && format->max_length < narrowed.max)
        narrowed.max = format->max_length;
    bool applied = format && (!format->pattern ||
                              try_pattern(c, patterns, span_of(format->pattern), &narrowed));
    if (applied && (!has_pattern || has_strings(&narrowed)))
        *rule = narrowed;
    else if (has_pattern)
        patterns->count = count;
    else
        keyword_report(c, builder_join(c->builder, "format: ", span_of(name), "").data);
}

static bool apply_clause_patterns(struct compiler *c, const struct clauses *set,
                                  struct patterns *patterns, struct string_rule *rule)
{
    bool any = false;
    for (size_t i = 0; i < set->count; i++) {
        const json_t *pattern = keyword_get(c, set->items[i], "pattern");
        if (!pattern)
            continue;
        if (try_pattern(c, patterns, take_length_bound(c->builder, json_span(pattern), &rule->max),
                        rule))
            any = true;
        else
            keyword_report(c, "pattern");
    }
    return any;
}

static void apply_key_patterns(struct compiler *c, const struct key_patterns *keys,
                               struct patterns *patterns, struct string_rule *rule)
{
    for (size_t i = 0; i < keys->count; i++)
        add_pattern(patterns, keys->items[i].source, keys->items[i].forbidden);
    if (!apply_patterns(c, patterns, patterns->count - keys->count, rule))
        keyword_report(c, "patternProperties");
}

/* These cover all that text/reply/calls/typed.h reads as each type. For arrays and objects they
 * also cover some text that only starts and ends like JSON. */
#define GAP "[ \\t-\\r]*"
#define WHOLE(pattern) "^" GAP "(" pattern ")" GAP "$"
static const struct {
    unsigned types;
    const char *pattern;
} LOOKS[] = {
    {TYPE_BOOLEAN, WHOLE("[Tt]rue|[Ff]alse")},
    {TYPE_NUMBER, WHOLE("-?(0|[1-9]\\d*)(\\.\\d+)?([eE][-+]?\\d+)?")},
    {TYPE_ARRAY, WHOLE("\\[" GAP "(([-\\d\"\\[{]|true|false|null)[^]*)?\\]")},
    {TYPE_OBJECT, WHOLE("\\{" GAP "(\"[^]*)?\\}")},
};

/* Keeps a raw string from looking like any of the types. */
static void forbid_looks(struct compiler *c, unsigned types, struct patterns *patterns,
                         struct string_rule *rule)
{
    const size_t first = patterns->count;
    for (size_t i = 0; i < COUNT_OF(LOOKS); i++)
        if (types & LOOKS[i].types)
            add_pattern(patterns, span_of(LOOKS[i].pattern), true);
    if (!apply_patterns(c, patterns, first, rule))
        keyword_report(c, "(another type's keywords beside a string)");
}

bool compile_string(struct compiler *c, const struct clauses *set, bool raw,
                    struct string_rule *out)
{
    *out = (struct string_rule){.open = true, .raw = raw};
    keyword_counts(c, set, "minLength", "maxLength", &out->min, &out->max);

    c->has_content_schema |= keyword_in_any(c, set, "contentSchema");

    struct patterns patterns;
    patterns.count = 0;
    if (raw) {
        /* Beside other patterns, a plainer one keeps the automaton small. */
        add_pattern(&patterns, span_of(CLOSING), true);
        out->automaton =
            patterns_automaton(c, &(struct grammar_pattern){span_of(ENDS_RAW), true}, 1);
        if (!out->automaton)
            builder_refuse(c->builder, "too large to compile; simplify it");
    }
    char long_enough[32];
    snprintf(long_enough, sizeof long_enough, "^[^]{%u}", (unsigned)out->min);
    if (out->min)
        add_pattern(&patterns, span_of(long_enough), false);

    if (set->key_patterns)
        apply_key_patterns(c, set->key_patterns, &patterns, out);
    bool has_pattern = apply_clause_patterns(c, set, &patterns, out);
    for (size_t i = 0; i < set->count; i++) {
        const char *format = json_string_value(keyword_get(c, set->items[i], "format"));
        if (format)
            apply_format(c, &patterns, format, has_pattern, out);
    }
    if (raw && set->unlike)
        forbid_looks(c, set->unlike, &patterns, out);
    return has_strings(out);
}

/* Numbers */

static void add_bounds(struct compiler *c, const json_t *clause, struct range *range)
{
    const json_t *min = keyword_get(c, clause, "minimum"), *max = keyword_get(c, clause, "maximum");
    const json_t *above = keyword_get(c, clause, "exclusiveMinimum");
    const json_t *below = keyword_get(c, clause, "exclusiveMaximum");
    const json_t *step = keyword_get(c, clause, "multipleOf");
    if (min || max || above || below || step)
        builder_spend(c->builder, 1024);
    if (min)
        range_raise_min(range, min, json_is_true(above));
    if (max)
        range_lower_max(range, max, json_is_true(below));
    if (json_is_number(above))
        range_raise_min(range, above, true);
    if (json_is_number(below))
        range_lower_max(range, below, true);
    if (step && !range_require_multiple(range, step))
        keyword_report(c, "multipleOf");
}

bool compile_number(struct compiler *c, const struct clauses *set, struct range *out)
{
    *out = range_all(!(set->types & TYPE_FRACTION));
    for (size_t i = 0; i < set->count; i++)
        add_bounds(c, set->items[i], out);
    return range_meets(out, -DECIMAL_MAX, DECIMAL_MAX);
}

/* Constants */

static struct span dump(struct builder *b, const json_t *value, int digits)
{
    size_t flags = JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits);
    size_t size = json_dumpb(value, NULL, 0, flags);
    builder_spend(b, 256 + 16 * size);
    char *text = builder_alloc(b, size + 1, 1);
    if (!size || json_dumpb(value, text, size, flags) != size)
        builder_fail_nomem(b);
    text[size] = 0;
    return (struct span){text, json_unwrap_verbatim(text)};
}

/* Jansson would write 0.1 with 17 digits. */
static struct span spell_json(struct builder *b, const json_t *value)
{
    struct span text = dump(b, value, DBL_DIG);
    json_t *read;
    if (json_parse_exact(text, JSON_ALLOW_NUL, &read, NULL) == TRIT_E_NOMEM)
        builder_fail_nomem(b);
    bool exact = json_equal(read, value);
    json_decref(read);
    return exact ? text : dump(b, value, DBL_DECIMAL_DIG);
}

struct span spell_json_string(struct builder *b, struct span text)
{
    if (utf8_valid_prefix(text) < text.size)
        builder_refuse(b, "a name is not UTF-8");
    json_t *string = json_stringn(text.data, text.size);
    size_t size = json_dumpb(string, NULL, 0, JSON_ENCODE_ANY);
    json_decref(string); /* The builder may jump away, so no value is held across its calls. */
    char *data = builder_alloc(b, size + 1, 1);
    string = json_stringn(text.data, text.size);
    bool written = size && json_dumpb(string, data, size, JSON_ENCODE_ANY) == size;
    json_decref(string);
    if (!written)
        builder_fail_nomem(b);
    return (struct span){data, size};
}

/* The keywords of arrays and objects are not checked against a constant. */
static void report_unchecked(struct compiler *c, const struct clauses *set, const json_t *value)
{
    builder_spend(c->builder, 256 * set->count);
    for (size_t i = 0; i < set->count; i++)
        if (keywords_restrict(set->items[i], json_is_array(value) ? TYPE_ARRAY : TYPE_OBJECT))
            keyword_report(c, "(keywords beside enum or const)");
}

void compile_constants(struct compiler *c, const struct clauses *set, bool raw, struct words *out)
{
    struct candidates list = clauses_candidates(c, set);
    struct string_rule string = {0};
    struct range range;
    bool any_string = (set->types & TYPE_STRING) && compile_string(c, set, raw, &string);
    bool any_number = compile_number(c, set, &range);
    for (size_t i = 0; i < list.count; i++) {
        const json_t *value = candidate(list, i), *number = json_approximate(value);
        if (!clauses_list_value(c, set, value, list.keyword) ||
            (json_is_string(value) && !(any_string && string_fits(c, &string, json_span(value)))) ||
            (json_is_number(number) && !(any_number && range_has(&range, number))))
            continue;
        if (json_is_array(value) || json_is_object(number))
            report_unchecked(c, set, value);
        words_add(c->builder, out,
                  raw && json_is_string(value) ? builder_join(c->builder, "", json_span(value), "")
                                               : spell_json(c->builder, value));
    }
}
