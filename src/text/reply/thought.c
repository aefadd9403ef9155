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
    if (t->settled)
        t->settled--;
    else
        quotes_feed(&t->quotes, byte);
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
    if (t->strict || !json_array_size(t->tools.declared))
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
    t->tried = t->searched = t->tag_in_value = 0;
    t->ends_in_calls = true;
}

/* Lets the trial read all that has been searched. Returns false if it meets prose. */
static bool run_trial(struct thought *t, const struct scan *s, enum stream_state state)
{
    struct scan look = {s->at + t->tried, s->at + t->searched, state};
    bool only_calls = answer_read_only_calls(&t->trial, &look);
    t->tried = (size_t)(look.at - s->at);
    t->failed |= answer_failed(&t->trial);
    parts_clear(&t->trial_parts);
    return only_calls;
}

/* Whether the search is at the end of the thought. Models abandon calls halfway, so a </think>
 * within a value is that too, if a blank line or a call follows it as in the templates. */
static enum scan_match sees_end_in_trial(struct thought *t, const struct scan *s)
{
    const struct scan tag = {s->at + t->searched, s->end, s->state};
    enum scan_match match = scan_sees(&tag, PATTERNS(THINK_CLOSE));
    if (match != MATCH_YES || !answer_in_value(&t->trial))
        return match;
    match = scan_sees(&tag, PATTERNS(THINK_CLOSE "\n\n", THINK_CLOSE " " CALL_OPEN));
    if (match == MATCH_NO && !t->tag_in_value)
        t->tag_in_value = t->searched;
    return match;
}

/* A quote that opens within a value ends with it, so the trial knows best which are open. */
static enum scan_match give_up_trial(struct thought *t, size_t settled)
{
    t->settled = settled;
    t->quotes = t->trial.quotes;
    t->ends_in_calls = false;
    return MATCH_NO;
}

/* Whether the reply ends with the calls that the scan is at. */
static enum scan_match try_calls(struct thought *t, const struct scan *s)
{
    for (;; t->searched++) {
        const char *from = s->at + t->searched, *tag = memchr(from, '<', (size_t)(s->end - from));
        t->searched = (size_t)((tag ? tag : s->end) - s->at);
        if (!run_trial(t, s, STREAM_OPEN))
            return give_up_trial(t, t->tried);
        if (!tag)
            break;
        enum scan_match ends = sees_end_in_trial(t, s);
        if (ends != MATCH_NO)
            return ends == MATCH_YES ? give_up_trial(t, t->searched) : MATCH_LATER;
    }
    if (s->state != STREAM_ENDED)
        return s->state == STREAM_OPEN ? MATCH_LATER : give_up_trial(t, t->searched);
    if (t->tag_in_value && answer_in_value(&t->trial)) /* The call was abandoned after all. */
        return give_up_trial(t, t->tag_in_value);
    return run_trial(t, s, STREAM_ENDED) ? MATCH_YES : give_up_trial(t, t->tried);
}

/* Reading */

static enum scan_match take_end(struct thought *t, struct scan *s)
{
    if (!t->ends_in_calls) {
        enum scan_match match = scan_sees(s, PATTERNS(THINK_CLOSE));
        if (match == MATCH_YES && quotes_cover_thought_end(&t->quotes))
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
        enum scan_match ends = *s->at == '<' && !t->settled ? take_end(t, s) : MATCH_NO;
        if (ends != MATCH_NO)
            return ends == MATCH_YES;
        take_reasoning(t, s);
    }
    if (s->state != STREAM_OPEN)
        release_newlines(t);
    return false;
}

bool thought_would_end(const struct thought *t, struct span left, struct span more)
{
    struct quotes quotes = t->quotes;
    quotes_feed(&quotes, left);
    quotes_feed(&quotes, more);
    return !quotes_cover_thought_end(&quotes);
}

void thought_free(struct thought *t)
{
    answer_free(&t->trial);
    parts_free(&t->trial_parts);
}
