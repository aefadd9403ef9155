/* The images of a session, and the vision tower that reads them. */
#ifndef TRIT_ENGINE_PLACED_IMAGES_H
#define TRIT_ENGINE_PLACED_IMAGES_H

#include "model/vision/vision.h"

struct vision_encoder {
    struct model *model;
    char *mmproj; /* or NULL */
    bool quantize;
    struct trit_error no_vision; /* why it takes no images; a status of 0 if it does */
    struct vision_info info;
    struct tower *tower; /* loaded for the first image */
    bool loaded;
    /* Why it was not. Each try can leave a matrix behind, so only a want of memory gets another. */
    struct trit_error broken;
};

/* Fails only for a tower that was asked for and does not fit. */
int vision_encoder_init(struct vision_encoder *vision_encoder, struct model *m,
                        const struct trit_model_options *options, struct trit_error *err);
/* Fails if it is blind. */
int vision_encoder_check(const struct vision_encoder *vision_encoder, struct trit_error *err);
void vision_encoder_free(struct vision_encoder *vision_encoder);
/* Does a piece of the image's encoding, which starts as NULL. */
int vision_encode(struct vision_encoder *vision_encoder, struct encoding **encoding,
                  const struct trit_image *image, struct trit_error *err);

/* The position after the image's last token. */
size_t image_end(const struct trit_image *image);
/* Whether the model can take the image, wherever it goes. Errors call it by its index. */
int image_check(const struct vision_encoder *vision_encoder, const struct trit_image *image,
                size_t index, struct trit_error *err);
/* Whether the model can take these images in a prompt of `length` tokens. */
int images_check(const struct vision_encoder *vision_encoder, const struct trit_image *images,
                 size_t count, size_t length, struct trit_error *err);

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
