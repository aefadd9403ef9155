/* A model set up to reply as the options of `run` say: what one answer and the chat share. */
#ifndef TRIT_CLI_RUN_STATE_H
#define TRIT_CLI_RUN_STATE_H

#include "cli/gallery.h"
#include "cli/load.h"
#include "engine/generate.h"
#include "text/chat.h"

struct run_state {
    const struct options *o;
    struct hub_model source;
    struct sidecars sidecars;
    struct trit_model *model; /* NULL once it has been lost */
    struct trit_session *session;
    struct chat *chat;        /* NULL with --raw */
    json_t *messages;         /* the conversation so far */
    struct gallery gallery;   /* its images, and then those for the next message */
    size_t n_shown;           /* of the former */
    struct sampling sampling; /* the file's settings over the built-in ones */
    struct logit_bias *biases;
    enum think think;
    struct number budget; /* of thinking; if not given, `think` decides */
    bool chatting;        /* more messages may follow */
    bool announced;
};

/* TRIT_E_ARGUMENT for options that are wrong whatever the model. */
int run_state_check_options(const struct options *o, struct trit_error *err);

/* Close the speaker even after a failure. */
int run_state_open(struct run_state *s, const struct options *o, struct trit_error *err);
void run_state_close(struct run_state *s);
/* Says what was loaded, unless that has been said. */
void run_state_announce(struct run_state *s);

/* Starts the conversation afresh, with its system message. */
int run_state_clear(struct run_state *s, struct trit_error *err);
/* Attaches an image file to the next message. */
int run_state_attach(struct run_state *s, const char *path, struct trit_error *err);
/* Streams the reply to `text`, and then its timings. Ctrl-C, if it is being caught, ends the reply
 * early or cancels the prefill. After a failure the conversation is as it was before. */
int run_state_reply(struct run_state *s, struct span text, struct trit_error *err);

/* Chats on the terminal until the user leaves (repl.c). */
int repl_run(struct run_state *s, struct trit_error *err);

#endif
