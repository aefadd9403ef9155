/* Turns the bytes that a model streams into reasoning and an answer, both valid UTF-8.
 *
 * A reply may open with one <think> block; later tags are ordinary text. The tags and the newlines
 * around them are dropped. The result does not depend on how the stream is cut. */
#ifndef TRIT_TEXT_REPLY_H
#define TRIT_TEXT_REPLY_H

#include "base/bytes.h"
#include "base/error.h"

#define THINK_OPEN "<think>"
#define THINK_CLOSE "</think>"

enum reply_mode {
    REPLY_RAW,      /* everything is answer */
    REPLY_CHAT,     /* the model may open a block */
    REPLY_THINKING, /* the prompt has opened one */
};

struct reply_options {
    enum reply_mode mode;
    /* The answer ends before the first of these. They must outlive the reply. */
    const char *const *stop_strings;
    size_t n_stop_strings;
};

/* The text that one call released, valid until the next. The reasoning comes first. */
struct reply_delta {
    struct span reasoning, answer;
};

struct reply;

int reply_new(struct reply **out, const struct reply_options *options, struct trit_error *err);
void reply_free(struct reply *r);

/* Takes more bytes, and holds back those whose meaning depends on what follows. */
int reply_feed(struct reply *r, struct span bytes, struct reply_delta *out, struct trit_error *err);
/* Ends the stream, and releases what was held back. */
int reply_finish(struct reply *r, struct reply_delta *out, struct trit_error *err);

bool reply_is_thinking(const struct reply *r);
/* Whether the bytes so far end inside a character. */
bool reply_in_character(const struct reply *r);
/* The stop string that ended the answer, or NULL. Bytes after it are ignored. */
const char *reply_stopped_by(const struct reply *r);

#endif
