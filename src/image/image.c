/* Telling formats apart, and the way from a file to fitted pixels. */
#include "image/image.h"

#include <errno.h>
#include <stdlib.h>

#include "base/file.h"
#include "image/raster.h"

enum { HEAD_BYTES = 1024 }; /* An SVG's first element or an AVIF's brand is looked for this far. */

static const struct format {
    const char *name;
    struct span magic; /* '?' matches any byte */
    const char *later; /* This must also be in the head, unless it is NULL. */
    int (*decode)(struct raster *r, struct span file, struct trit_error *err);
} FORMATS[] = {
    {"JPEG", {"\xff\xd8\xff", 3}, NULL, decode_jpeg},
    {"PNG", {"\x89PNG", 4}, NULL, decode_png},
    {"WebP", {"RIFF????WEBP", 12}, NULL, decode_webp},
    {"GIF", {"GIF8?a", 6}, NULL, decode_gif},
    {"AVIF", {"????ftypavi", 11}, NULL, NULL},
    {"AVIF", {"????ftypm?f1", 12}, "avif", NULL},
    {"HEIC", {"????ftyphe", 10}, NULL, decode_heic},
    {"HEIC", {"????ftypm?f1", 12}, NULL, decode_heic},
    {"video", {"????ftyp", 8}, NULL, NULL},
    {"JPEG XL", {"\xff\x0a", 2}, NULL, NULL},
    {"JPEG XL", {"????JXL ", 8}, NULL, NULL},
    {"JPEG 2000", {"????jP  ", 8}, NULL, NULL},
    {"BMP", {"BM????\0\0\0\0", 10}, NULL, NULL},
    {"TIFF", {"II*\0", 4}, NULL, NULL},
    {"TIFF", {"MM\0*", 4}, NULL, NULL},
    {"Photoshop", {"8BPS", 4}, NULL, NULL},
    {"PDF", {"%PDF", 4}, NULL, NULL},
    {"HTML", {"", 0}, "<html", NULL},
    {"SVG", {"", 0}, "<svg", NULL},
};

static bool matches(const struct format *f, struct span file)
{
    if (file.size < f->magic.size)
        return false;
    for (size_t i = 0; i < f->magic.size; i++)
        if (f->magic.data[i] != '?' && f->magic.data[i] != file.data[i])
            return false;
    return !f->later ||
           memmem(file.data, min_size(file.size, HEAD_BYTES), f->later, strlen(f->later));
}

static int read_raster(struct raster *r, struct span file, struct trit_error *err)
{
    if (!file.size)
        return fail(err, TRIT_E_FORMAT, "not an image: it is empty");
    if (file.size > IMAGE_MAX_BYTES)
        return fail(err, TRIT_E_ARGUMENT, "image file above the limit of %d MiB; scale it down",
                    IMAGE_MAX_BYTES >> 20);
    const struct format *f = FORMATS, *end = FORMATS + COUNT_OF(FORMATS);
    while (f < end && !matches(f, file))
        f++;
    if (f == end)
        return fail(err, TRIT_E_FORMAT,
                    "not an image that trit knows; give JPEG, PNG, WebP or GIF");
    if (!f->decode)
        return fail(err, TRIT_E_UNSUPPORTED,
                    "trit cannot read %s files; give a picture as JPEG, PNG, WebP or GIF", f->name);

    errno = 0; /* It is the only sign from libwebp and giflib that memory ran out. */
    int rc = f->decode(r, file, err);
    return r->starved || (rc == TRIT_E_FORMAT && errno == ENOMEM) ? fail_nomem(err) : rc;
}

int image_decode(struct trit_image *out, struct span file, struct trit_error *err)
{
    struct raster r = {0};
    int rc = read_raster(&r, file, err);
    if (!rc)
        rc = raster_finish(out, &r, err);
    free(r.pixels);
    return rc;
}

/* Beside the decoded pixels there is first the decoder's own memory, then a copy that is turned
 * upright, and then one that is stretched across. Only a JPEG states its orientation in time. */
int image_measure(struct image_cost *out, struct span file, const struct image_limits *limits,
                  struct trit_error *err)
{
    struct raster r = {.measuring = true};
    int rc = read_raster(&r, file, err);
    if (rc != MEASURED)
        return rc;
    struct trit_image fitted;
    rc = image_fit_size(&fitted, r.width, r.height, limits, err);
    if (rc)
        return rc;
    const size_t area = r.width * r.height;
    const size_t turned = r.orientation > 1 || r.channels == 4 ? 3 * area : 0;
    const size_t stretched = 3 * max_size(fitted.width * r.height, fitted.height * r.width);
    out->pixels = 3 * fitted.width * fitted.height;
    out->working = r.channels * area + max_size(r.decoder_bytes, max_size(turned, stretched));
    return 0;
}

int image_load(struct trit_image *out, struct span file, const struct image_limits *limits,
               struct trit_error *err)
{
    struct trit_image whole = {0};
    int rc = image_decode(&whole, file, err);
    if (!rc)
        rc = image_fit(out, &whole, limits, err);
    image_free(&whole);
    return rc;
}

int image_load_path(struct trit_image *out, const char *path, const struct image_limits *limits,
                    struct trit_error *err)
{
    struct bytes file = {0};
    int rc = file_read(path, IMAGE_MAX_BYTES, &file, err);
    if (!rc) {
        rc = image_load(out, bytes_span(&file), limits, err);
        if (rc)
            error_prefix(err, path);
    }
    bytes_free(&file);
    return rc;
}

void image_free(struct trit_image *image)
{
    free((void *)image->rgb);
    *image = (struct trit_image){0};
}
