/* Reads a think block, from just inside its opening tag.
 *
 * Everything up to </think> is reasoning, calls included: a model that goes on thinking after a
 * call has only considered it. But models also forget to close the block, so calls with which the
 * model ends its reply are meant. Text that may be such calls is held back until that is known.
 *
 * A </think> that is quoted, or stands in a value of such a call, is text like any other. */
#ifndef TRIT_TEXT_REPLY_THOUGHT_H
#define TRIT_TEXT_REPLY_THOUGHT_H

#include "text/reply/answer.h"

/* Starts zeroed but for the first three fields. */
struct thought {
    struct tools tools;
    bool strict;         /* Calls never end the thought. */
    struct parts *parts; /* The reasoning goes here. */
    bool failed;         /* Memory ran out. */

    size_t newlines; /* These are held back, and dropped if they end the thought. */
    struct quotes quotes;
    size_t settled; /* This many bytes have been tried as calls, and are reasoning. */

    bool ends_in_calls; /* The scan waits at their start, while `trial` reads ahead. */
    struct answer trial;
    struct parts trial_parts;
    size_t tried, searched; /* The bytes that `trial` has read, and those that end no thought. */
    size_t tag_in_value; /* The first </think> within a value is at this offset, unless it is 0. */
};

/* Returns true once the thought has ended, with the scan at what follows it. Until then, what it
 * leaves must come again, at the front of the next scan. */
bool thought_read(struct thought *t, struct scan *s);
/* Whether a </think> would end the thought, if it came after `left` and then `more`. */
bool thought_would_end(const struct thought *t, struct span left, struct span more);
void thought_free(struct thought *t);

#endif
