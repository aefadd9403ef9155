/* Images that a request names and does not bring. None is read unless the operator allows it. */
#ifndef TRIT_SERVER_IMAGES_LINKS_H
#define TRIT_SERVER_IMAGES_LINKS_H

#include "base/bytes.h"
#include "server/settings.h"

/* Whether the text starts with a scheme and "://". */
bool is_link(struct span text);

struct link_reader {
    const struct server_settings *settings;
    size_t max_bytes;
    struct trit_progress cancel_check;
};

/* Appends the file to `out`: from an http(s) URL on one of the image hosts, or from a file:// URL
 * under the media path. Errors do not quote the URL. */
int link_read(const struct link_reader *reader, struct span link, struct bytes *out,
              struct trit_error *err);

#endif
