/* Finds stop strings in a stream, holding back only the text that could still begin one. */
#ifndef TRIT_TEXT_REPLY_STOP_H
#define TRIT_TEXT_REPLY_STOP_H

#include "base/bytes.h"
#include "base/error.h"

/* Starts zeroed. */
struct stop {
    struct stop_string *strings;
    size_t count;
    struct span held;    /* This may be the start of one of the strings. */
    const char *matched; /* NULL until one has been found */
    /* A ring says which of the held bytes are hidden. It is as long as the longest string. */
    bool *hidden;
    size_t longest, first_held;
};

/* The strings must outlive `s`. Empty ones are ignored, and invalid UTF-8 is refused. */
int stop_init(struct stop *s, const char *const *strings, size_t count, struct trit_error *err);
void stop_free(struct stop *s);

/* Appends to `out` what is now known to precede every match: whole characters, if `text` is. The
 * string that ends first wins, and the longest on a tie, so cuts in the stream do not matter. */
void stop_feed(struct stop *s, struct span text, struct bytes *out);
/* Takes text that can be a part of a match, but that is never appended to `out`. */
void stop_feed_hidden(struct stop *s, struct span text, struct bytes *out);
/* Ends the stream, and appends what was held back. Unless there was a match, another may follow. */
void stop_finish(struct stop *s, struct bytes *out);

#endif
