/* The XML-parameter format of a call: <function=read><parameter=path>a.c</parameter></function>. */
#ifndef TRIT_TEXT_REPLY_CALLS_XML_CALL_H
#define TRIT_TEXT_REPLY_CALLS_XML_CALL_H

#include "text/reply/calls/xml_value.h"

/* Starts zeroed, and serves one call after another. */
struct xml_call {
    struct bytes stray; /* This text belongs to no parameter. The owner takes it after the call. */
    struct xml_value value;
    bool in_value;
};

/* Whether the scan is at a JSON object that stands in for all the parameters. */
bool xml_call_holds_json(const struct xml_call *x, const struct scan *s,
                         const struct call_arguments *a);
/* Reads one tag, one value or one stray byte, somewhere after the function's opening tag. *moved
 * says whether another step may get further without more input. */
enum call_progress xml_call_step(struct xml_call *x, struct scan *s, struct call_arguments *a,
                                 bool *moved);

bool xml_call_failed(const struct xml_call *x);
void xml_call_free(struct xml_call *x);

#endif
