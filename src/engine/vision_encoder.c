#include "engine/vision_encoder.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "engine/placed_images.h"

int vision_encoder_init(struct vision_encoder *v, struct model *m,
                        const struct trit_model_options *options, struct trit_error *err)
{
    *v = (struct vision_encoder){.model = m, .quantize = !options->no_quantize};
    if (options->mmproj && !(v->mmproj = strdup(options->mmproj)))
        return fail_nomem(err);
    const int rc = vision_probe(&v->info, m->checkpoint, v->mmproj, v->quantize, &v->no_vision);
    v->no_vision.status = rc;
    return v->mmproj ? vision_encoder_check(v, err) : 0;
}

void vision_encoder_free(struct vision_encoder *v)
{
    assert(!v->reading);
    tower_free(v->tower);
    free(v->mmproj);
}

/* Checking images */

int vision_encoder_check(const struct vision_encoder *v, struct trit_error *err)
{
    return v->no_vision.status ? fail(err, v->no_vision.status, "%s", v->no_vision.message) : 0;
}

static bool is_side(size_t pixels)
{
    return pixels && pixels % VISION_UNIT == 0 && pixels / VISION_UNIT <= VISION_MAX_TOKENS;
}

int image_check(const struct vision_encoder *v, const struct trit_image *image, size_t index,
                struct trit_error *err)
{
    int rc = vision_encoder_check(v, err);
    if (!rc && (!image->rgb || !is_side(image->width) || !is_side(image->height) ||
                image_end(image) - image->position > VISION_MAX_TOKENS))
        rc = fail(err, TRIT_E_ARGUMENT,
                  "image %zu: %zu by %zu pixels are not from 1 to %d squares of %d", index + 1,
                  image->width, image->height, VISION_MAX_TOKENS, VISION_UNIT);
    return rc;
}

int images_check(const struct vision_encoder *v, const struct trit_image *images, size_t count,
                 size_t length, struct trit_error *err)
{
    for (size_t i = 0, free_from = 0; i < count; free_from = image_end(&images[i++])) {
        const struct trit_image *image = &images[i];
        int rc = image_check(v, image, i, err);
        if (rc)
            return rc;
        if (image->position < free_from || image->position > length || image_end(image) > length)
            return fail(err, TRIT_E_ARGUMENT,
                        "image %zu: it overlaps the one before, or the end of the prompt", i + 1);
    }
    return 0;
}

/* Loading and encoding */

static void read_tower(void *user)
{
    struct vision_encoder *v = user;
    const int rc = tower_new(&v->tower, v->model, v->mmproj, v->quantize, &v->broken);
    v->broken.status = rc;
}

static void end_reading(void *user)
{
    struct vision_encoder *v = user;
    v->reading = false;
}

bool vision_encoder_prepare(struct vision_encoder *v, struct cache *cache)
{
    if (!v->reading && !v->tower && !v->broken.status) {
        v->reading = true;
        v->job = (struct file_job){.run = read_tower, .done = end_reading, .user = v};
        cache_post(cache, &v->job);
    }
    return !v->reading;
}

static int report_broken(struct vision_encoder *v, struct trit_error *err)
{
    const enum trit_status status = v->broken.status;
    if (status == TRIT_E_NOMEM)
        v->broken.status = TRIT_OK;
    return fail(err, status, "%s", v->broken.message);
}

int vision_encode(struct vision_encoder *v, struct encoding **encoding,
                  const struct trit_image *image, struct trit_error *err)
{
    assert(!v->reading);
    if (v->broken.status)
        return report_broken(v, err);
    if (!tower_loaded(v->tower))
        return tower_load_step(v->tower, &v->broken) ? report_broken(v, err) : 0;
    const int rc = *encoding ? 0 : encoding_new(encoding, v->tower, image, err);
    return rc ? rc : encoding_step(*encoding, err);
}
