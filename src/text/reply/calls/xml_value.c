#include "text/reply/calls/xml_value.h"

#include "text/reply/calls/xml_tags.h"

/* Each fallback has the rest of the reply read again. This keeps the total work linear. */
enum { MAX_BYTES_REREAD = 16 << 20 };

/* What a tag within the value would mean as its end. */
struct boundary {
    enum { BOUNDARY_NONE, BOUNDARY_GUESSED, BOUNDARY_POSSIBLE, BOUNDARY_CERTAIN } kind;
    size_t tag_size;         /* It is 0 if the closing tag is missing. */
    struct span next_key;    /* It is empty if the call ends here. */
    size_t depth, key_depth; /* These are the value's depths after the tag. */
    bool is_own;             /* The tag is a </parameter> that matches nothing within the value. */
};

void xml_value_start(struct xml_value *v, struct span tag, struct span key,
                     struct call_arguments *a)
{
    struct scan s = scan_of(tag);
    bool ends_line = tag.data[tag.size - 1] == '\n'; /* The model wrote that for the bracket. */
    v->search = (struct xml_search){
        .started = ends_line,
        .own_lines = ends_line,
        .misspelt = scan_sees(&s, PATTERNS("<parameter=")) != MATCH_YES,
        .last = tag.data[tag.size - 1],
    };
    bytes_set(&v->key, key);
    arguments_key(a, key);
}

/* Boundaries */

/* Judges a closing tag by what follows it. Only the templates' own spellings make it certain. */
static enum scan_match judge_sequel(struct scan s, const struct call_arguments *a,
                                    struct boundary *b)
{
    enum scan_match match = scan_take(&s, PATTERNS(" "), NULL);
    if (match != MATCH_YES)
        return match;
    b->kind = BOUNDARY_CERTAIN;
    match = scan_take(&s, PATTERNS("<parameter=*>", FUNCTION_CLOSE), &b->next_key);
    if (match != MATCH_NO)
        return match;
    b->kind = BOUNDARY_POSSIBLE;
    match = xml_take_parameter(&s, a, &b->next_key);
    if (match != MATCH_NO)
        return match;
    b->next_key.size = 0;
    match = xml_sees_call_end(s);
    if (match != MATCH_NO)
        return match;
    return scan_sees(&s, PATTERNS("$", "</@> " FUNCTION_CLOSE, "</@> " CALL_CLOSE));
}

/* Judges an end that has no </parameter> by the parameter that follows it. */
static enum scan_match judge_next_key(const struct call_arguments *a, struct boundary *b)
{
    b->kind = arguments_require(a, b->next_key) ? BOUNDARY_POSSIBLE : BOUNDARY_GUESSED;
    return arguments_await(a, b->next_key) ? MATCH_YES : MATCH_NO;
}

/* Whether the tag around a key starts the line after the closing tag, if the value's tags have
 * lines of their own. */
static bool is_laid_out(const struct xml_search *at, struct span key)
{
    const char *tag = key.data;
    while (*tag != '<')
        tag--;
    return !at->own_lines || (tag[-1] == '\n' && tag[-2] == '>');
}

/* Judges </parameter>, or </path> for it, which `s` is just past. */
static enum scan_match judge_closing_tag(const struct xml_value *v, struct scan s, bool proper,
                                         const struct call_arguments *a, struct boundary *b)
{
    const struct xml_search *at = &v->search;
    bool matched = proper && at->depth;
    b->depth -= matched;
    b->is_own = proper && !matched;
    if (!proper && at->key_depth) {
        b->key_depth--;
        return MATCH_NO;
    }
    enum scan_match match = judge_sequel(s, a, b);
    if (match != MATCH_YES)
        return match;
    if (!at->depth && (at->misspelt || (proper && b->kind == BOUNDARY_CERTAIN)))
        b->kind = BOUNDARY_CERTAIN;
    else if (matched && at->own_lines && at->last != '\n')
        return MATCH_NO; /* It is laid out like the tag that it matches, not like the value's. */
    else if (!proper && b->next_key.size)
        return judge_next_key(a, b);
    else if (b->next_key.size && !(arguments_await(a, b->next_key) && is_laid_out(at, b->next_key)))
        b->kind = BOUNDARY_GUESSED;
    else
        b->kind = BOUNDARY_POSSIBLE;
    return MATCH_YES;
}

