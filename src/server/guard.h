/* Who may call: API keys, and the two checks that keep strangers' web pages out. */
#ifndef TRIT_SERVER_GUARD_H
#define TRIT_SERVER_GUARD_H

#include "server/settings.h"

/* Each takes the values of headers, which are NULL where the request has none. */

/* A name that someone else controls can be pointed at this machine, and their page is then of our
 * own origin. So only addresses, localhost and the user's names pass. */
bool guard_allows_host(const struct server_settings *s, const char *host);
/* Browsers name the page's origin. It must be the server's own, or one of the user's. */
bool guard_allows_origin(const struct server_settings *s, const char *origin, const char *host);
/* The time taken tells nothing about the server's keys. */
bool guard_allows_key(const struct server_settings *s, const char *authorization,
                      const char *x_api_key);

#endif
