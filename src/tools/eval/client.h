/* The model under test, behind an OpenAI-compatible URL. A local model is behind trit's own. */
#ifndef TRIT_TOOLS_EVAL_CLIENT_H
#define TRIT_TOOLS_EVAL_CLIENT_H

#include "hub/http.h"
#include "tools/eval/verdict.h"

struct client_options {
    const char *url;   /* This is the server's root, its /v1, or its /v1/chat/completions. */
    const char *key;   /* may be NULL */
    const char *model; /* NULL stands for the first that the server lists. */
    double seconds;    /* One request may take this long. */
    struct trit_progress cancel;
};

/* It starts zeroed. */
struct eval_client {
    struct http http;
    struct bytes base; /* /chat/completions follows this URL. */
    const char *key;
    double seconds;
    /* "url" and "model"; and "path" and "build" if it has llama-server's /props, as trit does. */
    json_t *server;
    bool no_vision; /* The server says that the model takes no images. */
};

/* Asks the server what it serves. The caller closes *c, even after a failure. */
int client_open(struct eval_client *c, const struct client_options *options,
                struct trit_error *err);
void client_close(struct eval_client *c);

/* Sends the exchange's "request", and adds to it "status", the times, and "reply" or "error". With
 * no reply the verdict becomes an error, or a skip if the model cannot take such a request. Only a
 * fault that the next request would meet too is a failure of the call. */
int client_ask(struct eval_client *c, json_t *exchange, bool has_images, struct eval_verdict *out,
               struct trit_error *err);

#endif
