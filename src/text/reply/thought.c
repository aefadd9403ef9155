#include "text/reply/thought.h"

#include "text/reply/calls/head.h"

static void release_newlines(struct thought *t)
{
    for (; t->newlines; t->newlines--)
        parts_add(t->parts, PART_REASONING, span_of("\n"));
}

static void take_reasoning(struct thought *t, struct scan *s)
{
    struct span byte = scan_next(s, 1);
    quotes_feed(&t->quotes, byte);
    t->no_calls_for -= t->no_calls_for > 0;
    if (*byte.data == '\n') {
        t->newlines++;
        return;
    }
    release_newlines(t);
    parts_add(t->parts, PART_REASONING, byte);
}

/* Calls that may end the thought */

static enum scan_match sees_declared_call(struct thought *t, struct scan s)
{
    if (t->strict || t->no_calls_for || !json_array_size(t->tools.declared))
        return MATCH_NO;
    enum scan_match match = call_take_block(&s);
    if (match == MATCH_YES && quotes_cover_tag(&t->quotes)) {
        quotes_note_call(&t->quotes);
        return MATCH_NO;
    }
    struct call_head head;
    if (match == MATCH_YES)
        match = call_take_head(&s, &t->tools, &head);
    return match == MATCH_YES && !tools_find_meant(&t->tools, head.name) ? MATCH_NO : match;
}

static void start_trial(struct thought *t)
{
    size_t bytes_reread = t->trial.xml.value.bytes_reread; /* Its bound is for the whole reply. */
    answer_free(&t->trial);
    t->trial = (struct answer){
        .tools = {.declared = t->tools.declared, .format = t->tools.format},
        .parts = &t->trial_parts,
        .xml.value.bytes_reread = bytes_reread,
    };
    t->tried = t->searched = 0;
    t->ends_in_calls = true;
}

/* Returns where </think> starts in the text that is held, or NULL. */
static const char *find_closing_tag(struct thought *t, const struct scan *s)
{
    struct scan look = {s->at + t->searched, s->end, STREAM_OPEN};
    enum scan_match match = MATCH_NO;
    while (look.at < look.end &&
           (*look.at != '<' || (match = scan_sees(&look, PATTERNS(THINK_CLOSE))) == MATCH_NO))
        look.at++;
    t->searched = (size_t)(look.at - s->at);
    return match == MATCH_YES ? look.at : NULL;
}

/* Whether the reply ends with the calls that the scan is at. */
static enum scan_match try_calls(struct thought *t, const struct scan *s)
{
    bool closed = find_closing_tag(t, s);
    bool ended = !closed && s->state == STREAM_ENDED;
    struct scan look = {s->at + t->tried, ended ? s->end : s->at + t->searched,
                        ended ? STREAM_ENDED : STREAM_OPEN};
    bool only_calls = answer_read_only_calls(&t->trial, &look);
    t->tried = (size_t)(look.at - s->at);
    t->failed |= answer_failed(&t->trial);
    parts_clear(&t->trial_parts);
    if (only_calls && !closed && s->state != STREAM_CUT)
        return ended ? MATCH_YES : MATCH_LATER;
    t->no_calls_for = only_calls ? t->searched : t->tried;
    t->ends_in_calls = false;
    return MATCH_NO;
}

/* Reading */

/* A </think> in backticks is only mentioned. It still ends the thought in a code block, because
 * thoughts often leave one open. */
static enum scan_match take_end(struct thought *t, struct scan *s)
{
    if (!t->ends_in_calls) {
        enum scan_match match = scan_sees(s, PATTERNS(THINK_CLOSE));
        if (match == MATCH_YES && !t->strict && quotes_span_just_opened(&t->quotes))
            match = MATCH_NO;
        if (match == MATCH_YES)
            s->at += strlen(THINK_CLOSE);
        if (match != MATCH_NO)
            return match;
        match = sees_declared_call(t, *s);
        if (match != MATCH_YES)
            return match;
        start_trial(t);
    }
    return try_calls(t, s);
}

bool thought_read(struct thought *t, struct scan *s)
{
    while (s->at < s->end) {
        enum scan_match ends = *s->at == '<' ? take_end(t, s) : MATCH_NO;
        if (ends != MATCH_NO)
            return ends == MATCH_YES;
        take_reasoning(t, s);
    }
    if (s->state != STREAM_OPEN)
        release_newlines(t);
    return false;
}

bool thought_in_call(const struct thought *t, struct span left)
{
    return t->ends_in_calls &&
           answer_in_call(&t->trial, (struct span){left.data + t->tried, left.size - t->tried});
}

void thought_free(struct thought *t)
{
    answer_free(&t->trial);
    parts_free(&t->trial_parts);
}
