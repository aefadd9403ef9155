/* The JSON format of a call: {"name": "read", "arguments": {"path": "a.c"}}.
 *
 * The object is read twice, first as far as its name, since the name is released before any
 * argument and its schema types them. */
#ifndef TRIT_TEXT_REPLY_CALLS_JSON_CALL_H
#define TRIT_TEXT_REPLY_CALLS_JSON_CALL_H

#include "text/reply/calls/arguments.h"
#include "text/reply/calls/lenient_json.h"

/* Starts zeroed, and serves one call after another. */
struct json_call {
    struct lenient_json reader;
    struct bytes key, text;
    enum { VALUE_AWAITED, VALUE_NAME, VALUE_PACKED, VALUE_TEXT, VALUE_JSON, VALUE_QUOTED } value;
    bool wants_name, wants_arguments; /* These members of the object have yet to come. */
    size_t level;                     /* A key at this depth is a parameter. */
    bool comma;
};

/* Starts a pass at the opening brace. If `bare`, the object is just the arguments. */
void json_call_start(struct json_call *j, bool bare);

/* The first pass. With MATCH_YES *name is set, until the next pass starts. With MATCH_NO the scan
 * is past all that was read. */
enum scan_match json_call_seek_name(struct json_call *j, struct scan *s, struct span *name);
/* The second pass. */
enum call_progress json_call_read(struct json_call *j, struct scan *s, struct call_arguments *a);

bool json_call_failed(const struct json_call *j);
void json_call_free(struct json_call *j);

#endif
