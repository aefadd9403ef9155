/* Compiles strings, numbers and constants. */
#include <float.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

#include "base/json.h"
#include "base/utf8.h"
#include "text/grammar/compiler.h"

/* What would end a raw value early, or has no place in text. A plain token (index.h) cannot
 * complete any of these. */
static const char NOT_RAW[] =
    "</parameter>|" XML_KEY_OPEN "|</function>|</?tool_call>|[\\x01-\\x08\\x0b\\x0c\\x0e-\\x1f]";

/* Strings */

struct patterns {
    struct grammar_pattern items[2 * MAX_CLAUSES + 2];
    size_t count;
};

/* Schemas repeat their patterns and formats, so each combination is built once. */
static const struct automaton *find_automaton(struct compiler *c, const struct patterns *patterns)
{
    struct built {
        const struct automaton *automaton;
        struct builder_map *longer; /* by the next pattern */
        bool tried;
    } *built = NULL;
    for (size_t i = 0; i < patterns->count; i++) {
        struct grammar_pattern p = patterns->items[i];
        struct span key = builder_join(c->builder, p.forbidden ? "-" : "+", p.source, "");
        void **slot =
            builder_slot(c->builder, built ? &built->longer : &c->automata, key.data, key.size);
        built = *slot = *slot ? *slot : builder_new(c->builder, struct built);
    }
    if (!built)
        return NULL;
    if (!built->tried)
        built->automaton = automaton_build(c->builder, patterns->items, patterns->count);
    built->tried = true;
    return built->automaton;
}

static void add_pattern(struct patterns *patterns, struct span source, bool forbidden)
{
    patterns->items[patterns->count++] = (struct grammar_pattern){source, forbidden};
}

/* Narrows the rule's automaton by one more pattern, if that can be done. */
static bool try_pattern(struct compiler *c, struct patterns *patterns, struct span source,
                        struct string_rule *rule)
{
    add_pattern(patterns, source, false);
    const struct automaton *automaton = find_automaton(c, patterns);
    if (!automaton) {
        patterns->count--;
        return false;
    }
    rule->automaton = automaton;
    rule->open = false;
    return true;
}

bool compile_string(struct compiler *c, const struct clauses *set, bool raw,
                    struct string_rule *out)
{
    *out = (struct string_rule){.open = true, .raw = raw};
    keyword_counts(c, set, "minLength", "maxLength", &out->min, &out->max);

    struct patterns patterns;
    patterns.count = 0;
    if (raw) {
        add_pattern(&patterns, span_of(NOT_RAW), true);
        out->automaton = find_automaton(c, &patterns);
    }
    char long_enough[32];
    snprintf(long_enough, sizeof long_enough, "^[^]{%u}", (unsigned)out->min);
    if (out->min)
        add_pattern(&patterns, span_of(long_enough), false);

    for (size_t i = 0; i < set->count; i++) {
        const json_t *pattern = keyword_get(c, set->items[i], "pattern");
        const char *format = json_string_value(keyword_get(c, set->items[i], "format"));
        const char *source = format ? format_pattern(format) : NULL;
        if (format && !(source && try_pattern(c, &patterns, span_of(source), out)))
            keyword_report(c, builder_join(c->builder, "format: ", span_of(format), "").data);
        if (pattern && !try_pattern(c, &patterns, json_span(pattern), out))
            keyword_report(c, "pattern");
    }
    return out->min <= out->max &&
           (!out->automaton || out->automaton->distance[AUTOMATON_START] <= out->max);
}

static bool string_fits(struct compiler *c, const struct string_rule *rule, struct span text)
{
    builder_spend(c->builder, 4 * text.size);
    uint16_t state = AUTOMATON_START;
    size_t length = 0;
    for (size_t at = 0; at < text.size; length++) {
        int32_t code;
        utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)text.data + at,
                                                 (utf8proc_ssize_t)(text.size - at), &code);
        if (size <= 0)
            return false;
        at += (size_t)size;
        if (rule->automaton)
            state = automaton_next(rule->automaton, state, (uint32_t)code);
    }
    return length >= rule->min && length <= rule->max &&
           (!rule->automaton || !rule->automaton->distance[state]);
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
    size_t capacity = 6 * text.size + 2; /* the longest escape has six bytes */
    char *data = builder_alloc(b, capacity + 1, 1);
    json_t *string = json_stringn(text.data, text.size);
    size_t size = json_dumpb(string, data, capacity, JSON_ENCODE_ANY);
    json_decref(string);
    if (!size)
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

void compile_constants(struct compiler *c, const struct clauses *set, struct candidates list,
                       bool raw, struct words *out)
{
    struct string_rule string = {0};
    struct range range;
    bool has_strings = (set->types & TYPE_STRING) && compile_string(c, set, raw, &string);
    bool has_numbers = compile_number(c, set, &range);
    for (size_t i = 0; i < list.count; i++) {
        const json_t *value = candidate(list, i), *number = json_approximate(value);
        if (!clauses_list_value(c, set, value, list.keyword) ||
            (json_is_string(value) &&
             !(has_strings && string_fits(c, &string, json_span(value)))) ||
            (json_is_number(number) && !(has_numbers && range_has(&range, number))))
            continue;
        if (json_is_array(value) || json_is_object(number))
            report_unchecked(c, set, value);
        words_add(c->builder, out,
                  raw && json_is_string(value) ? builder_join(c->builder, "", json_span(value), "")
                                               : spell_json(c->builder, value));
    }
}
