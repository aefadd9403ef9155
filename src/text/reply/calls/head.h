/* The head of a call: what stands between <tool_call> and the arguments, and names the function.
 *
 * Models garble heads in many ways, and mix those of the two formats. So one that is not well
 * formed is read by its words alone. It names a tool if that is its only word, leaving out those
 * that any head may have, such as "function", "name" and "arguments". */
#ifndef TRIT_TEXT_REPLY_CALLS_HEAD_H
#define TRIT_TEXT_REPLY_CALLS_HEAD_H

#include "text/reply/calls/tools.h"
#include "text/reply/scan.h"

struct call_head {
    enum {
        HEAD_NAMED,     /* XML parameters follow, or a JSON object that holds the arguments. */
        HEAD_IN_OBJECT, /* The scan is at a JSON object in which the name is yet to be found. */
    } kind;
    struct span name; /* It may also be known for HEAD_IN_OBJECT; if not, it is empty. */
};

/* Takes <tool_call>, and whatever models put between that and the head. */
enum scan_match call_take_block(struct scan *s);
/* Takes the head of a call within a block. */
enum scan_match call_take_head(struct scan *s, const struct tools *tools, struct call_head *out);
/* Takes the head of a call that has no block, and so is a call only if it is well formed. */
enum scan_match call_take_bare_head(struct scan *s, const struct tools *tools,
                                    struct call_head *out);

#endif
