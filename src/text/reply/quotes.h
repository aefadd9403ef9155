/* Follows the Markdown of a text as it is written, to tell whether a tag is shown or meant.
 *
 * A tag is quoted in a fenced or indented code block, a code span, a block quote, a quotation, and
 * HTML's <pre> or <code>. The tracker never looks ahead, so it holds no text back. */
#ifndef TRIT_TEXT_REPLY_QUOTES_H
#define TRIT_TEXT_REPLY_QUOTES_H

#include "base/bytes.h"

/* A run of backticks or tildes. */
struct marks {
    char mark;
    size_t count;
    bool starts_line; /* Only indentation and the markers of lists and quotes precede it. */
};

/* Starts zeroed. */
struct quotes {
    struct marks run;   /* The text ends with this run, which may still grow. */
    struct marks fence; /* This run opened the code block that the text is in, if any. */
    size_t inner_fences;
    bool fence_shows_thought; /* A line of the code block starts with a <think> that is open. */
    bool in_thought;          /* A line outside any code block does. */
    struct quotation {
        const char *closer; /* It is NULL outside a quotation or an HTML element. */
        bool is_block;      /* It goes on past the end of its line. */
    } quotation;
    struct code_span {
        struct marks opener;
        bool has_text, has_blank, has_call;
    } span;
    struct markdown_line {
        size_t indent, size; /* The size counts from the first byte of text. */
        bool has_marker, has_text, is_quote;
        enum { FENCE_NONE, FENCE_BARE, FENCE_NAMED } fence; /* It is one, within a code block. */
    } line;
    char tail[8]; /* The text ends with these bytes. */
    bool has_text;
};

void quotes_feed(struct quotes *q, struct span text);
/* Whether a tag that came next would be quoted. */
bool quotes_cover_tag(const struct quotes *q);
/* Whether a </think> that came next would be quoted. Thoughts often leave a quote open, so at the
 * start of a line it is so only if it closes a thought that a code block shows. */
bool quotes_cover_thought_end(const struct quotes *q);
/* Notes that a quoted call starts here, so that a code span goes on over the call's lines. */
void quotes_note_call(struct quotes *q);

#endif
