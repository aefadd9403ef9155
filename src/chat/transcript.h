/* Collects the parts of a reply, for the caller's stream and for the finished message. */
#ifndef TRIT_CHAT_TRANSCRIPT_H
#define TRIT_CHAT_TRANSCRIPT_H

#include "chat/local.h"

/* One block with the public reply, which trit_reply_free() frees at any stage. */
struct transcript {
    struct trit_reply reply;
    struct trit_stream stream;
    bool cancelled;
    struct bytes text, reasoning, notices;
    struct bytes spelled; /* It holds each call's name and arguments, with a NUL after both. */
    struct trit_call *calls;
};

/* This is reply_listener.take, with a transcript for its user. */
bool transcript_take(void *transcript, const struct chat_event *event);
/* Completes the public reply. `notices` are the job's. */
int transcript_finish(struct transcript *t, const struct reply_outcome *outcome,
                      const json_t *notices, struct trit_error *err);

#endif
