/* A model's vision tower, which is loaded for the first image, and the rules for its images. */
#ifndef TRIT_ENGINE_VISION_ENCODER_H
#define TRIT_ENGINE_VISION_ENCODER_H

#include "engine/cache/cache.h"
#include "model/vision/vision.h"

struct vision_encoder {
    /* These never change, and any thread may read them. */
    struct model *model;
    char *mmproj; /* It is NULL for the checkpoint's own tower. */
    bool quantize;
    struct trit_error no_vision; /* This says why it takes no images; the status is 0 if it does. */
    struct vision_info info;

    /* While `reading` is set, the file thread owns the tower and the error. */
    bool reading;
    struct file_job job;
    struct tower *tower;
    struct trit_error broken; /* Loading is tried again only if it ran out of memory. */
};

/* It fails only for a tower that was asked for and does not fit the model. */
int vision_encoder_init(struct vision_encoder *v, struct model *m,
                        const struct trit_model_options *options, struct trit_error *err);
void vision_encoder_free(struct vision_encoder *v);

/* Fails, with the reason, if the model takes no images. */
int vision_encoder_check(const struct vision_encoder *v, struct trit_error *err);
/* Fails unless the model can take the image, wherever it goes. Errors call it by its index. */
int image_check(const struct vision_encoder *v, const struct trit_image *image, size_t index,
                struct trit_error *err);
/* Fails unless the model can take these images in a prompt of `length` tokens. */
int images_check(const struct vision_encoder *v, const struct trit_image *images, size_t count,
                 size_t length, struct trit_error *err);

/* For the engine's thread */

/* Returns whether vision_encode may be called. If not, the cache's file thread is reading the
 * tower, and will wake the engine. */
bool vision_encoder_prepare(struct vision_encoder *v, struct cache *cache);
/* Does a bounded piece of work: it uploads one matrix of the tower, or takes a step of the image's
 * encoding, which starts as NULL. */
int vision_encode(struct vision_encoder *v, struct encoding **encoding,
                  const struct trit_image *image, struct trit_error *err);

#endif
