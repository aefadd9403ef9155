/* A chat with a model that its front end has loaded and waits for, as the terminal and the library
 * do. */
#ifndef TRIT_CHAT_LOCAL_H
#define TRIT_CHAT_LOCAL_H

#include "chat/events.h"

/* It starts zeroed, and must not move. */
struct local_chat {
    struct trit_model *weights; /* They are borrowed. */
    struct chat *template;
    struct trit_error no_vision;
    struct chat_model model; /* Jobs are given this. */
};

/* `template_path` may be NULL for the model's own, and a `raw` chat needs none. Close the chat even
 * after a failure. */
int local_chat_open(struct local_chat *c, struct trit_model *weights, const char *template_path,
                    bool raw, struct trit_error *err);
void local_chat_close(struct local_chat *c);

/* These run on the caller's thread. Either stops the reply by returning false. */
struct reply_listener {
    struct trit_progress progress; /* It is as in struct trit_prompt, and may be zeros. */
    /* It gets every event but the progress and the end. */
    bool (*take)(void *user, const struct chat_event *event);
    void *user;
};

struct reply_outcome {
    enum chat_ending ending;
    struct engine_counts counts; /* They end with the last event that the listener got. */
};

/* Submits a job of one choice, and waits for its reply. A reply that `take` stops ends there, with
 * CHAT_ENDED_BY_CANCEL. One that `progress` stops is TRIT_E_CANCELLED. */
int local_chat_reply(const struct local_chat *c, const struct chat_job *job,
                     const struct engine_submission *submission, struct reply_listener listener,
                     struct reply_outcome *out, struct trit_error *err);

#endif
