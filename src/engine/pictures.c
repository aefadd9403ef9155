#include "engine/pictures.h"

#include <stdlib.h>
#include <string.h>

#include "base/digest.h"

int eyes_init(struct eyes *eyes, struct model *m, const struct trit_model_options *options,
              struct trit_error *err)
{
    *eyes = (struct eyes){.model = m, .quantize = !options->no_quantize};
    if (options->mmproj && !(eyes->mmproj = strdup(options->mmproj)))
        return fail_nomem(err);
    int rc = vision_probe(&eyes->info, m->checkpoint, eyes->mmproj, eyes->quantize, &eyes->blind);
    eyes->blind.status = rc;
    return eyes->mmproj ? eyes_check(eyes, err) : 0;
}

int eyes_check(const struct eyes *eyes, struct trit_error *err)
{
    return eyes->blind.status ? fail(err, eyes->blind.status, "%s", eyes->blind.message) : 0;
}

void eyes_free(struct eyes *eyes)
{
    tower_free(eyes->tower);
    free(eyes->mmproj);
}

static int open_tower(struct eyes *eyes, struct trit_error *err)
{
    struct trit_error *why = &eyes->broken;
    if (!eyes->loaded && (!why->status || why->status == TRIT_E_NOMEM)) {
        why->status = tower_open(&eyes->tower, eyes->model, eyes->mmproj, eyes->quantize, why);
        eyes->loaded = !why->status;
    }
    return eyes->loaded ? 0 : fail(err, why->status, "%s", why->message);
}

int eyes_look(struct eyes *eyes, struct encoding **encoding, const struct trit_image *image,
              struct trit_error *err)
{
    int rc = open_tower(eyes, err);
    if (!rc && !*encoding)
        rc = encoding_new(encoding, eyes->tower, image, err);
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

int image_check(const struct eyes *eyes, const struct trit_image *image, size_t index,
                struct trit_error *err)
{
    int rc = eyes_check(eyes, err);
    if (!rc && (!image->rgb || !is_side(image->width) || !is_side(image->height) ||
                image_end(image) - image->position > VISION_MAX_TOKENS))
        rc = fail(err, TRIT_E_ARGUMENT,
                  "image %zu: %zu by %zu pixels are not from 1 to %d squares of %d", index + 1,
                  image->width, image->height, VISION_MAX_TOKENS, VISION_UNIT);
    return rc;
}

int images_check(const struct eyes *eyes, const struct trit_image *images, size_t count,
                 size_t length, struct trit_error *err)
{
    for (size_t i = 0, free_from = 0; i < count; free_from = image_end(&images[i++])) {
        const struct trit_image *image = &images[i];
        int rc = image_check(eyes, image, i, err);
        if (rc)
            return rc;
        if (image->position < free_from || image->position > length || image_end(image) > length)
            return fail(err, TRIT_E_ARGUMENT,
                        "image %zu: it overlaps the one before, or the end of the prompt", i + 1);
    }
    return 0;
}

int pictures_add(struct pictures *p, const struct trit_image *image, uint64_t *keys,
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

void pictures_cut(struct pictures *p, size_t length)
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

const struct picture *pictures_from(const struct pictures *p, size_t position)
{
    for (size_t i = 0; i < p->count; i++)
        if (p->items[i].end > position)
            return &p->items[i];
    return NULL;
}

struct place pictures_place(const struct pictures *p, size_t position)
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
