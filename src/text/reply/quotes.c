#include "text/reply/quotes.h"

#include <ctype.h>

#include "text/reply/scan.h"
#include "text/tags.h"

enum { FENCE_MARKS = 3, CODE_INDENT = 4 };

static bool ends_with(const struct quotes *q, const char *word)
{
    size_t size = strlen(word);
    return !memcmp(q->tail + sizeof q->tail - size, word, size);
}

/* Returns the byte that precedes the last `count`, or NUL at the start of the text. */
static char byte_before(const struct quotes *q, size_t count)
{
    return q->tail[sizeof q->tail - 1 - count];
}

static bool line_is(const struct quotes *q, const char *word)
{
    return q->line.size == strlen(word) && ends_with(q, word);
}

static bool at_line_start(const struct quotes *q)
{
    return !q->line.has_text && !q->line.has_marker;
}

/* Code */

/* Indented tildes underline an error in a compiler's message or a traceback. */
static bool may_be_fence(const struct quotes *q, struct marks run)
{
    return run.starts_line && run.count >= FENCE_MARKS &&
           (run.mark == '`' || q->line.indent < CODE_INDENT);
}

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
    } else if (may_be_fence(q, run) || (run.mark == '`' && !q->span.opener.count)) {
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
        q->fence_shows_thought = false;
    } else if (opener->count >= FENCE_MARKS && (opener->starts_line || !q->span.has_blank)) {
        q->fence = *opener;
        q->span = (struct code_span){0};
    } else if (at_line_start(q)) {
        q->span = (struct code_span){0}; /* No code span outlives its paragraph. */
    }
    if (!q->quotation.is_block)
        q->quotation.closer = NULL;
    q->line = (struct markdown_line){0};
}

/* Quotations and thoughts */

static const struct {
    const char *opener, *closer;
} QUOTATIONS[] = {
    {"\"", "\""},          {"“", "”"}, {"„", "“"}, {"«", "»"}, {"「", "」"}, {"<pre>", "</pre>"},
    {"<code>", "</code>"},
};

/* A quotation mark straight after a word, as in 5", opens nothing. */
static void follow_quotation(struct quotes *q)
{
    if (q->quotation.closer) {
        if (ends_with(q, q->quotation.closer))
            q->quotation = (struct quotation){0};
        return;
    }
    if (q->fence.count || q->span.opener.count ||
        (ends_with(q, "\"") && isalnum((unsigned char)byte_before(q, 1))))
        return;
    for (size_t i = 0; i < COUNT_OF(QUOTATIONS); i++) {
        const char *opener = QUOTATIONS[i].opener;
        if (ends_with(q, opener))
            q->quotation =
                (struct quotation){QUOTATIONS[i].closer, *opener == '<' && line_is(q, opener)};
    }
}

static void follow_thought(struct quotes *q)
{
    if (line_is(q, THINK_OPEN))
        *(q->fence.count ? &q->fence_shows_thought : &q->in_thought) = true;
    else if (ends_with(q, THINK_CLOSE))
        q->fence_shows_thought = q->in_thought = false;
}

/* Apostrophes and stray backticks come unpaired, so these marks quote only what they touch. */
static bool ends_with_opening_mark(const struct quotes *q)
{
    char before = byte_before(q, 1);
    return ends_with(q, "‘") || ((ends_with(q, "'") || ends_with(q, "`")) &&
                                 (!before || is_blank(before) || before == '('));
}

/* Reading */

static void take_blank(struct quotes *q, char c)
{
    if (at_line_start(q) && c != '\r')
        q->line.indent += c == '\t' ? CODE_INDENT : 1;
    q->span.has_blank |= c != '\r';
}

static void take_text(struct quotes *q, char c)
{
    bool is_marker = !q->line.has_text && c && strchr(">-*+.)0123456789", c);
    q->line.is_quote |=
        c == '>' && !q->line.has_text && (!q->line.has_marker || is_blank(byte_before(q, 0)));
    q->line.has_marker |= is_marker;
    q->line.has_text |= !is_marker;
    if (q->line.fence)
        q->line.fence = FENCE_NAMED;
    q->span.has_text = q->has_text = true;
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
    q->line.size += q->line.has_text;
    memmove(q->tail, q->tail + 1, sizeof q->tail - 1);
    q->tail[sizeof q->tail - 1] = c;
    follow_quotation(q);
    follow_thought(q);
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
    bool starts_line = at_line_start(q);
    if (now.span.opener.count && (!starts_line || !now.span.has_text || now.span.has_call))
        return true;
    return now.line.is_quote || now.quotation.closer || ends_with_opening_mark(q) ||
           (now.line.indent >= CODE_INDENT && now.has_text && starts_line);
}

bool quotes_cover_thought_end(const struct quotes *q)
{
    return at_line_start(q) ? q->fence_shows_thought : quotes_cover_tag(q);
}

void quotes_note_call(struct quotes *q)
{
    end_run(q);
    q->span.has_call = true;
}
