/* The other OpenAI-compatible servers that the operator lists, each as NAME=URL, and calls to them.
 * Errors name a peer and never quote its URL or its key. */
#ifndef TRIT_SERVER_PAGE_PEERS_H
#define TRIT_SERVER_PAGE_PEERS_H

#include "base/bytes.h"
#include "server/settings.h"

struct span peer_name(const char *entry);
/* TRIT_E_ARGUMENT unless every entry, and its key, is well formed. */
int peers_check(struct names peers, struct trit_error *err);

struct peer_call {
    const char *name;
    const char *path; /* after the peer's URL, such as "/models" */
    struct span body; /* of a POST; without data, the call is a GET */
    long timeout;     /* seconds for the whole call; 0: no limit */
    struct trit_progress progress;
    /* Gets a successful reply that is an event stream, in pieces. May be NULL. */
    void (*on_stream)(void *user, struct span piece);
    void *user;
};

/* Any other successful reply is appended to `out`. TRIT_E_NOT_FOUND if no peer has that name, and
 * TRIT_E_NETWORK if it cannot be reached or refuses. Redirects are not followed. */
int peer_send(struct names peers, const struct peer_call *call, struct bytes *out,
              struct trit_error *err);

#endif
