/* Compares JSON values by their text, of which one may still be unfinished. */
#ifndef TRIT_TEXT_GRAMMAR_JSON_TEXT_H
#define TRIT_TEXT_GRAMMAR_JSON_TEXT_H

#include "base/bytes.h"

enum likeness {
    LIKENESS_DIFFERENT, /* They differ however the text goes on. */
    LIKENESS_UNDECIDED,
    LIKENESS_SAME,
};

/* `whole` is a valid value, and `start` is a start of one, or one and what follows it. A number is
 * finished only by the byte after it. White space, escapes and the order of keys make no
 * difference, and numbers are the same if a reader might round them to one. */
enum likeness json_text_compare(struct span start, struct span whole);

#endif
