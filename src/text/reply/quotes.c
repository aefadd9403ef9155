#include "text/reply/quotes.h"

#include "text/reply/scan.h"

enum { FENCE_MARKS = 3, CODE_INDENT = 4 };

/* Acts on the run of marks that has just ended. */
static void end_run(struct quotes *q)
{
    struct marks run = q->run;
    q->run.count = 0;
    if (!run.count)
        return;
    if (q->fence.count) {
        if (run.starts_line && run.mark == q->fence.mark && run.count >= q->fence.count)
            q->line.fence = FENCE_BARE;
    } else if ((run.starts_line && run.count >= FENCE_MARKS) ||
               (run.mark == '`' && !q->span.opener.count)) {
        q->span = (struct code_span){.opener = run};
    } else if (run.mark == q->span.opener.mark && run.count == q->span.opener.count) {
        q->span = (struct code_span){0};
    }
}

/* Models nest code blocks without lengthening the outer fence, so a fence that names a language
 * opens an inner block. They also open a block at the end of a sentence, as in "See: ```c". */
static void end_line(struct quotes *q)
{
    const struct marks *opener = &q->span.opener;
    if (q->line.fence == FENCE_NAMED) {
        q->inner_fences++;
    } else if (q->line.fence == FENCE_BARE && q->inner_fences) {
        q->inner_fences--;
    } else if (q->line.fence == FENCE_BARE) {
        q->fence.count = 0;
    } else if (opener->count >= FENCE_MARKS && (opener->starts_line || !q->span.has_blank)) {
        q->fence = *opener;
        q->span = (struct code_span){0};
    } else if (!q->line.has_text && !q->line.has_marker) {
        q->span = (struct code_span){0}; /* No code span outlives its paragraph. */
    }
    q->line = (struct markdown_line){0};
}

static void take_blank(struct quotes *q, char c)
{
    if (!q->line.has_text && !q->line.has_marker && c != '\r')
        q->line.indent += c == '\t' ? CODE_INDENT : 1;
    q->span.has_blank |= c != '\r';
}

static void take_text(struct quotes *q, char c)
{
    bool is_marker = !q->line.has_text && c && strchr(">-*+.)0123456789", c);
    q->line.is_quote |= c == '>' && !q->line.has_text && !q->line.has_marker;
    q->line.has_marker |= is_marker;
    q->line.has_text |= !is_marker;
    if (q->line.fence)
        q->line.fence = FENCE_NAMED;
    q->span.has_text = q->has_text = true;
}

static bool opens_quotation(char before, char c)
{
    if (c == '"' || c == '\'')
        return !before || is_blank(before) || before == '(';
    return before == '\x80' && (c == '\x9c' || c == '\x98'); /* These end U+201C and U+2018. */
}

static void take_byte(struct quotes *q, char c)
{
    if (c != q->run.mark)
        end_run(q);
    if (c == '`' || c == '~') {
        if (!q->run.count)
            q->run = (struct marks){c, 0, !q->line.has_text};
        q->run.count++;
        q->line.has_text = q->has_text = true;
    } else if (c == '\n') {
        end_line(q);
    } else if (is_blank(c)) {
        take_blank(q, c);
    } else {
        take_text(q, c);
    }
    q->after_opening_quote = opens_quotation(q->last, c);
    q->last = c;
}

void quotes_feed(struct quotes *q, struct span text)
{
    for (size_t i = 0; i < text.size; i++)
        take_byte(q, text.data[i]);
}

/* A backtick that is never closed opens nothing. Waiting to find that out would hold the call back,
 * so a tag that starts a line is taken to end a span which has only other text in it. */
bool quotes_cover_tag(const struct quotes *q)
{
    struct quotes now = *q;
    end_run(&now);
    if (now.fence.count)
        return now.line.fence != FENCE_BARE || now.inner_fences;
    bool starts_line = !now.line.has_text && !now.line.has_marker;
    if (now.span.opener.count && (!starts_line || !now.span.has_text || now.span.has_call))
        return true;
    return now.line.is_quote || now.after_opening_quote ||
           (now.line.indent >= CODE_INDENT && now.has_text && starts_line);
}

bool quotes_span_just_opened(const struct quotes *q)
{
    return q->run.count && q->run.count < FENCE_MARKS && q->run.mark == '`' && !q->fence.count &&
           !q->span.opener.count;
}

void quotes_note_call(struct quotes *q)
{
    end_run(q);
    q->span.has_call = true;
}
