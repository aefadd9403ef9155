/* Images that a request names and does not bring. None is read unless the operator allows it. */
#ifndef TRIT_SERVER_IMAGES_LINKS_H
#define TRIT_SERVER_IMAGES_LINKS_H

#include "server/settings.h"

/* Whether the text starts with a scheme and "://". */
bool is_link(struct span text);
/* Appends the file to `out`: from an http(s) URL on one of the image hosts, or from a file:// URL
 * under the media path. `presence` may cancel a download. Errors do not quote the URL. */
int link_read(const struct server_settings *s, struct span link, struct trit_progress presence,
              struct bytes *out, struct trit_error *err);

#endif
