/* Each step of the reading returns false if it needs more input. */
#include "text/reply/answer.h"

#include "base/json.h"
#include "text/reply/calls/head.h"
#include "text/reply/calls/xml_tags.h"

/* Prose */

static void release(struct answer *a)
{
    parts_add(a->parts, PART_ANSWER, bytes_span(&a->released));
    bytes_truncate(&a->released, 0);
}

static void say(struct answer *a, struct span text)
{
    stop_feed(&a->stop, bytes_span(&a->gap), &a->released);
    stop_feed(&a->stop, text, &a->released);
    release(a);
    bytes_truncate(&a->gap, 0);
    a->spoke = true;
}

static void resume_prose(struct answer *a, struct span text)
{
    say(a, text);
    quotes_feed(&a->quotes, text);
    a->place = IN_PROSE;
}

/* No stop string is looked for across a call. */
static void break_prose(struct answer *a)
{
    stop_finish(&a->stop, &a->released);
    release(a);
}

static void read_words(struct answer *a, struct scan *s)
{
    size_t size = 1;
    if (is_blank(*s->at)) {
        bytes_append(&a->gap, s->at, 1);
        quotes_feed(&a->quotes, scan_next(s, 1));
        return;
    }
    while (s->at + size < s->end && s->at[size] != '<' && !is_blank(s->at[size]))
        size++;
    resume_prose(a, scan_next(s, size));
}

/* Calls */

static void pass_arguments(struct answer *a)
{
    parts_add(a->parts, PART_CALL_ARGUMENTS, arguments_take(&a->arguments));
}

/* A name that no tool has is passed on: the client's error tells the model what went wrong. */
static void start_call(struct answer *a, struct span name)
{
    const json_t *function = tools_find_meant(&a->tools, name);
    const json_t *declared = json_object_get(function, "name");
    if (declared)
        name = json_span(declared);
    if (!a->spoke)
        bytes_truncate(&a->gap, 0);
    break_prose(a);
    parts_add(a->parts, PART_CALL_START, name);
    arguments_open(&a->arguments, json_object_get(function, "parameters"));
}

/* Nothing may follow a call that stays open, since its parts would be taken for the call's. */
static void cut_call(struct answer *a)
{
    arguments_cut_off(&a->arguments);
    pass_arguments(a);
    a->left_call_open = true;
}

static void end_call(struct answer *a)
{
    arguments_close(&a->arguments);
    if (a->arguments.spoilt) {
        cut_call(a);
        return;
    }
    pass_arguments(a);
    parts_add(a->parts, PART_CALL_END, (struct span){"", 0});
    a->made_its_call = a->tools.single_call;
}

static void leave_call(struct answer *a)
{
    a->place = AFTER_CALL;
    a->quotes = (struct quotes){0};
    if (a->xml.stray.size && !a->left_call_open) {
        say(a, span_trim(bytes_span(&a->xml.stray)));
        break_prose(a);
        bytes_truncate(&a->xml.stray, 0);
    }
}

static bool read_call(struct answer *a, struct scan *s)
{
    if (a->place == IN_XML_CALL && xml_call_holds_json(&a->xml, s, &a->arguments)) {
        json_call_start(&a->json, true);
        a->place = IN_JSON_CALL;
    }
    bool moved = false;
    enum call_progress progress = a->place == IN_XML_CALL
                                      ? xml_call_step(&a->xml, s, &a->arguments, &moved)
                                      : json_call_read(&a->json, s, &a->arguments);
    if (progress == CALL_WAITS) {
        pass_arguments(a);
        return moved;
    }
    if (progress == CALL_ENDED)
        end_call(a);
    else
        cut_call(a);
    leave_call(a);
    return true;
}

/* The scan stays before the opening tag, since an object without a name turns out to be prose. */
static bool seek_name(struct answer *a, struct scan *s)
{
    struct scan look = {s->at + a->sought, s->end, s->state};
    struct span name;
    enum scan_match match = MATCH_NO;
    if (s->state != STREAM_CUT)
        match = json_call_seek_name(&a->json, &look, &name);
    a->sought = (size_t)(look.at - s->at);
    if (match == MATCH_NO) {
        resume_prose(a, scan_next(s, a->sought));
        a->in_block = false;
    }
    if (match == MATCH_YES) {
        start_call(a, name);
        json_call_start(&a->json, false);
        s->at += a->opener;
        a->place = IN_JSON_CALL;
    }
    return match != MATCH_LATER;
}

/* Finding calls */

/* A second thought stays in the answer as text, but its calls are no more meant than the first's.
 */
static bool is_quoted(const struct answer *a)
{
    return a->quotes.in_thought || quotes_cover_tag(&a->quotes);
}

static void enter_call(struct answer *a, struct scan *s, struct scan after_head,
                       struct call_head head)
{
    if (head.kind == HEAD_NAMED) {
        start_call(a, head.name);
        *s = after_head;
        a->place = IN_XML_CALL;
    } else {
        json_call_start(&a->json, false);
        a->opener = a->sought = (size_t)(after_head.at - s->at);
        a->place = SEEKING_NAME;
    }
}

static enum scan_match pass_quoted_tag(struct answer *a, const struct scan *s)
{
    enum scan_match match = scan_sees(s, PATTERNS(CALL_OPEN, FUNCTION_OPEN));
    if (match == MATCH_YES) {
        quotes_note_call(&a->quotes);
        a->quoted_a_call = true;
    }
    return match == MATCH_LATER ? match : MATCH_NO;
}

