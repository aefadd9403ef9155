/* The images among the tokens of a sequence. */
#ifndef TRIT_ENGINE_PLACED_IMAGES_H
#define TRIT_ENGINE_PLACED_IMAGES_H

#include "model/vision/vision.h"

/* Returns the position after the image's last token. */
size_t image_end(const struct trit_image *image);

struct placed_image {
    struct trit_image image; /* It owns a copy of the pixels, which may have to run again. */
    size_t end;              /* It is before the image's end if the prompt was cut short. */
};

/* The images are in order of position. The list starts zeroed. */
struct placed_images {
    struct placed_image *items;
    size_t count;
};

/* Appends a copy of the image, and writes its keys at its positions in `keys`. */
int placed_images_add(struct placed_images *p, const struct trit_image *image, uint64_t *keys,
                      struct trit_error *err);
/* Keeps what lies before `length`. With 0 it frees everything. */
void placed_images_cut(struct placed_images *p, size_t length);
/* Returns the first image that ends after the position, or NULL. */
const struct placed_image *placed_images_from(const struct placed_images *p, size_t position);
/* Returns a position's place for RoPE. An image takes only as many steps of RoPE as its longer side
 * has tokens. */
struct place placed_images_place(const struct placed_images *p, size_t position);

#endif
