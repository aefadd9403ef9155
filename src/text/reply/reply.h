/* Turns the bytes that a model streams into reasoning, an answer and tool calls, all valid UTF-8.
 *
 * One rule decides what is what: a byte belongs to the construct that it stands in, and only that
 * construct's own end ends it.
 *
 *   A thought  opens the reply, and ends at </think>. It holds no calls (thought.h).
 *   A quote    is code or a quotation in Markdown. It holds no calls either (quotes.h).
 *   A call     starts at a <tool_call> that is in neither of those, nor in a value (answer.h).
 *   A value    is text up to its own closing tag or quotation mark (calls/xml_value.h).
 *
 * A repair applies only where this reading fails, and only once the model has ended its reply. A
 * call that ends inside a value stays open. docs/tool-calls.md has the details. The result does not
 * depend on how the stream is cut, and takes linear time. */
#ifndef TRIT_TEXT_REPLY_REPLY_H
#define TRIT_TEXT_REPLY_REPLY_H

#include "text/reply/calls/tools.h"
#include "text/reply/parts.h"

enum reply_mode {
    REPLY_RAW,      /* There is no reasoning. */
    REPLY_CHAT,     /* The model may open a block. */
    REPLY_THINKING, /* The prompt has opened one. */
};

/* What these point to must outlive the reply. */
struct reply_options {
    enum reply_mode mode;
    /* The answer ends before the first of these. They do not apply to reasoning or within calls. */
    const char *const *stop_strings;
    size_t n_stop_strings;
    struct tools tools;
    bool strict_thought; /* Only its tag ends the block, and a call does not. */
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
/* Takes the spelling of a control token. It is never released, but in the answer's prose it can be
 * a part of a stop string. */
int reply_feed_hidden(struct reply *r, struct span text, struct reply_delta *out,
                      struct trit_error *err);
/* Ends the stream, and releases what was held back. A call that lacks only its closing tags is
 * completed if the model chose to stop, but not if it was `cut_off`. */
int reply_finish(struct reply *r, bool cut_off, struct reply_delta *out, struct trit_error *err);

/* Whether the reply is within its thought. It is not while the thought ends in calls, since the
 * model may then stop without closing it. */
bool reply_is_thinking(const struct reply *r);
/* Whether a think block has ended, and nothing but newlines has followed. */
bool reply_owes_answer(const struct reply *r);
/* How many of these bytes, if they came next, would complete the block's tag; 0 if they do not. */
size_t reply_thought_ends_at(const struct reply *r, struct span bytes);
/* Whether the bytes so far end inside a character. */
bool reply_in_character(const struct reply *r);

/* The text of the calls with which an open thought ends, if any. They count if the model stops. */
struct span reply_calls_in_thought(const struct reply *r);
/* Whether the answer ends within a call that is not quoted. A call is under way from a <tool_call>
 * that starts or ends a line, and otherwise from its name. */
bool reply_in_call(const struct reply *r);
/* Whether the answer ends with a <tool_call> in mid-line, and `next` would go on as a call does and
 * prose does not. */
bool reply_would_open_call(const struct reply *r, struct span next);
/* Whether the last call will never end, because it was cut off or has no single reading. */
bool reply_left_call_open(const struct reply *r);

/* After either of these, bytes are ignored. */

/* The stop string that ended the answer, or NULL. */
const char *reply_stopped_by(const struct reply *r);
/* Whether the one call that tools.single_call allows is complete. */
bool reply_made_its_call(const struct reply *r);

#endif