/* Judges a tag that would end the value if the model had left out the closing tag. */
static enum scan_match judge_other_tag(const struct xml_value *v, struct scan s,
                                       const struct call_arguments *a, struct boundary *b)
{
    if (v->search.last != '\n' && v->search.own_lines)
        return MATCH_NO;
    b->kind = BOUNDARY_POSSIBLE;
    enum scan_match match =
        scan_sees(&s, PATTERNS(FUNCTION_CLOSE " $", CALL_CLOSE " $", FUNCTION_CLOSE " " CALL_CLOSE,
                               FUNCTION_CLOSE " " CALL_OPEN, CALL_CLOSE " " CALL_OPEN));
    if (match == MATCH_NO)
        match = scan_take(&s, PATTERNS("<parameter=*>"), &b->next_key);
    return match == MATCH_YES && b->next_key.size ? judge_next_key(a, b) : match;
}

/* No line of a number, an array or the like starts with a tag, and no scalar holds one at all. */
static bool cannot_hold_tag(const struct xml_value *v, const struct call_arguments *a)
{
    return a->types && !(a->types & TYPE_STRING) &&
           (v->search.last == '\n' || !(a->types & (TYPE_ARRAY | TYPE_OBJECT)));
}

static enum scan_match sees_key_tag(const struct xml_value *v, struct scan s)
{
    struct span name;
    enum scan_match match = scan_take(&s, PATTERNS("<@>", "<@\\ "), &name);
    return match == MATCH_YES && !span_equals(name, bytes_span(&v->key).data) ? MATCH_NO : match;
}

/* Judges the tag that the scan is at. False if that needs more input. */
static bool judge_tag(const struct xml_value *v, struct scan s, const struct call_arguments *a,
                      struct boundary *b)
{
    *b = (struct boundary){.depth = v->search.depth, .key_depth = v->search.key_depth};
    enum scan_match opens = scan_sees(&s, PATTERNS("<parameter=", "<parameter>", "<parameter\\ "));
    enum scan_match opens_key = sees_key_tag(v, s);
    struct scan after = s;
    struct span name = {0};
    enum scan_match match = scan_take(&after, PATTERNS("</@>"), &name);
    if (opens == MATCH_LATER || opens_key == MATCH_LATER || match == MATCH_LATER)
        return false;
    bool proper = span_equals(name, "parameter");
    if (match == MATCH_YES && (proper || span_equals(name, bytes_span(&v->key).data))) {
        b->tag_size = (size_t)(after.at - s.at);
        match =
            proper && cannot_hold_tag(v, a) ? MATCH_YES : judge_closing_tag(v, after, proper, a, b);
    } else {
        match = judge_other_tag(v, s, a, b);
        b->depth += opens == MATCH_YES;
        b->key_depth += opens_key == MATCH_YES;
    }
    if (match != MATCH_YES)
        b->kind = BOUNDARY_NONE;
    else if (cannot_hold_tag(v, a))
        b->kind = BOUNDARY_CERTAIN;
    return match != MATCH_LATER;
}

/* The fallback */

/* The first possible end is the fallback, until a later closing tag would make no sense after it:
 * one that would stand outside any call, or one that would give the same parameter again. */
static bool replaces_fallback(const struct xml_value *v, const struct boundary *b)
{
    const struct xml_fallback *f = &v->search.fallback;
    if (!f->exists)
        return true;
    return b->tag_size &&
           (f->guessed || f->after_call ||
            (b->next_key.size && span_equals(b->next_key, bytes_span(&v->next_key).data)));
}

static void set_fallback(struct xml_value *v, const struct boundary *b)
{
    v->search.fallback = (struct xml_fallback){
        .exists = true,
        .guessed = b->kind == BOUNDARY_GUESSED,
        .is_own = b->is_own,
        .in_sample = v->search.in_sample,
        .tag_size = b->tag_size,
        .depth = b->depth,
    };
    bytes_set(&v->next_key, b->next_key);
}

/* Whether a call would start here, were the fallback the end. It must be laid out like the first.
 */
static enum scan_match sees_next_call(const struct xml_search *at, const struct scan *s)
{
    if (!at->fallback.after_call || (at->own_lines && at->last != '\n'))
        return MATCH_NO;
    return scan_sees(s, at->own_lines ? PATTERNS(CALL_OPEN "\n<function=@>\n<parameter=")
                                      : PATTERNS(CALL_OPEN " <function=@> <parameter="));
}

/* Keeps track of whether the search would be within a call, were the fallback the end. */
static void follow_fallback(struct xml_fallback *f, const struct boundary *b, bool opens_call)
{
    if (b->kind != BOUNDARY_NONE && b->depth <= f->depth) {
        f->after_call = !b->next_key.size;
    } else if (opens_call) {
        f->guessed = f->after_call = false;
        f->depth = b->depth;
    }
}

/* Whether the search will be within a call that the value shows, once it is past this tag. */
static enum scan_match sees_sample(const struct xml_search *at, const struct scan *s)
{
    if (!at->in_sample)
        return scan_sees(
            s, PATTERNS(CALL_OPEN "\n<function=@>\n<parameter=@>\n", CALL_OPEN "\n{\"name\""));
    enum scan_match ends = scan_sees(s, PATTERNS(CALL_CLOSE));
    return ends == MATCH_LATER ? ends : ends == MATCH_YES ? MATCH_NO : MATCH_YES;
}

