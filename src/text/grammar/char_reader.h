/* Reads one character of a string a byte at a time, as UTF-8 or as a JSON escape, and knows at each
 * point which characters it can still become. */
#ifndef TRIT_TEXT_GRAMMAR_CHAR_READER_H
#define TRIT_TEXT_GRAMMAR_CHAR_READER_H

#include "text/grammar/code_set.h"

/* All zero between characters. */
struct char_reader {
    uint32_t code;  /* These bits have been read so far. */
    uint16_t first; /* This is the first half of a surrogate pair, or the size in UTF-8. */
    uint8_t phase;
    uint8_t left; /* This many bytes or hex digits are to come. */
};

enum char_reader_result { CHAR_READ_INVALID, CHAR_READ_PARTIAL, CHAR_READ_WHOLE };

/* A whole character goes to *code, and is neither NUL nor a surrogate. A partial one can be
 * completed. In `raw` text there are no escapes, and no bytes that would need one. */
enum char_reader_result char_reader_feed(struct char_reader *l, uint8_t byte, bool raw,
                                         uint32_t *code);

/* The characters that a partial one can become, in at most two ranges. Returns how many. */
size_t char_reader_ranges(const struct char_reader *l, struct code_range out[2]);

#endif
