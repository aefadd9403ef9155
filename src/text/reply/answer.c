/* Each step returns false if it needs more input. */
#include "text/reply/answer.h"

#include "base/json.h"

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
    a->in_block = false;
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
        bytes_append(&a->gap, s->at++, 1);
        return;
    }
    while (s->at + size < s->end && s->at[size] != '<' && !is_blank(s->at[size]))
        size++;
    resume_prose(a, scan_next(s, size));
}

/* Calls */

static void pass_arguments(struct answer *a)
{
    parts_add(a->parts, PART_CALL_ARGUMENTS, bytes_span(&a->arguments.out));
    bytes_truncate(&a->arguments.out, 0);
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

static void leave_call(struct answer *a)
{
    a->place = AFTER_CALL;
    if (a->xml.stray.size) {
        say(a, span_trim(bytes_span(&a->xml.stray)));
        break_prose(a);
        bytes_truncate(&a->xml.stray, 0);
    }
}

static void end_call(struct answer *a)
{
    arguments_close(&a->arguments);
    pass_arguments(a);
    parts_add(a->parts, PART_CALL_END, (struct span){"", 0});
    a->made_its_call = a->tools.single_call;
    leave_call(a);
}

/* What the reader had not yet consumed is the start of a tag, or white space. */
static void cut_call(struct answer *a, struct scan *s)
{
    arguments_cut_off(&a->arguments);
    pass_arguments(a);
    s->at = s->end;
    leave_call(a);
}

static bool read_call(struct answer *a, struct scan *s)
{
    if (s->state == STREAM_CUT) {
        cut_call(a, s);
        return true;
    }
    bool ended;
    if (a->place == IN_XML_CALL) {
        enum xml_progress progress = xml_call_read(&a->xml, s, &a->arguments);
        if (progress == XML_HOLDS_JSON) {
            json_call_start(&a->json, true);
            a->place = IN_JSON_CALL;
            return true;
        }
        ended = progress == XML_ENDED;
    } else {
        ended = json_call_read(&a->json, s, &a->arguments);
    }
    if (ended)
        end_call(a);
    else
        pass_arguments(a);
    return ended;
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
    if (match == MATCH_NO)
        resume_prose(a, scan_next(s, a->sought));
    if (match == MATCH_YES) {
        start_call(a, name);
        json_call_start(&a->json, false);
        s->at += a->opener;
        a->place = IN_JSON_CALL;
    }
    return match != MATCH_LATER;
}

/* Finding calls */

static enum scan_match take_block(struct scan *s)
{
    return scan_take(s,
                     PATTERNS(CALL_OPEN " " CALL_OPEN " ", CALL_OPEN " ```json ", CALL_OPEN " [ ",
                              CALL_OPEN " "),
                     NULL);
}

enum scan_match answer_sees_declared_call(const struct answer *a, struct scan s)
{
    struct span name;
    enum scan_match match = json_array_size(a->tools.declared) ? take_block(&s) : MATCH_NO;
    if (match != MATCH_YES)
        return match;
    match = xml_take_function(&s, &name);
    if (match == MATCH_NO)
        match = scan_take(&s, PATTERNS("{ \"name\" : \"@\""), &name);
    return match == MATCH_YES && !tools_find_meant(&a->tools, name) ? MATCH_NO : match;
}

/* Outside a block, prose that merely mentions the tag must stay prose. */
static enum scan_match confirm_bare_function(const struct answer *a, const struct scan *after,
                                             struct span name)
{
    if (a->tools.format != CALL_FORMAT_XML || !tools_find(&a->tools, name))
        return MATCH_NO;
    return scan_sees(after, PATTERNS(" <parameter", " </function>", " {"));
}

static enum scan_match open_call(struct answer *a, struct scan *s)
{
    struct scan look = *s;
    struct span name;
    enum scan_match match = take_block(&look);
    bool in_block = match == MATCH_YES || a->in_block;
    if (match != MATCH_LATER)
        match = xml_take_function(&look, &name);
    if (match == MATCH_YES && !in_block)
        match = confirm_bare_function(a, &look, name);
    if (match == MATCH_YES) {
        start_call(a, name);
        *s = look;
        a->place = IN_XML_CALL;
    } else if (match == MATCH_NO && in_block && look.at < look.end && *look.at == '{') {
        json_call_start(&a->json, false);
        a->opener = a->sought = (size_t)(look.at - s->at);
        a->place = SEEKING_NAME;
        match = MATCH_YES;
    }
    if (match == MATCH_YES)
        a->in_block = in_block;
    return match;
}

/* Closing tags may be missing or doubled, so any number of them is passed over. */
static enum scan_match take_leftover(struct answer *a, struct scan *s)
{
    struct scan open = {s->at, s->end, STREAM_OPEN};
    if (s->state != STREAM_OPEN && scan_sees(&open, PATTERNS(CALL_CLOSE)) == MATCH_LATER) {
        s->at = s->end; /* the stream ends within the tag */
        return MATCH_YES;
    }
    enum scan_match match = scan_take(s, PATTERNS(CALL_CLOSE), NULL);
    if (match == MATCH_YES)
        a->in_block = false;
    if (match == MATCH_NO)
        match = scan_take(s, PATTERNS("</function>", "</parameter>", "</think>", "<tool_call> $"),
                          NULL);
    if (match == MATCH_NO && a->in_block)
        match = scan_take(s, PATTERNS("}", "]", ",", "```"), NULL);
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
    if (match == MATCH_NO && (a->place == AFTER_CALL || *s->at == '<'))
        match = open_call(a, s);
    if (match == MATCH_NO)
        read_words(a, s);
    return match != MATCH_LATER;
}

static bool step(struct answer *a, struct scan *s)
{
    if (a->stop.matched || a->made_its_call) {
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

bool answer_failed(const struct answer *a)
{
    return a->gap.failed || a->released.failed || a->arguments.out.failed ||
           json_call_failed(&a->json) || a->xml.key.failed || a->xml.stray.failed;
}

void answer_free(struct answer *a)
{
    stop_free(&a->stop);
    bytes_free(&a->gap);
    bytes_free(&a->released);
    arguments_free(&a->arguments);
    json_call_free(&a->json);
    bytes_free(&a->xml.key);
    bytes_free(&a->xml.stray);
}