static bool holds(struct span text, const char *tag)
{
    return memmem(text.data, text.size, tag, strlen(tag));
}

/* Whether a reply that ends with `rest`, from the fallback on, has ended the call and not merely
 * stopped within the value. The tags that close a sample count only where they make the whole reply
 * a well-formed call. */
static bool fallback_ends_call(const struct xml_fallback *f, struct span rest)
{
    if (!f->in_sample)
        return f->is_own || holds(rest, FUNCTION_CLOSE) || holds(rest, CALL_CLOSE);
    rest = span_trim(rest);
    size_t size = min_size(rest.size, strlen(CALL_CLOSE));
    return f->tag_size &&
           span_equals((struct span){rest.data + rest.size - size, size}, CALL_CLOSE);
}

/* Reading */

/* Hands all that has been searched to the arguments, but for a newline that ends it. */
static void pass_text(struct xml_search *at, struct scan *s, struct call_arguments *a)
{
    struct span text = scan_next(s, at->searched);
    at->searched = 0;
    if (!text.size)
        return;
    if (at->newline_held)
        arguments_text(a, span_of("\n"));
    at->newline_held = text.data[text.size - 1] == '\n';
    text.size -= at->newline_held;
    arguments_text(a, text);
}

static enum call_progress end_value(struct scan *s, size_t tag_size, struct call_arguments *a)
{
    arguments_end_text(a);
    s->at += tag_size;
    return CALL_ENDED;
}

/* Moves the search past `size` bytes and on to the next tag. False if there is none yet. */
static bool search_on(struct xml_search *at, const struct scan *s, size_t size)
{
    const char *from = s->at + at->searched;
    const char *tag = memchr(from + size, '<', (size_t)(s->end - from) - size);
    const char *stop = tag ? tag : s->end;
    if (stop > from)
        at->last = stop[-1];
    at->searched = (size_t)(stop - s->at);
    return tag;
}

/* Goes through the tags that have arrived, and leaves a certain end in *b if it finds one. */
static bool find_end(struct xml_value *v, struct scan *s, struct call_arguments *a,
                     struct boundary *b)
{
    struct xml_search *at = &v->search;
    for (bool found = search_on(at, s, 0); found; found = search_on(at, s, 1)) {
        /* A stream that was cut might have gone on in any way. */
        struct scan tag = {s->at + at->searched, s->end,
                           s->state == STREAM_ENDED ? STREAM_ENDED : STREAM_OPEN};
        enum scan_match opens_call = sees_next_call(at, &tag), in_sample = sees_sample(at, &tag);
        if (opens_call == MATCH_LATER || in_sample == MATCH_LATER || !judge_tag(v, tag, a, b))
            return false;
        if (b->kind == BOUNDARY_CERTAIN)
            return true;
        if (b->kind != BOUNDARY_NONE && replaces_fallback(v, b)) {
            pass_text(at, s, a);
            set_fallback(v, b);
        }
        follow_fallback(&at->fallback, b, opens_call == MATCH_YES);
        at->depth = b->depth;
        at->key_depth = b->key_depth;
        at->in_sample = in_sample == MATCH_YES;
    }
    return false;
}

enum call_progress xml_value_read(struct xml_value *v, struct scan *s, struct call_arguments *a)
{
    struct xml_search *at = &v->search;
    if (!at->started && scan_waits(s))
        return CALL_WAITS;
    if (!at->started && scan_take(s, PATTERNS("\n"), NULL) == MATCH_YES) {
        at->own_lines = true;
        at->last = '\n';
    }
    at->started = true;
    struct boundary end;
    bool found = find_end(v, s, a, &end);
    if (!found && at->fallback.exists && s->state == STREAM_OPEN)
        return CALL_WAITS;
    if (!found && at->fallback.exists && s->state == STREAM_ENDED) {
        v->bytes_reread += at->searched;
        if (v->bytes_reread <= MAX_BYTES_REREAD &&
            fallback_ends_call(&at->fallback, (struct span){s->at, at->searched}))
            return end_value(s, at->fallback.tag_size, a);
    }
    pass_text(at, s, a);
    if (found)
        return end_value(s, end.tag_size, a);
    return s->state == STREAM_OPEN ? CALL_WAITS : CALL_CUT;
}

bool xml_value_failed(const struct xml_value *v)
{
    return v->key.failed || v->next_key.failed;
}

void xml_value_free(struct xml_value *v)
{
    bytes_free(&v->key);
    bytes_free(&v->next_key);
}
