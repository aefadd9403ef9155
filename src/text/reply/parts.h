/* The pieces in which a reply is released, in the order in which the model wrote them. */
#ifndef TRIT_TEXT_REPLY_PARTS_H
#define TRIT_TEXT_REPLY_PARTS_H

#include "base/bytes.h"

/* Reasoning comes first. A call is PART_CALL_START, any number of PART_CALL_ARGUMENTS and
 * PART_CALL_END, with nothing between them; answer text may precede and follow it. */
enum part_kind {
    PART_REASONING,
    PART_ANSWER,
    PART_CALL_START,     /* The text is the function's whole name. */
    PART_CALL_ARGUMENTS, /* The texts of a call that ends add up to a valid JSON object. */
    PART_CALL_END,       /* It has no text, and never comes for a call that is cut off. */
};

struct reply_part {
    enum part_kind kind;
    size_t call;      /* A call's parts have its index in the reply here. */
    struct span text; /* It holds whole characters, and is empty only in PART_CALL_END. */
};

/* Collects parts. Starts zeroed. As with struct bytes, a failed allocation is checked at the end.
 */
struct parts {
    struct reply_part *items;
    size_t count, capacity;
    size_t calls; /* This many have started, counting those before parts_clear(). */
    struct bytes text;
    bool failed;
};

/* Text of the same kind as the last part lengthens that part. */
void parts_add(struct parts *p, enum part_kind kind, struct span text);
/* Points the items at their texts, until the next change. False if memory ran out. */
bool parts_seal(struct parts *p);
void parts_clear(struct parts *p);
void parts_free(struct parts *p);

#endif
