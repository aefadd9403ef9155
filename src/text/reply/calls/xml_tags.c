#include "text/reply/calls/xml_tags.h"

enum scan_match xml_take_function(struct scan *s, struct span *name)
{
    return scan_take(
        s, PATTERNS("<function=*>", "<function=*\n", "<function name=*>", "function=*>"), name);
}

enum scan_match xml_take_parameter(struct scan *s, const struct call_arguments *a,
                                   struct span *name)
{
    enum scan_match match =
        scan_take(s, PATTERNS("<parameter=*>", "<parameter=*\n", "<parameter name=*>"), name);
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

enum scan_match xml_sees_call_end(struct scan s)
{
    enum scan_match match = scan_sees(&s, PATTERNS(FUNCTION_CLOSE, CALL_CLOSE, CALL_OPEN));
    return match == MATCH_NO ? xml_take_function(&s, NULL) : match;
}
