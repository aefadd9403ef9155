/* Follows the Markdown of a text as it is written, to tell whether a tag is shown or meant.
 *
 * A tag is quoted in a fenced or indented code block, a code span or a block quote, and straight
 * after an opening quotation mark. The tracker never looks ahead, so it holds no text back. */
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
    struct code_span {
        struct marks opener;
        bool has_text, has_blank, has_call;
    } span;
    struct markdown_line {
        size_t indent;
        bool has_marker, has_text, is_quote;
        enum { FENCE_NONE, FENCE_BARE, FENCE_NAMED } fence; /* It is one, within a code block. */
    } line;
    char last;
    bool after_opening_quote, has_text;
};

void quotes_feed(struct quotes *q, struct span text);
/* Whether a tag that came next would be quoted. */
bool quotes_cover_tag(const struct quotes *q);
/* Whether the text ends with the backticks that open a code span. */
bool quotes_span_just_opened(const struct quotes *q);
/* Notes that a quoted call starts here, so that a code span goes on over the call's lines. */
void quotes_note_call(struct quotes *q);

#endif
