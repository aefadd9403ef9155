#include "image/raster.h"

#include <errno.h>
#include <libexif/exif-data.h>
#include <stdlib.h>

enum {
    FIRST_TRANSPOSED = 5, /* EXIF's orientations from this one on swap the sides. */
    /* This many columns are turned together, so that what they read stays in the cache. */
    STRIP = 16,
};

int raster_alloc(struct raster *r, size_t width, size_t height, size_t channels,
                 struct trit_error *err)
{
    if (!width || !height)
        return fail(err, TRIT_E_FORMAT, "damaged image: it is %zu x %zu pixels", width, height);
    if (width > IMAGE_MAX_SIDE || height > IMAGE_MAX_SIDE || width * height > IMAGE_MAX_PIXELS)
        return fail(err, TRIT_E_ARGUMENT,
                    "image of %zu x %zu pixels: above the limit of %d million, or %d a side; "
                    "scale it down",
                    width, height, IMAGE_MAX_PIXELS / 1000000, IMAGE_MAX_SIDE);
    r->width = width;
    r->height = height;
    r->channels = channels;
    if (r->measuring)
        return MEASURED;
    r->pixels = calloc(width * height, channels);
    return r->pixels ? 0 : fail_nomem(err);
}

static void *exif_realloc(void *block, ExifLong size)
{
    const int before = errno;
    block = realloc(block, size);
    errno = block || !size ? before : ENOMEM;
    return block;
}

static void *exif_alloc(ExifLong size)
{
    void *block = exif_realloc(NULL, size);
    return block ? memset(block, 0, size) : NULL;
}

/* libexif skips what it has no memory for, so its allocator reports that through errno. */
void raster_read_exif(struct raster *r, const void *exif, size_t size)
{
    static const char header[] = "Exif\0";
    struct bytes block = {0};
    if (size < sizeof header || memcmp(exif, header, sizeof header) != 0)
        bytes_append(&block, header, sizeof header);
    bytes_append(&block, exif, size);
    errno = 0;
    ExifMem *memory = block.failed ? NULL : exif_mem_new(exif_alloc, exif_realloc, free);
    ExifData *data = memory ? exif_data_new_mem(memory) : NULL;
    if (data) {
        exif_data_unset_option(data, EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
        exif_data_load_data(data, (const unsigned char *)block.data, (unsigned)block.size);
        const ExifEntry *e = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
        if (e && e->format == EXIF_FORMAT_SHORT && e->size >= 2)
            r->orientation = exif_get_short(e->data, exif_data_get_byte_order(data));
        else if (e && e->format == EXIF_FORMAT_LONG && e->size >= 4)
            r->orientation = exif_get_long(e->data, exif_data_get_byte_order(data));
        exif_data_unref(data);
    }
    r->starved |= !data || errno == ENOMEM;
    exif_mem_unref(memory);
    bytes_free(&block);
}

/* In place, down to three channels. */
static void lay_over_white(struct raster *r)
{
    for (size_t i = 0; i < r->width * r->height; i++) {
        const unsigned alpha = r->pixels[4 * i + 3];
        for (size_t c = 0; c < 3; c++)
            r->pixels[3 * i + c] =
                (uint8_t)((r->pixels[4 * i + c] * alpha + 255 * (255 - alpha) + 127) / 255);
    }
    r->channels = 3;
}

/* The stored pixel that belongs at (x, y). */
static const uint8_t *upright_pixel(const struct raster *r, size_t x, size_t y)
{
    const unsigned o = r->orientation;
    const bool from_right = o == 2 || o == 3 || o == 7 || o == 8;
    const bool from_bottom = o == 3 || o == 4 || o == 6 || o == 7;
    size_t column = o >= FIRST_TRANSPOSED ? y : x, row = o >= FIRST_TRANSPOSED ? x : y;
    column = from_right ? r->width - 1 - column : column;
    row = from_bottom ? r->height - 1 - row : row;
    return r->pixels + 3 * (row * r->width + column);
}

static int turn_upright(struct trit_image *out, const struct raster *r, struct trit_error *err)
{
    const bool transposed = r->orientation >= FIRST_TRANSPOSED;
    const size_t width = transposed ? r->height : r->width;
    const size_t height = transposed ? r->width : r->height;
    uint8_t *rgb = malloc(width * height * 3);
    if (!rgb)
        return fail_nomem(err);
    for (size_t left = 0; left < width; left += STRIP)
        for (size_t y = 0; y < height; y++)
            for (size_t x = left; x < min_size(left + STRIP, width); x++)
                memcpy(rgb + 3 * (y * width + x), upright_pixel(r, x, y), 3);
    *out = (struct trit_image){rgb, width, height, 0};
    return 0;
}

int raster_finish(struct trit_image *out, struct raster *r, struct trit_error *err)
{
    if (r->channels == 4)
        lay_over_white(r);
    if (r->orientation >= 2 && r->orientation <= 8)
        return turn_upright(out, r, err);
    *out = (struct trit_image){r->pixels, r->width, r->height, 0};
    r->pixels = NULL;
    return 0;
}
