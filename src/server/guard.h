/* Who may call: API keys, and the two checks that keep strangers' web pages out. A guard is
 * constant once it is open. */
#ifndef TRIT_SERVER_GUARD_H
#define TRIT_SERVER_GUARD_H

#include "base/digest.h"
#include "server/settings.h"

struct api_key {
    struct span text;
    struct digest digest;
};

struct guard {
    const struct server_settings *settings;
    struct api_key *keys; /* the clients' keys, each once, and then any admin key */
    size_t count, n_clients;
};

/* Who sent a request. On a server without keys, everyone is the same caller. */
struct caller {
    bool admitted;
    bool is_operator;       /* it may stop the server and unload models */
    size_t index;           /* of its key */
    struct span tenant_key; /* its key, or nothing if it has no other clients to hide from */
};

/* TRIT_E_ARGUMENT for a key that is empty or that no header could hold. Close it even then. */
int guard_open(struct guard *g, const struct server_settings *settings, struct trit_error *err);
void guard_close(struct guard *g);

/* Each of these takes the values of headers, which are NULL where the request has none. */

/* A name that someone else controls can be pointed at this machine, and their page is then of our
 * own origin. So only addresses, localhost and the user's names pass. */
bool guard_allows_host(const struct guard *g, const char *host);
/* Browsers name the page's origin. It must be the server's own, or one of the user's. */
bool guard_allows_origin(const struct guard *g, const char *origin, const char *host);
/* The time taken tells nothing about the server's keys. */
struct caller guard_identify(const struct guard *g, const char *authorization,
                             const char *x_api_key);

#endif
