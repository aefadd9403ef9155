/* Writes the arguments of one call as a JSON object, whichever format they came in.
 *
 * A value streams as soon as it can only be a string. Until then it is held back, because a text
 * that fails to be what its schema says has to be passed on as a string. */
#ifndef TRIT_TEXT_REPLY_CALLS_ARGUMENTS_H
#define TRIT_TEXT_REPLY_CALLS_ARGUMENTS_H

#include "text/reply/calls/types.h"

/* How far a reader has come with a call, or with one of its values. */
enum call_progress {
    CALL_WAITS, /* More input is needed. */
    CALL_ENDED,
    CALL_CUT, /* The stream has ended first. */
};

/* Starts zeroed, and serves one call after another. */
struct call_arguments {
    struct bytes out; /* This is the call's object so far. */
    size_t count;
    /* These are the current value's. A reader that knows it for a string narrows them first. */
    unsigned types;
    bool spoilt; /* The call has no single reading, and must stay open. */

    const json_t *schema;
    unsigned item_types; /* The items have these, if the current value is an array. */
    json_t *given;       /* It maps each key so far to the offset and size of its value in `out`. */
    struct argument {
        json_t *place;       /* This is its entry in `given`, or NULL before the first key. */
        size_t start, value; /* These are the offsets of its key and its value. */
        bool repeated;
    } current;
    size_t taken; /* The owner has had this much of `out`. */
    struct bytes held;
    size_t blanks; /* `held` starts with this many. */
    bool streaming;
};

/* `schema` is the tool's `parameters`, or NULL. */
void arguments_open(struct call_arguments *a, const json_t *schema);
/* Closes the object, unless the call turns out to be spoilt. */
void arguments_close(struct call_arguments *a);
/* Releases what is held, and leaves the object open. */
void arguments_cut_off(struct call_arguments *a);
/* Returns the text that has appeared since the last call. It is valid until the next change. */
struct span arguments_take(struct call_arguments *a);

/* Whether the schema names this parameter, and the call has not given it yet. */
bool arguments_await(const struct call_arguments *a, struct span name);
bool arguments_require(const struct call_arguments *a, struct span name);
/* Whether a call that merely stops here can be taken for whole: it has all that the schema
 * requires, and at least one argument if the tool takes any. */
bool arguments_suffice(const struct call_arguments *a);

/* Starts an argument. No key is written twice: a repeated argument is dropped if it has the same
 * value, and otherwise spoils the call. */
void arguments_key(struct call_arguments *a, struct span name);

/* A value follows its key either as text, for the schema to type... */
void arguments_text(struct call_arguments *a, struct span text);
void arguments_end_text(struct call_arguments *a);
/* ...or as a JSON number or keyword, or as any JSON that the reader appends to `out`. */
void arguments_literal(struct call_arguments *a, struct span literal);

/* A failed allocation anywhere shows in out.failed. */
void arguments_free(struct call_arguments *a);

#endif
