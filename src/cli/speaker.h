/* A model set up to reply as the options of `run` say: what one answer and the chat share. */
#ifndef TRIT_CLI_SPEAKER_H
#define TRIT_CLI_SPEAKER_H

#include "cli/gallery.h"
#include "cli/load.h"
#include "engine/generate.h"
#include "text/chat.h"

struct speaker {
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
int speaker_check_options(const struct options *o, struct trit_error *err);

/* Close the speaker even after a failure. */
int speaker_open(struct speaker *s, const struct options *o, struct trit_error *err);
void speaker_close(struct speaker *s);
/* Says what was loaded, unless that has been said. */
void speaker_announce(struct speaker *s);

/* Starts the conversation afresh, with its system message. */
int speaker_clear(struct speaker *s, struct trit_error *err);
/* Attaches an image file to the next message. */
int speaker_attach(struct speaker *s, const char *path, struct trit_error *err);
/* Streams the reply to `text`, and then its timings. Ctrl-C, if it is being caught, ends the reply
 * early or cancels the prefill. After a failure the conversation is as it was before. */
int speaker_reply(struct speaker *s, struct span text, struct trit_error *err);

/* Chats on the terminal until the user leaves (repl.c). */
int repl_run(struct speaker *s, struct trit_error *err);

#endif
