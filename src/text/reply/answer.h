/* Splits what follows a reply's thinking into prose and tool calls, and ends it at a stop string.
 */
#ifndef TRIT_TEXT_REPLY_ANSWER_H
#define TRIT_TEXT_REPLY_ANSWER_H

#include "text/reply/calls/json_call.h"
#include "text/reply/calls/tools.h"
#include "text/reply/calls/xml_call.h"
#include "text/reply/parts.h"
#include "text/reply/stop.h"

/* Starts zeroed but for the first three fields. */
struct answer {
    struct tools tools;
    struct parts *parts; /* where it all goes */
    struct stop stop;    /* owned */
    bool made_its_call;  /* the one that tools.single_call allows */

    enum { IN_PROSE, SEEKING_NAME, IN_JSON_CALL, IN_XML_CALL, AFTER_CALL } place;
    bool spoke;            /* there has been prose */
    bool in_block;         /* a <tool_call> has not been closed */
    size_t opener, sought; /* while a name is sought: bytes before the object, and bytes read */
    struct bytes gap;      /* white space that is dropped if only calls follow */
    struct bytes released;
    struct call_arguments arguments;
    struct json_call json;
    struct xml_call xml;
};

/* Consumes all that can be decided, which is everything once the stream is no longer open. What it
 * leaves must come again, at the front of the next scan. */
void answer_read(struct answer *a, struct scan *s);
/* Whether the scan is at <tool_call> and the name of a declared function. */
enum scan_match answer_sees_declared_call(const struct answer *a, struct scan s);

bool answer_failed(const struct answer *a);
void answer_free(struct answer *a);

#endif
