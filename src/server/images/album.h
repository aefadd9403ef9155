/* The pixels of a request's images, and the bound on those of all requests together. */
#ifndef TRIT_SERVER_IMAGES_ALBUM_H
#define TRIT_SERVER_IMAGES_ALBUM_H

#include <stdatomic.h>

#include "base/os/os.h"
#include "image/image.h"
#include "server/settings.h"

enum { MAX_PIXEL_BYTES = 512 << 20 };

/* What the requests share. A small file can decode to hundreds of MiB, so one does at a time. */
struct image_budget {
    const struct server_settings *settings;
    struct monitor decoding;
    atomic_size_t bytes; /* of all albums */
};

/* Set `darkroom` and `presence`; the rest starts zeroed. */
struct album {
    struct image_budget *image_budget;
    struct trit_progress presence; /* of the client */
    const struct image_limits *limits;
    size_t bytes;
    bool crowded_out; /* the failure was for want of room that other requests hold */
};

/* An image_loader, for a URL or base64. */
int album_load(void *album, struct span source, struct trit_image *out, struct trit_error *err);
void album_free(struct album *a);

#endif
