/* Writes the arguments of one call as a JSON object, whichever format they came in.
 *
 * A value streams as soon as it can only be a string. Until then it is held back, because a text
 * that fails to be what its schema says has to be passed on as a string. */
#ifndef TRIT_TEXT_REPLY_CALLS_ARGUMENTS_H
#define TRIT_TEXT_REPLY_CALLS_ARGUMENTS_H

#include "text/reply/calls/types.h"

/* Starts zeroed, and serves one call after another. */
struct call_arguments {
    struct bytes out; /* the owner takes text from here as it appears */
    size_t count;
    /* Of the current value. A reader that knows it for a string narrows them before any text. */
    unsigned types;

    const json_t *schema;
    json_t *given; /* the named parameters so far, as keys */
    struct bytes held;
    size_t blanks; /* at the start of `held` */
    bool streaming;
};

/* `schema` is the tool's `parameters`, or NULL. */
void arguments_open(struct call_arguments *a, const json_t *schema);
void arguments_close(struct call_arguments *a);
/* Releases what is held, and leaves the object open. */
void arguments_cut_off(struct call_arguments *a);

/* Whether the schema names this parameter, and the call has not given it yet. */
bool arguments_await(const struct call_arguments *a, struct span name);
void arguments_key(struct call_arguments *a, struct span name);

/* A value follows its key either as text, for the schema to type... */
void arguments_text(struct call_arguments *a, struct span text);
void arguments_end_text(struct call_arguments *a);
/* ...or as a JSON number or keyword, or as any JSON that the reader appends to `out`. */
void arguments_literal(struct call_arguments *a, struct span literal);

/* A failed allocation anywhere shows in out.failed. */
void arguments_free(struct call_arguments *a);

#endif
