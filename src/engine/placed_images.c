#include "engine/placed_images.h"

#include <stdlib.h>
#include <string.h>

#include "base/digest.h"

size_t image_end(const struct trit_image *image)
{
    return image->position + image->width / VISION_UNIT * (image->height / VISION_UNIT);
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
    struct placed_image *items = realloc(p->items, (p->count + 1) * sizeof *items);
    p->items = items ? items : p->items;
    uint8_t *pixels = items ? malloc(bytes) : NULL;
    if (!pixels)
        return fail_nomem(err);
    items[p->count] = (struct placed_image){*image, image_end(image)};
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

const struct placed_image *placed_images_from(const struct placed_images *p, size_t position)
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
