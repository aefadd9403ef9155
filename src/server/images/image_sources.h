/* The images of a request, on their way from URLs and base64 to pixels. Each is measured before
 * any is decoded, so that the memory can be claimed first. */
#ifndef TRIT_SERVER_IMAGES_IMAGE_SOURCES_H
#define TRIT_SERVER_IMAGES_IMAGE_SOURCES_H

#include "chat/images.h"
#include "server/settings.h"

struct image_source {
    struct span text; /* in the request's body */
    bool is_link;
    struct bytes file;       /* of a link, once it has been fetched */
    struct trit_error error; /* why it cannot be shown; the status is 0 if nothing is known */
};

/* Set the first three; the rest starts zeroed. */
struct image_sources {
    const struct server_settings *settings;
    const struct image_limits *limits;
    struct trit_progress cancel_check;

    struct image_source *items; /* the newest first, and only those that a prompt may show */
    size_t count, n_fetched;
    size_t longest_text;
    uint64_t file_bytes; /* of the links that have been fetched */
};

int image_sources_gather(struct image_sources *s, const struct chat_request *request,
                         struct trit_error *err);
/* Whether a link is left to fetch. */
bool image_sources_need_fetch(struct image_sources *s);
/* Fetches that link, which may have `max_bytes`. A bad link fails only its own image. */
int image_sources_fetch(struct image_sources *s, size_t max_bytes, struct trit_error *err);
/* *out gets the pixels of them all, and the most that decoding any one takes besides. An image
 * that would take more than `most_bytes` will not be shown. */
int image_sources_measure(struct image_sources *s, uint64_t most_bytes, struct image_cost *out,
                          struct trit_error *err);
/* It points to the sources. */
struct image_loader image_sources_loader(struct image_sources *s);
/* It may be called twice. */
void image_sources_free(struct image_sources *s);

#endif
