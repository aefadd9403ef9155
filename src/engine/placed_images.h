/* The images among the tokens of a sequence. */
#ifndef TRIT_ENGINE_PLACED_IMAGES_H
#define TRIT_ENGINE_PLACED_IMAGES_H

#include "model/vision/vision.h"

/* The position after the image's last token. */
size_t image_end(const struct trit_image *image);

struct picture {
    struct trit_image image; /* with a copy of the pixels, in case they must be run again */
    size_t end;              /* before the image's own, if its prompt was cut short */
};

/* In order of position. Starts zeroed. */
struct placed_images {
    struct picture *items;
    size_t count;
};

/* Writes the image's own keys among the session's. */
int placed_images_add(struct placed_images *p, const struct trit_image *image, uint64_t *keys,
                      struct trit_error *err);
/* Keeps what lies before `length`. With 0 it frees everything. */
void placed_images_cut(struct placed_images *p, size_t length);
/* The first that ends after the position, or NULL. */
const struct picture *placed_images_from(const struct placed_images *p, size_t position);
/* An image takes only as many steps of RoPE as its longer side has tokens. */
struct place placed_images_place(const struct placed_images *p, size_t position);

#endif
