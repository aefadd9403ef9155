/* Collects the parts of a reply, for the caller's stream and for the finished message. */
#ifndef TRIT_CHAT_TRANSCRIPT_H
#define TRIT_CHAT_TRANSCRIPT_H

#include "engine/generate.h"

/* One block with the public reply, which trit_reply_free() frees at any stage. */
struct transcript {
    struct trit_reply reply;
    struct trit_stream stream;
    bool cancelled;
    struct bytes text, reasoning;
    struct bytes spelled; /* each call's name and arguments, with a NUL after both */
    struct trit_call *calls;
};

/* For generate_options.on_token, with a transcript as its `user`. */
enum generate_verdict transcript_take(void *user, const struct generate_step *step);
/* Completes the public reply, but for the prompt's counts. */
int transcript_finish(struct transcript *t, const struct generate_result *result,
                      struct trit_error *err);

#endif
