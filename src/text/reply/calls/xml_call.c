#include "text/reply/calls/xml_call.h"

#include "text/reply/calls/xml_tags.h"

bool xml_call_holds_json(const struct xml_call *x, const struct scan *s,
                         const struct call_arguments *a)
{
    return s->at < s->end && *s->at == '{' && !a->count && !x->stray.size;
}

/* Returns false if it needs more input. */
static bool read_between_values(struct xml_call *x, struct scan *s, struct call_arguments *a)
{
    const char *start = s->at;
    struct span key;
    enum scan_match match = xml_take_parameter(s, a, &key);
    if (match == MATCH_YES) {
        xml_value_start(&x->value, (struct span){start, (size_t)(s->at - start)}, key, a);
        x->in_value = true;
    }
    if (match == MATCH_NO)
        match = scan_take(s, PATTERNS("</@>"), NULL);
    if (match == MATCH_NO) {
        struct span byte = scan_next(s, 1);
        if (x->stray.size || !is_blank(*byte.data))
            bytes_append(&x->stray, byte.data, 1);
    }
    return match != MATCH_LATER;
}

enum call_progress xml_call_step(struct xml_call *x, struct scan *s, struct call_arguments *a,
                                 bool *moved)
{
    *moved = false;
    if (x->in_value) {
        enum call_progress progress = xml_value_read(&x->value, s, a);
        *moved = progress == CALL_ENDED;
        x->in_value = progress == CALL_WAITS;
        return *moved ? CALL_WAITS : progress;
    }
    if (s->state == STREAM_CUT)
        return CALL_CUT;
    if (s->state == STREAM_ENDED && s->at == s->end)
        return !x->stray.size && arguments_suffice(a) ? CALL_ENDED : CALL_CUT;
    enum scan_match end = xml_sees_call_end(*s);
    if (end == MATCH_NO)
        *moved = read_between_values(x, s, a);
    return end == MATCH_YES ? CALL_ENDED : CALL_WAITS;
}

bool xml_call_failed(const struct xml_call *x)
{
    return x->stray.failed || xml_value_failed(&x->value);
}

void xml_call_free(struct xml_call *x)
{
    bytes_free(&x->stray);
    xml_value_free(&x->value);
}
