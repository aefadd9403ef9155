/* The pixels of a request's images, and the bound on those of all requests together. */
#ifndef TRIT_SERVER_IMAGES_ALBUM_H
#define TRIT_SERVER_IMAGES_ALBUM_H

#include <stdatomic.h>

#include "base/os/os.h"
#include "image/image.h"
#include "server/settings.h"

enum { MAX_IMAGES = 100, MAX_PIXEL_BYTES = 512 << 20 };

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
    struct trit_image images[MAX_IMAGES];
    size_t count, bytes;
    bool crowded_out; /* the failure was for want of room that other requests hold */
};

/* Decodes and fits each of `sources`, an array of URLs and base64, which may be NULL. A bad one is
 * TRIT_E_ARGUMENT. */
int album_load(struct album *a, const json_t *sources, const struct image_limits *limits,
               struct trit_error *err);
void album_free(struct album *a);

#endif
