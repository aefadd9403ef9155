/* The XML-parameter format of a call: <function=read><parameter=path>a.c</parameter></function>.
 *
 * It is not XML. Nothing is escaped, so a tag ends a value only if what follows it makes sense. */
#ifndef TRIT_TEXT_REPLY_CALLS_XML_CALL_H
#define TRIT_TEXT_REPLY_CALLS_XML_CALL_H

#include "text/reply/calls/arguments.h"
#include "text/reply/scan.h"

/* Starts zeroed, and serves one call after another. The owner checks and frees the buffers. */
struct xml_call {
    struct bytes stray; /* text within the call that belongs to no parameter; the owner takes it */
    struct bytes key;
    enum { BETWEEN_VALUES, VALUE_START, IN_VALUE } place;
    bool line_start, newline_held;
};

enum xml_progress {
    XML_WAITS,
    XML_ENDED,
    XML_HOLDS_JSON, /* the scan is at an object that stands in for the parameters */
};

/* Takes the tag that opens a function. */
enum scan_match xml_take_function(struct scan *s, struct span *name);
/* Reads on from that tag. The stream is not STREAM_CUT. */
enum xml_progress xml_call_read(struct xml_call *x, struct scan *s, struct call_arguments *a);

#endif
