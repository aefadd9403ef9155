/* Reads JSON as models write it, a piece at a time, and writes it back as the standard has it.
 *
 * The reader never fails: whatever the input, its events spell one well-formed value. Jansson
 * cannot do this job, since it needs the whole text, refuses every slip, and respells numbers. */
#ifndef TRIT_TEXT_CALLS_LOOSE_H
#define TRIT_TEXT_CALLS_LOOSE_H

#include "text/scan.h"

enum { LOOSE_DEPTH = 128 }; /* brackets past this are read as a bare word */

enum loose_kind {
    LOOSE_WAIT, /* for more input */
    LOOSE_DONE, /* the value is complete, and the scan is just past it */
    LOOSE_OPEN, /* the text is the bracket, here and in LOOSE_CLOSE */
    LOOSE_CLOSE,
    LOOSE_KEY,
    LOOSE_STRING, /* starts one */
    LOOSE_TEXT,   /* some of a string, without escapes */
    LOOSE_STRING_END,
    LOOSE_LITERAL, /* a number, true, false or null, in JSON's spelling */
    LOOSE_WORD,    /* any other unquoted value */
};

struct loose_event {
    enum loose_kind kind;
    struct span text; /* valid until the next event */
};

/* The worst that the input has needed so far. */
enum loose_repair {
    REPAIR_NONE,
    REPAIR_CERTAIN, /* it has one reading, as a trailing comma does */
    REPAIR_GUESSED,
};

/* Starts zeroed. */
struct loose {
    bool in_call; /* set by the caller: the tags around a call end the input */
    enum loose_repair repair;
    size_t depth;
    struct bytes word; /* the caller checks and frees it */

    enum { AT_VALUE, AT_KEY, AT_COLON, AT_COMMA, IN_STRING, IN_WORD } place;
    char closers[LOOSE_DEPTH];
    char quote;
    bool in_key, after_comma;
    char decoded[4];
};

/* The input is valid UTF-8 and is not STREAM_CUT. */
struct loose_event loose_next(struct loose *l, struct scan *s);
/* Makes the reader as new, but for its memory. */
void loose_restart(struct loose *l, bool in_call);

/* Whether the text is a number as JSON spells them, and within the range of a double. */
bool is_json_number(struct span text);
/* JSON's spelling of true, false and null, given its own or Python's; else NULL. */
const char *json_keyword(struct span text);

/* Appends an event as JSON. *comma starts false, and is the writer's memory. */
void loose_write(struct bytes *out, bool *comma, struct loose_event event);
/* Appends text as the inside of a JSON string. */
void write_escaped(struct bytes *out, struct span text);
void write_quoted(struct bytes *out, struct span text);

#endif
