/* What a decoder gives: the pixels as the file has them, and how the file says to turn them. */
#ifndef TRIT_IMAGE_RASTER_H
#define TRIT_IMAGE_RASTER_H

#include "image/image.h"

/* Starts zeroed. Whoever called the decoder frees the pixels, even after a failure. */
struct raster {
    uint8_t *pixels;
    size_t width, height;
    size_t channels;      /* 3, or 4 with alpha */
    unsigned orientation; /* EXIF's number; 0 if there is none */
    bool starved; /* An allocation failed in a library, which may hide that or call it damage. */
    size_t decoder_bytes; /* The library takes these besides. It is set before raster_alloc(). */
    bool measuring;       /* raster_alloc() notes the size, and stops the decoder with MEASURED */
};

enum { MEASURED = TRIT_E_CANCELLED };

/* Zeroed pixels, unless the size is past the limits. */
int raster_alloc(struct raster *r, size_t width, size_t height, size_t channels,
                 struct trit_error *err);
/* Takes the orientation from EXIF data, with or without JPEG's header. Damaged data has none. */
void raster_read_exif(struct raster *r, const void *exif, size_t size);
/* Makes the upright, opaque image, which may take over the pixels and leave NULL. */
int raster_finish(struct trit_image *out, struct raster *r, struct trit_error *err);

#define fail_damaged(err, format, why) \
    fail((err), TRIT_E_FORMAT, "damaged %s: %s; save or send it again", (format), (why))
#define CUT_SHORT "the file is cut short"

int decode_jpeg(struct raster *r, struct span file, struct trit_error *err);
int decode_png(struct raster *r, struct span file, struct trit_error *err);
int decode_webp(struct raster *r, struct span file, struct trit_error *err);
int decode_heic(struct raster *r, struct span file, struct trit_error *err);
int decode_gif(struct raster *r, struct span file, struct trit_error *err);

#endif
