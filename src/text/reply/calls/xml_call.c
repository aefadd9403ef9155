#include "text/reply/calls/xml_call.h"

#include "text/reply/calls/tools.h"

#define FUNCTION_CLOSE "</function>"
#define PARAMETER_CLOSE "</parameter>"

enum scan_match xml_take_function(struct scan *s, struct span *name)
{
    return scan_take(
        s, PATTERNS("<function=*>", "<function=*\n", "<function name=*>", "function=*>"), name);
}

static enum scan_match take_full_parameter(struct scan *s, struct span *name)
{
    return scan_take(s, PATTERNS("<parameter=*>", "<parameter=*\n", "<parameter name=*>"), name);
}

/* Also takes <path> for <parameter=path>, if the call still awaits a path. */
static enum scan_match take_parameter(struct scan *s, const struct call_arguments *a,
                                      struct span *name)
{
    enum scan_match match = take_full_parameter(s, name);
    if (match != MATCH_NO)
        return match;
    struct scan look = *s;
    match = scan_take(&look, PATTERNS("<@>"), name);
    if (match != MATCH_YES)
        return match;
    if (!arguments_await(a, *name))
        return MATCH_NO;
    *s = look;
    return MATCH_YES;
}

static enum scan_match sees_call_end(struct scan s)
{
    enum scan_match match = scan_sees(&s, PATTERNS("$", FUNCTION_CLOSE, CALL_CLOSE, CALL_OPEN));
    return match == MATCH_NO ? xml_take_function(&s, NULL) : match;
}

/* The end of a value */

static enum scan_match sees_what_follows_a_value(struct scan s, const struct call_arguments *a)
{
    struct span name;
    enum scan_match match = scan_take(&s, PATTERNS(" "), NULL);
    if (match != MATCH_YES)
        return match;
    match = sees_call_end(s);
    return match == MATCH_NO ? take_parameter(&s, a, &name) : match;
}

/* Takes </parameter>, or </path> for it. Two count as one, unless the first ends a line of the
 * value, as it would in a file of XML. */
static enum scan_match take_closing_tag(const struct xml_call *x, struct scan *s)
{
    const char *twice =
        x->line_start ? PARAMETER_CLOSE " " PARAMETER_CLOSE : PARAMETER_CLOSE PARAMETER_CLOSE;
    enum scan_match match = scan_take(s, PATTERNS(twice, PARAMETER_CLOSE), NULL);
    if (match != MATCH_NO)
        return match;
    struct span name;
    match = scan_take(s, PATTERNS("</@>"), &name);
    return match == MATCH_YES && !span_equals(name, bytes_span(&x->key).data) ? MATCH_NO : match;
}

/* With its closing tag missing, a value ends only on stronger evidence. */
static enum scan_match sees_unclosed_end(const struct xml_call *x, struct scan s,
                                         const struct call_arguments *a)
{
    enum scan_match match = scan_sees(
        &s, PATTERNS("$", FUNCTION_CLOSE " $", CALL_CLOSE " $", FUNCTION_CLOSE " " CALL_CLOSE,
                     FUNCTION_CLOSE " " CALL_OPEN, CALL_CLOSE " " CALL_OPEN));
    if (match != MATCH_NO || !x->line_start)
        return match;
    struct span name;
    match = take_full_parameter(&s, &name);
    return match == MATCH_YES && !arguments_await(a, name) ? MATCH_NO : match;
}

static enum scan_match take_value_end(const struct xml_call *x, struct scan *s,
                                      const struct call_arguments *a)
{
    struct scan look = *s;
    enum scan_match match = take_closing_tag(x, &look);
    if (match == MATCH_YES)
        match = sees_what_follows_a_value(look, a);
    if (match == MATCH_YES)
        *s = look;
    return match == MATCH_NO ? sees_unclosed_end(x, *s, a) : match;
}

/* Values */

/* A newline is held back until it is known not to be the value's last byte. */
static void pass_text(struct xml_call *x, struct scan *s, struct call_arguments *a)
{
    if (x->newline_held)
        arguments_text(a, (struct span){"\n", 1});
    x->newline_held = x->line_start = *s->at == '\n';
    size_t size = 1;
    while (!x->newline_held && s->at + size < s->end && s->at[size] != '\n' && s->at[size] != '<')
        size++;
    struct span text = scan_next(s, size);
    if (!x->newline_held)
        arguments_text(a, text);
}

/* False if it needs more input. */
static bool read_value(struct xml_call *x, struct scan *s, struct call_arguments *a)
{
    enum scan_match end = take_value_end(x, s, a);
    if (end == MATCH_NO)
        pass_text(x, s, a);
    if (end == MATCH_YES) {
        arguments_end_text(a);
        x->place = BETWEEN_VALUES;
    }
    return end != MATCH_LATER;
}

static void start_value(struct xml_call *x, struct scan *s, struct span name,
                        struct call_arguments *a)
{
    bytes_truncate(&x->key, 0);
    bytes_append(&x->key, name.data, name.size);
    arguments_key(a, name);
    x->line_start = s->at[-1] == '\n'; /* the tag had that for its bracket */
    x->place = x->line_start ? IN_VALUE : VALUE_START;
    x->newline_held = false;
}

/* False if it needs more input. */
static bool read_between(struct xml_call *x, struct scan *s, struct call_arguments *a)
{
    struct span name;
    enum scan_match match = take_parameter(s, a, &name);
    if (match == MATCH_YES)
        start_value(x, s, name, a);
    if (match == MATCH_NO)
        match = scan_take(s, PATTERNS(PARAMETER_CLOSE), NULL);
    if (match == MATCH_NO) {
        struct span byte = scan_next(s, 1);
        if (x->stray.size || !is_blank(*byte.data))
            bytes_append(&x->stray, byte.data, 1);
    }
    return match != MATCH_LATER;
}

enum xml_progress xml_call_read(struct xml_call *x, struct scan *s, struct call_arguments *a)
{
    for (bool moved = true; moved && !scan_waits(s);) {
        if (x->place == VALUE_START) {
            x->line_start = scan_take(s, PATTERNS("\n"), NULL) == MATCH_YES;
            x->place = IN_VALUE;
        } else if (x->place == IN_VALUE) {
            moved = read_value(x, s, a);
        } else {
            enum scan_match end = sees_call_end(*s);
            if (end != MATCH_NO)
                return end == MATCH_YES ? XML_ENDED : XML_WAITS;
            if (*s->at == '{' && !a->count && !x->stray.size)
                return XML_HOLDS_JSON;
            moved = read_between(x, s, a);
        }
    }
    return XML_WAITS;
}
