/* A model set up to reply as the options of `run` say: what one answer and the chat share. */
#ifndef TRIT_CLI_RUN_STATE_H
#define TRIT_CLI_RUN_STATE_H

#include "chat/local.h"
#include "cli/image_files.h"
#include "cli/load.h"
#include "hub/modelfile.h"

/* It starts zeroed but for `o`, and for the settings of `request` (cli/settings.h). */
struct run_state {
    const struct options *o;
    struct chat_request request; /* It holds the conversation so far. */
    struct bytes grammar_text;   /* The request borrows this text of --grammar-file. */
    struct hub_model source;
    struct modelfile modelfile;
    struct sidecars sidecars;
    struct trit_model *model; /* NULL once it has been lost */
    struct local_chat chat;
    /* The conversation's images come first, and then the next message's. */
    struct image_list images;
    size_t n_shown; /* The conversation has this many of them. */
    bool chatting;  /* More messages may follow. */
    bool announced;
};

/* Close the state even after a failure. Closing writes the cache folder. */
int run_state_open(struct run_state *s, struct trit_error *err);
void run_state_close(struct run_state *s);
/* Says what was loaded, unless that has been said. */
void run_state_announce(struct run_state *s);

/* Starts the conversation afresh, with its system message. */
int run_state_clear(struct run_state *s, struct trit_error *err);
/* Attaches an image file to the next message. */
int run_state_attach(struct run_state *s, const char *path, struct trit_error *err);
/* Streams the reply to `text`, and then its timings. A request to stop, if it is being caught or
 * held, ends the reply early or cancels the prefill. A reply that fills the context or becomes a
 * loop is kept, and is an error. After any other failure the conversation is as it was before. */
int run_state_reply(struct run_state *s, struct span text, struct trit_error *err);

#endif
