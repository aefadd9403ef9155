/* Looks for patterns at the front of a stream that may not have arrived in full.
 *
 * A reader that acts only on MATCH_YES and MATCH_NO cannot tell how the stream was cut. No pattern
 * looks further than a fixed distance, so trying again after each new byte takes linear time. */
#ifndef TRIT_TEXT_REPLY_SCAN_H
#define TRIT_TEXT_REPLY_SCAN_H

#include "base/bytes.h"

enum stream_state {
    STREAM_OPEN,  /* More may come. */
    STREAM_ENDED, /* Its writer has finished. */
    STREAM_CUT,   /* Its writer was stopped. */
};

/* Copy one to look ahead. */
struct scan {
    const char *at, *end;
    enum stream_state state;
};

enum scan_match { MATCH_NO, MATCH_YES, MATCH_LATER };

/* Moves past the first of the patterns that does not fail, if it matches. They end with NULL. Their
 * characters stand for themselves, except:
 *
 *   space  any white space, or none     *  a name in a tag, which goes to *name without its quotes
 *   ~      more white space than that   @  a word, such as an unquoted key, which goes to *name
 *   $      the end of a STREAM_ENDED    \  makes the next character stand for itself
 *
 * `name` may be NULL. */
enum scan_match scan_take(struct scan *s, const char *const *patterns, struct span *name);
/* Likewise without moving. */
enum scan_match scan_sees(const struct scan *s, const char *const *patterns);

#define PATTERNS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A text that is all there. */
static inline struct scan scan_of(struct span text)
{
    const char *data = text.size ? text.data : "";
    return (struct scan){data, data + text.size, STREAM_ENDED};
}

/* Moves past `size` bytes, and returns them. */
static inline struct span scan_next(struct scan *s, size_t size)
{
    s->at += size;
    return (struct span){s->at - size, size};
}

/* Whether the next byte has yet to arrive. */
static inline bool scan_waits(const struct scan *s)
{
    return s->at == s->end && s->state == STREAM_OPEN;
}

static inline bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

#endif
