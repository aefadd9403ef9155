/* Turns the bytes that a model streams into reasoning, an answer and tool calls, all valid UTF-8.
 *
 * A reply may open with one <think> block; later tags are ordinary text. The tags and the newlines
 * around them are dropped, as is the white space around a call. docs/tool-calls.md says how calls
 * are read. The result does not depend on how the stream is cut, and takes linear time. */
#ifndef TRIT_TEXT_REPLY_REPLY_H
#define TRIT_TEXT_REPLY_REPLY_H

#include "text/reply/calls/tools.h"
#include "text/reply/parts.h"

#define THINK_OPEN "<think>"
#define THINK_CLOSE "</think>"

enum reply_mode {
    REPLY_RAW,      /* there is no reasoning */
    REPLY_CHAT,     /* the model may open a block */
    REPLY_THINKING, /* the prompt has opened one */
};

/* What these point to must outlive the reply. */
struct reply_options {
    enum reply_mode mode;
    /* The answer ends before the first of these. They do not apply to reasoning or within calls. */
    const char *const *stop_strings;
    size_t n_stop_strings;
    struct tools tools;
    bool strict_thought; /* only its tag ends the block, and a call does not */
};

/* What one step released, valid until the next. */
struct reply_delta {
    const struct reply_part *parts;
    size_t count;
};

struct reply;

int reply_new(struct reply **out, const struct reply_options *options, struct trit_error *err);
void reply_free(struct reply *r);

/* Takes more bytes, and holds back those whose meaning depends on what follows. */
int reply_feed(struct reply *r, struct span bytes, struct reply_delta *out, struct trit_error *err);
/* Ends the stream, and releases what was held back. An open call is completed only if the model
 * chose to stop, not if it was `cut_off`. */
int reply_finish(struct reply *r, bool cut_off, struct reply_delta *out, struct trit_error *err);

bool reply_is_thinking(const struct reply *r);
/* Whether a think block has ended, and nothing but newlines has followed. */
bool reply_owes_answer(const struct reply *r);
/* How many of these bytes, if they came next, would complete the block's tag; 0 if they do not. */
size_t reply_thought_ends_at(const struct reply *r, struct span bytes);
/* Whether the bytes so far end inside a character. */
bool reply_in_character(const struct reply *r);

/* After either of these, bytes are ignored. */

/* The stop string that ended the answer, or NULL. */
const char *reply_stopped_by(const struct reply *r);
/* Whether the one call that tools.single_call allows is complete. */
bool reply_made_its_call(const struct reply *r);

#endif
