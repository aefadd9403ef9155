/* Reads JSON as models write it, a piece at a time, and writes it back as the standard has it.
 *
 * The reader never fails: whatever the input, its events spell one well-formed value. Jansson
 * cannot do this job, since it needs the whole text, refuses every slip, and respells numbers. */
#ifndef TRIT_TEXT_REPLY_CALLS_LENIENT_JSON_H
#define TRIT_TEXT_REPLY_CALLS_LENIENT_JSON_H

#include "text/reply/scan.h"

enum { LENIENT_JSON_DEPTH = 128 }; /* Brackets past this are read as a bare word. */

enum lenient_json_kind {
    LENIENT_JSON_WAIT, /* The reader needs more input. */
    LENIENT_JSON_DONE, /* The value is complete, and the scan is just past it. */
    LENIENT_JSON_OPEN, /* The text is the bracket, here and in LENIENT_JSON_CLOSE. */
    LENIENT_JSON_CLOSE,
    LENIENT_JSON_KEY,
    LENIENT_JSON_STRING, /* A string starts. */
    LENIENT_JSON_TEXT,   /* The text is some of a string, without escapes. */
    LENIENT_JSON_STRING_END,
    LENIENT_JSON_LITERAL, /* The text is a number, true, false or null, in JSON's spelling. */
    LENIENT_JSON_WORD,    /* The text is any other unquoted value. */
};

struct lenient_json_event {
    enum lenient_json_kind kind;
    struct span text; /* It is valid until the next event. */
};

/* The worst that the input has needed so far. */
enum lenient_json_repair {
    REPAIR_NONE,
    REPAIR_CERTAIN, /* It has one reading, as a trailing comma does. */
    REPAIR_GUESSED,
};

/* Starts zeroed. */
struct lenient_json {
    bool in_call; /* The tags around a call end the input, and the stream's end does not. */
    enum lenient_json_repair repair;
    size_t depth;
    struct bytes word; /* The caller checks and frees it. */

    enum { AT_VALUE, AT_KEY, AT_COLON, AT_COMMA, IN_STRING, IN_WORD } place;
    char closers[LENIENT_JSON_DEPTH];
    char quote;
    bool in_key, after_comma;
    char decoded[4];
};

/* The input is valid UTF-8 and is not STREAM_CUT. */
struct lenient_json_event lenient_json_next(struct lenient_json *l, struct scan *s);
/* Makes the reader as new, but for its memory. */
void lenient_json_restart(struct lenient_json *l, bool in_call);

/* Whether the text is a number as JSON spells them, and within the range of a double. */
bool is_json_number(struct span text);
/* JSON's spelling of true, false and null, given its own or Python's; else NULL. */
const char *json_keyword(struct span text);

/* Appends an event as JSON. *comma starts false, and is the writer's memory. */
void lenient_json_write(struct bytes *out, bool *comma, struct lenient_json_event event);
/* Appends text as the inside of a JSON string. */
void write_escaped(struct bytes *out, struct span text);
void write_quoted(struct bytes *out, struct span text);

#endif
