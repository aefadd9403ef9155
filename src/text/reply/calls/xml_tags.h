/* The tags of the XML-parameter format, as the templates spell them and as models misspell them. */
#ifndef TRIT_TEXT_REPLY_CALLS_XML_TAGS_H
#define TRIT_TEXT_REPLY_CALLS_XML_TAGS_H

#include "text/reply/calls/arguments.h"
#include "text/reply/calls/tools.h"
#include "text/reply/scan.h"

/* Takes the tag that opens a function. */
enum scan_match xml_take_function(struct scan *s, struct span *name);
/* Takes the tag that opens a parameter. <path> is one only if the call still awaits a path. */
enum scan_match xml_take_parameter(struct scan *s, const struct call_arguments *a,
                                   struct span *name);
/* Whether the scan is at a tag that closes the call or opens the next one. */
enum scan_match xml_sees_call_end(struct scan s);

#endif
