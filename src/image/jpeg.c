/* JPEG, through libjpeg, which reports errors by a long jump. */
#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

#include "image/raster.h"

enum { MAX_SCANS = 256 }; /* Encoders write about ten, and each costs a pass over the image. */

struct reader {
    struct jpeg_decompress_struct jpeg; /* It comes first, so that the two pointers convert. */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    bool at_end;
    int rc;
    struct trit_error *err;
};

static _Noreturn void give_up(struct reader *reader, const char *why)
{
    reader->rc = fail_damaged(reader->err, "JPEG", reader->at_end ? CUT_SHORT : why);
    longjmp(reader->escape, 1);
}

static void on_error(j_common_ptr jpeg)
{
    struct reader *reader = (struct reader *)jpeg;
    char why[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, why);
    if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY)
        reader->rc = fail_nomem(reader->err);
    else if (jpeg->err->msg_code == JERR_BAD_PRECISION ||
             jpeg->err->msg_code == JERR_SOF_UNSUPPORTED)
        reader->rc = fail(reader->err, TRIT_E_UNSUPPORTED, "%s; save it as a PNG", why);
    else
        give_up(reader, why);
    longjmp(reader->escape, 1);
}

/* libjpeg fills in what is missing with grey, and only warns. The last marker alone may be absent,
 * unless more scans could have followed. */
static void on_message(j_common_ptr jpeg, int level)
{
    (void)level;
    struct reader *reader = (struct reader *)jpeg;
    reader->at_end |= jpeg->err->msg_code == JWRN_JPEG_EOF;
    if (reader->at_end && (jpeg->err->msg_code == JWRN_HIT_MARKER || reader->jpeg.progressive_mode))
        give_up(reader, CUT_SHORT);
}

static void on_progress(j_common_ptr jpeg)
{
    struct reader *reader = (struct reader *)jpeg;
    if (reader->jpeg.input_scan_number > MAX_SCANS)
        give_up(reader, "it has more than 256 scans");
}

/* In place. Inks are stored inverted, as Photoshop began and everyone has followed. */
static void inks_to_rgb(struct raster *r)
{
    for (size_t i = 0; i < r->width * r->height; i++) {
        const unsigned white = r->pixels[4 * i + 3];
        for (size_t c = 0; c < 3; c++)
            r->pixels[3 * i + c] = (uint8_t)((r->pixels[4 * i + c] * white + 127) / 255);
    }
    r->channels = 3;
}

/* A file of several scans has all its coefficients held at once. */
static size_t coefficient_bytes(struct jpeg_decompress_struct *jpeg)
{
    size_t blocks = 0;
    for (int i = 0; i < jpeg->num_components; i++)
        blocks += (size_t)jpeg->comp_info[i].width_in_blocks * jpeg->comp_info[i].height_in_blocks;
    return jpeg_has_multiple_scans(jpeg) ? blocks * sizeof(JBLOCK) : 0;
}

static int read_pixels(struct raster *r, struct jpeg_decompress_struct *jpeg,
                       struct trit_error *err)
{
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(jpeg, TRUE);
    for (jpeg_saved_marker_ptr m = jpeg->marker_list; m && !r->orientation; m = m->next)
        raster_read_exif(r, m->data, m->data_length);

    r->decoder_bytes = coefficient_bytes(jpeg);
    const bool inks = jpeg->num_components == 4;
    int rc = raster_alloc(r, jpeg->image_width, jpeg->image_height, inks ? 4 : 3, err);
    if (rc)
        return rc;
    jpeg->out_color_space = inks ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(jpeg);
    for (size_t y = 0; y < r->height; y++)
        jpeg_read_scanlines(jpeg, &(JSAMPROW){r->pixels + y * r->width * r->channels}, 1);
    if (inks)
        inks_to_rgb(r);
    return 0;
}

/* The reader lives in the caller's frame, where the jump leaves its value defined. */
static void guarded_read(struct reader *reader, struct raster *r, struct span file)
{
    if (setjmp(reader->escape))
        return;
    jpeg_create_decompress(&reader->jpeg);
    reader->jpeg.progress = &reader->progress;
    jpeg_mem_src(&reader->jpeg, (const unsigned char *)file.data, file.size);
    reader->rc = read_pixels(r, &reader->jpeg, reader->err);
}

int decode_jpeg(struct raster *r, struct span file, struct trit_error *err)
{
    struct reader reader = {.progress.progress_monitor = on_progress, .err = err};
    reader.jpeg.err = jpeg_std_error(&reader.errors);
    reader.errors.error_exit = on_error;
    reader.errors.emit_message = on_message;
    guarded_read(&reader, r, file);
    jpeg_destroy_decompress(&reader.jpeg);
    return reader.rc;
}
