#include "text/reply/calls/head.h"

#include "text/reply/calls/xml_tags.h"

enum { MAX_HEAD_BYTES = 256 };

enum scan_match call_take_block(struct scan *s)
{
    return scan_take(s,
                     PATTERNS(CALL_OPEN " " CALL_OPEN " ", CALL_OPEN " ```json ",
                              CALL_OPEN " ```xml ", CALL_OPEN " [ ", CALL_OPEN " "),
                     NULL);
}

static bool is_filler(struct span word)
{
    static const char *const fillers[] = {
        "name",      "function",   "tool",     "invoke",        "call",          "type",
        "tool_name", "tool_call",  "tool_use", "function_name", "function_call", "functions",
        "arguments", "parameters", "args",     "input",         "params",
    };
    for (size_t i = 0; i < COUNT_OF(fillers); i++)
        if (span_equals(word, fillers[i]))
            return true;
    return false;
}

/* Whether the scan is at the arguments of a call to `function`, or at its end. */
static enum scan_match sees_arguments(struct scan s, const json_t *function)
{
    enum scan_match match = scan_sees(&s, PATTERNS("<parameter=", "<parameter name="));
    if (match == MATCH_NO)
        match = scan_sees(&s, PATTERNS("{"));
    if (match != MATCH_NO)
        return match;
    const json_t *schema = json_object_get(function, "parameters");
    match = scan_sees(&s, PATTERNS(CALL_CLOSE));
    if (match != MATCH_NO)
        return match == MATCH_YES && json_array_size(parameters_required(schema)) ? MATCH_NO
                                                                                  : match;
    struct span key;
    match = scan_take(&s, PATTERNS("<@>"), &key);
    return match == MATCH_YES && !parameter_find(schema, key).named ? MATCH_NO : match;
}

static enum scan_match take_garbled_head(struct scan *s, const struct tools *tools,
                                         struct span *name)
{
    const json_t *function = NULL;
    for (struct scan look = *s; look.at - s->at < MAX_HEAD_BYTES;) {
        enum scan_match match = function ? sees_arguments(look, function) : MATCH_NO;
        if (match == MATCH_YES)
            *s = look;
        if (match != MATCH_NO)
            return match;
        struct span word;
        match = scan_take(&look, PATTERNS("@"), &word);
        if (match == MATCH_LATER)
            return match;
        if (match == MATCH_NO) {
            if (look.at == look.end || !*look.at || !strchr("<>/{}()=:,\"' \t\r\n", *look.at++))
                return MATCH_NO;
        } else if (!function && (function = tools_find_meant(tools, word))) {
            *name = word;
        } else if (!is_filler(word)) {
            return MATCH_NO;
        }
    }
    return MATCH_NO;
}

enum scan_match call_take_head(struct scan *s, const struct tools *tools, struct call_head *out)
{
    *out = (struct call_head){HEAD_IN_OBJECT, {"", 0}};
    struct scan look = *s;
    enum scan_match match = scan_take(&look, PATTERNS("{ \"name\" : \"@\""), &out->name);
    if (match != MATCH_NO)
        return match;
    out->kind = HEAD_NAMED;
    match = scan_take(s, PATTERNS("<function=@>"), &out->name);
    if (match == MATCH_NO)
        match = take_garbled_head(s, tools, &out->name);
    if (match == MATCH_NO)
        match = xml_take_function(s, &out->name);
    if (match != MATCH_NO)
        return match;
    *out = (struct call_head){HEAD_IN_OBJECT, {"", 0}};
    return scan_sees(s, PATTERNS("{"));
}

enum scan_match call_take_bare_head(struct scan *s, const struct tools *tools,
                                    struct call_head *out)
{
    struct scan look = *s;
    out->kind = HEAD_NAMED;
    enum scan_match match =
        tools->format == CALL_FORMAT_XML ? xml_take_function(&look, &out->name) : MATCH_NO;
    if (match != MATCH_YES)
        return match;
    if (!tools_find(tools, out->name))
        return MATCH_NO;
    match = scan_sees(&look, PATTERNS(" <parameter", " " FUNCTION_CLOSE, " {"));
    if (match == MATCH_YES)
        *s = look;
    return match;
}