static enum scan_match open_call(struct answer *a, struct scan *s)
{
    if (is_quoted(a))
        return pass_quoted_tag(a, s);
    struct scan look = *s;
    struct call_head head;
    enum scan_match match = call_take_block(&look);
    bool in_block = match == MATCH_YES || (a->in_block && a->place == AFTER_CALL);
    if (match != MATCH_LATER && in_block)
        match = call_take_head(&look, &a->tools, &head);
    else if (match == MATCH_NO && !a->quoted_a_call)
        match = call_take_bare_head(&look, &a->tools, &head);
    if (match == MATCH_YES) {
        enter_call(a, s, look, head);
        a->in_block = in_block;
    }
    return match;
}

static enum scan_match take_block_end(struct answer *a, struct scan *s)
{
    enum scan_match match = scan_take(s, PATTERNS(CALL_CLOSE), NULL);
    a->in_block &= match != MATCH_YES;
    return match;
}

/* Closing tags may be missing, doubled or invented, so any number of them is passed over. */
static enum scan_match take_leftover(struct answer *a, struct scan *s)
{
    struct scan open = {s->at, s->end, STREAM_OPEN};
    if (s->state != STREAM_OPEN &&
        scan_sees(&open, PATTERNS(CALL_CLOSE, FUNCTION_CLOSE)) == MATCH_LATER) {
        s->at = s->end; /* The stream ends within the tag. */
        return MATCH_YES;
    }
    enum scan_match match = take_block_end(a, s);
    if (match == MATCH_NO)
        match = scan_take(
            s, PATTERNS(FUNCTION_CLOSE, PARAMETER_CLOSE, THINK_CLOSE, (CALL_OPEN " $")), NULL);
    if (match == MATCH_NO && a->in_block)
        match =
            scan_take(s, PATTERNS("}", "]", ")", ",", "```", "</@>", ("<@> " CALL_CLOSE)), NULL);
    return match;
}

static bool read_outside(struct answer *a, struct scan *s)
{
    if (s->at == s->end)
        return false;
    enum scan_match match = MATCH_NO;
    if (a->place == AFTER_CALL && is_blank(*s->at)) {
        if (a->spoke && !a->gap.size)
            bytes_puts(&a->gap, "\n");
        s->at++;
        return true;
    }
    if (a->place == AFTER_CALL)
        match = take_leftover(a, s);
    else if (a->in_block && *s->at == '<' && !is_quoted(a))
        match = take_block_end(a, s);
    if (match == MATCH_NO && (a->place == AFTER_CALL || *s->at == '<'))
        match = open_call(a, s);
    if (match == MATCH_NO)
        read_words(a, s);
    return match != MATCH_LATER;
}

static bool step(struct answer *a, struct scan *s)
{
    if (a->stop.matched || a->made_its_call || a->left_call_open) {
        s->at = s->end;
        return false;
    }
    if (a->place == SEEKING_NAME)
        return seek_name(a, s);
    return a->place == IN_PROSE || a->place == AFTER_CALL ? read_outside(a, s) : read_call(a, s);
}

void answer_read(struct answer *a, struct scan *s)
{
    if (json_array_size(a->tools.declared))
        while (step(a, s))
            continue;
    else
        say(a, scan_next(s, (size_t)(s->end - s->at)));
    if (s->state != STREAM_OPEN && a->place == IN_PROSE) {
        say(a, (struct span){"", 0});
        break_prose(a);
    }
}

bool answer_read_only_calls(struct answer *a, struct scan *s)
{
    while (!a->spoke && !a->xml.stray.size)
        if (!step(a, s))
            return true;
    return false;
}

void answer_take_hidden(struct answer *a, struct span left, struct span text)
{
    if (a->made_its_call || a->left_call_open)
        return;
    if (left.size)
        resume_prose(a, left);
    stop_feed(&a->stop, bytes_span(&a->gap), &a->released);
    bytes_truncate(&a->gap, 0);
    stop_feed_hidden(&a->stop, text, &a->released);
    release(a);
}

/* Takes a call's tag that is not quoted, and the spaces after it. */
static bool take_live_tag(const struct answer *a, struct scan *s)
{
    if (is_quoted(a) || scan_take(s, PATTERNS(CALL_OPEN), NULL) != MATCH_YES)
        return false;
    while (s->at < s->end && is_blank(*s->at) && *s->at != '\n')
        s->at++;
    return true;
}

bool answer_in_call(const struct answer *a, struct span left)
{
    if (a->place != IN_PROSE && a->place != AFTER_CALL)
        return true;
    struct scan s = scan_of(left);
    bool starts_line = a->place == AFTER_CALL || !a->quotes.line.has_text;
    return take_live_tag(a, &s) && (starts_line || (s.at < s.end && *s.at == '\n'));
}

bool answer_ends_in_tag(const struct answer *a, struct span left)
{
    struct scan s = scan_of(left);
    return !answer_in_call(a, left) && take_live_tag(a, &s) && s.at == s.end;
}

bool answer_in_value(const struct answer *a)
{
    return a->place == IN_XML_CALL ? a->xml.in_value
                                   : a->place == IN_JSON_CALL && a->json.reader.place == IN_STRING;
}

bool answer_failed(const struct answer *a)
{
    return a->gap.failed || a->released.failed || a->arguments.out.failed ||
           json_call_failed(&a->json) || xml_call_failed(&a->xml);
}

void answer_free(struct answer *a)
{
    stop_free(&a->stop);
    bytes_free(&a->gap);
    bytes_free(&a->released);
    arguments_free(&a->arguments);
    json_call_free(&a->json);
    xml_call_free(&a->xml);
}
