/* Splits what follows a reply's thinking into prose and tool calls, and ends it at a stop string.
 */
#ifndef TRIT_TEXT_REPLY_ANSWER_H
#define TRIT_TEXT_REPLY_ANSWER_H

#include "text/reply/calls/json_call.h"
#include "text/reply/calls/tools.h"
#include "text/reply/calls/xml_call.h"
#include "text/reply/parts.h"
#include "text/reply/quotes.h"
#include "text/reply/stop.h"

/* Starts zeroed but for the first three fields. */
struct answer {
    struct tools tools;
    struct parts *parts; /* The answer's parts go here. */
    struct stop stop;    /* The answer owns this. */
    bool made_its_call;  /* It is the one that tools.single_call allows. */
    bool left_call_open; /* A call was cut off or spoilt, and nothing after it is read. */

    enum { IN_PROSE, SEEKING_NAME, IN_JSON_CALL, IN_XML_CALL, AFTER_CALL } place;
    bool spoke;            /* There has been prose. */
    bool in_block;         /* The <tool_call> of the latest call has not been closed. */
    bool quoted_a_call;    /* After that, a function without <tool_call> is no call. */
    size_t opener, sought; /* While a name is sought: bytes before the object, and bytes read. */
    struct quotes quotes;  /* They follow the prose since the latest call. */
    struct bytes gap;      /* This white space is dropped if only calls follow. */
    struct bytes released;
    struct call_arguments arguments;
    struct json_call json;
    struct xml_call xml;
};

/* Consumes all that can be decided, which is everything once the stream is no longer open. What it
 * leaves must come again, at the front of the next scan. */
void answer_read(struct answer *a, struct scan *s);
/* Likewise, but it stops just past the first prose, and then returns false. */
bool answer_read_only_calls(struct answer *a, struct scan *s);

/* Shows the stop strings text that is no part of the answer. The answer is not within a call. What
 * the last read has `left` is prose after all, since no tag goes on across such text. */
void answer_take_hidden(struct answer *a, struct span left, struct span text);

/* Whether the answer is within a call, given the text that the last read left. */
bool answer_in_call(const struct answer *a, struct span left);
/* Whether that text is a call's tag in mid-line, which the next word may yet show to be prose. */
bool answer_ends_in_tag(const struct answer *a, struct span left);
/* Whether the last read stopped within an XML value or a JSON string. */
bool answer_in_value(const struct answer *a);

bool answer_failed(const struct answer *a);
void answer_free(struct answer *a);

#endif
