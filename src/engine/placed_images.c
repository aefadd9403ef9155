#include "engine/placed_images.h"

#include <stdlib.h>
#include <string.h>

#include "base/digest.h"

int vision_encoder_init(struct vision_encoder *vision_encoder, struct model *m,
                        const struct trit_model_options *options, struct trit_error *err)
{
    *vision_encoder = (struct vision_encoder){.model = m, .quantize = !options->no_quantize};
    if (options->mmproj && !(vision_encoder->mmproj = strdup(options->mmproj)))
        return fail_nomem(err);
    int rc = vision_probe(&vision_encoder->info, m->checkpoint, vision_encoder->mmproj,
                          vision_encoder->quantize, &vision_encoder->no_vision);
    vision_encoder->no_vision.status = rc;
    return vision_encoder->mmproj ? vision_encoder_check(vision_encoder, err) : 0;
}

int vision_encoder_check(const struct vision_encoder *vision_encoder, struct trit_error *err)
{
    return vision_encoder->no_vision.status ? fail(err, vision_encoder->no_vision.status, "%s",
                                                   vision_encoder->no_vision.message)
                                            : 0;
}

void vision_encoder_free(struct vision_encoder *vision_encoder)
{
    tower_free(vision_encoder->tower);
    free(vision_encoder->mmproj);
}

static int open_tower(struct vision_encoder *vision_encoder, struct trit_error *err)
{
    struct trit_error *why = &vision_encoder->broken;
    if (!vision_encoder->loaded && (!why->status || why->status == TRIT_E_NOMEM)) {
        why->status = vision_encoder->tower
                          ? 0
                          : tower_new(&vision_encoder->tower, vision_encoder->model,
                                      vision_encoder->mmproj, vision_encoder->quantize, why);
        while (!why->status && !tower_loaded(vision_encoder->tower))
            why->status = tower_load_step(vision_encoder->tower, why);
        vision_encoder->loaded = !why->status;
    }
    return vision_encoder->loaded ? 0 : fail(err, why->status, "%s", why->message);
}

int vision_encode(struct vision_encoder *vision_encoder, struct encoding **encoding,
                  const struct trit_image *image, struct trit_error *err)
{
    int rc = open_tower(vision_encoder, err);
    if (!rc && !*encoding)
        rc = encoding_new(encoding, vision_encoder->tower, image, err);
    return rc ? rc : encoding_step(*encoding, err);
}

size_t image_end(const struct trit_image *image)
{
    return image->position + image->width / VISION_UNIT * (image->height / VISION_UNIT);
}

static bool is_side(size_t pixels)
{
    return pixels && pixels % VISION_UNIT == 0 && pixels / VISION_UNIT <= VISION_MAX_TOKENS;
}

int image_check(const struct vision_encoder *vision_encoder, const struct trit_image *image,
                size_t index, struct trit_error *err)
{
    int rc = vision_encoder_check(vision_encoder, err);
    if (!rc && (!image->rgb || !is_side(image->width) || !is_side(image->height) ||
                image_end(image) - image->position > VISION_MAX_TOKENS))
        rc = fail(err, TRIT_E_ARGUMENT,
                  "image %zu: %zu by %zu pixels are not from 1 to %d squares of %d", index + 1,
                  image->width, image->height, VISION_MAX_TOKENS, VISION_UNIT);
    return rc;
}

int images_check(const struct vision_encoder *vision_encoder, const struct trit_image *images,
                 size_t count, size_t length, struct trit_error *err)
{
    for (size_t i = 0, free_from = 0; i < count; free_from = image_end(&images[i++])) {
        const struct trit_image *image = &images[i];
        int rc = image_check(vision_encoder, image, i, err);
        if (rc)
            return rc;
        if (image->position < free_from || image->position > length || image_end(image) > length)
            return fail(err, TRIT_E_ARGUMENT,
                        "image %zu: it overlaps the one before, or the end of the prompt", i + 1);
    }
    return 0;
}

int placed_images_add(struct placed_images *p, const struct trit_image *image, uint64_t *keys,
                      struct trit_error *err)
{
    const size_t bytes = 3 * image->width * image->height;
    const uint64_t sides[] = {image->width, image->height};
    struct hasher hasher = {0};
    struct digest digest;
    hasher_add(&hasher, sides, sizeof sides);
    hasher_add(&hasher, image->rgb, bytes);
    int rc = hasher_finish(&hasher, &digest, err);
    if (rc)
        return rc;
    struct picture *items = realloc(p->items, (p->count + 1) * sizeof *items);
    p->items = items ? items : p->items;
    uint8_t *pixels = items ? malloc(bytes) : NULL;
    if (!pixels)
        return fail_nomem(err);
    items[p->count] = (struct picture){*image, image_end(image)};
    items[p->count++].image.rgb = memcpy(pixels, image->rgb, bytes);

    uint64_t words[DIGEST_BYTES / sizeof(uint64_t)];
    memcpy(words, digest.bytes, sizeof words);
    for (size_t at = image->position; at < image_end(image); at++)
        keys[at] = words[(at - image->position) % COUNT_OF(words)] | (uint64_t)1 << 63;
    return 0;
}

void placed_images_cut(struct placed_images *p, size_t length)
{
    while (p->count && p->items[p->count - 1].image.position >= length)
        free((void *)p->items[--p->count].image.rgb);
    if (p->count) {
        p->items[p->count - 1].end = min_size(p->items[p->count - 1].end, length);
    } else {
        free(p->items);
        p->items = NULL;
    }
}

const struct picture *placed_images_from(const struct placed_images *p, size_t position)
{
    for (size_t i = 0; i < p->count; i++)
        if (p->items[i].end > position)
            return &p->items[i];
    return NULL;
}

struct place placed_images_place(const struct placed_images *p, size_t position)
{
    size_t steps = 0, text_from = 0;
    for (size_t i = 0; i < p->count && p->items[i].image.position <= position; i++) {
        const struct trit_image *image = &p->items[i].image;
        const size_t columns = image->width / VISION_UNIT, index = position - image->position;
        steps += image->position - text_from;
        if (position < p->items[i].end)
            return (struct place){(uint32_t)steps, (uint32_t)(steps + index / columns),
                                  (uint32_t)(steps + index % columns)};
        steps += max_size(columns, image->height / VISION_UNIT);
        text_from = p->items[i].end;
    }
    return text_place(steps + position - text_from);
}
