/* PNG, through libpng, which reports errors by a long jump. */
#include <png.h>
#include <stdlib.h>

#include "image/raster.h"

struct reader {
    png_structp png;
    png_infop info;
    struct span rest;
    bool complete; /* every pixel has been read, so no later fault matters */
    int rc;
    struct trit_error *err;
};

static void on_error(png_structp png, const char *why)
{
    struct reader *reader = png_get_error_ptr(png);
    if (!reader->complete)
        reader->rc = fail_damaged(reader->err, "PNG", why);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, const char *why)
{
    (void)png;
    (void)why;
}

static png_voidp on_alloc(png_structp png, png_alloc_size_t size)
{
    struct raster *r = png_get_mem_ptr(png);
    void *block = malloc(size);
    r->starved |= !block;
    return block;
}

static void on_read(png_structp png, png_bytep out, size_t size)
{
    struct span *rest = png_get_io_ptr(png);
    if (size > rest->size)
        png_error(png, CUT_SHORT);
    memcpy(out, rest->data, size);
    *rest = (struct span){rest->data + size, rest->size - size};
}

static int read_pixels(struct raster *r, png_structp png, png_infop info, struct trit_error *err)
{
    /* Text and profiles are skipped without being inflated. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* ours give a clearer error */
    png_read_info(png, info);
    int rc =
        raster_alloc(r, png_get_image_width(png, info), png_get_image_height(png, info), 4, err);
    if (rc)
        return rc;
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_gray_to_rgb(png);
    png_set_add_alpha(png, UINT16_MAX, PNG_FILLER_AFTER);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    while (passes--)
        for (size_t y = 0; y < r->height; y++)
            png_read_row(png, r->pixels + y * r->width * r->channels, NULL);
    return 0;
}

/* The reader lives in the caller's frame, where the jump leaves its value defined. */
static void guarded_read(struct reader *reader, struct raster *r)
{
    if (setjmp(png_jmpbuf(reader->png)))
        return;
    png_set_read_fn(reader->png, &reader->rest, on_read);
    reader->rc = read_pixels(r, reader->png, reader->info, reader->err);
    reader->complete = !reader->rc;
    if (reader->complete)
        png_read_end(reader->png, reader->info); /* EXIF data may follow the pixels */
}

int decode_png(struct raster *r, struct span file, struct trit_error *err)
{
    struct reader reader = {.rest = file, .err = err};
    reader.png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, &reader, on_error, on_warning, r,
                                          on_alloc, NULL);
    reader.info = png_create_info_struct(reader.png);
    if (reader.info)
        guarded_read(&reader, r);
    else
        reader.rc = fail_nomem(err);

    png_bytep exif = NULL;
    png_uint_32 size = 0;
    if (!reader.rc && png_get_eXIf_1(reader.png, reader.info, &size, &exif))
        raster_read_exif(r, exif, size);
    png_destroy_read_struct(&reader.png, &reader.info, NULL);
    return reader.rc;
}
