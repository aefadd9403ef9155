/* GIF, through giflib, as far as the end of the first frame. */
#include <gif_lib.h>
#include <stdlib.h>

#include "image/raster.h"

static int on_read(GifFileType *gif, GifByteType *out, int wanted)
{
    struct span *rest = gif->UserData;
    const size_t size = min_size((size_t)wanted, rest->size);
    memcpy(out, rest->data, size);
    *rest = (struct span){rest->data + size, rest->size - size};
    return (int)size;
}

static int fail_gif(int code, const struct span *rest, struct trit_error *err)
{
    if (code == D_GIF_ERR_NOT_ENOUGH_MEM)
        return fail_nomem(err);
    const char *why = rest->size ? GifErrorString(code) : CUT_SHORT;
    return fail_damaged(err, "GIF", why ? why : "it holds no picture");
}

static bool read_extension(GifFileType *gif, GraphicsControlBlock *control)
{
    int code = 0;
    GifByteType *block = NULL;
    bool ok = DGifGetExtension(gif, &code, &block);
    if (ok && block && code == GRAPHICS_EXT_FUNC_CODE)
        DGifExtensionToGCB(block[0], block + 1, control);
    while (ok && block)
        ok = DGifGetExtensionNext(gif, &block);
    return ok;
}

static bool find_frame(GifFileType *gif, GraphicsControlBlock *control)
{
    GifRecordType type = UNDEFINED_RECORD_TYPE;
    while (DGifGetRecordType(gif, &type) && type == EXTENSION_RECORD_TYPE)
        if (!read_extension(gif, control))
            return false;
    return type == IMAGE_DESC_RECORD_TYPE && DGifGetImageDesc(gif);
}

/* An index beyond the palette is black. */
static void paint_row(uint8_t *out, const GifFileType *gif, const GifPixelType *row,
                      int transparent)
{
    const ColorMapObject *palette = gif->Image.ColorMap ? gif->Image.ColorMap : gif->SColorMap;
    for (int x = 0; x < gif->Image.Width; x++, out += 4) {
        const GifColorType c =
            palette && row[x] < palette->ColorCount ? palette->Colors[row[x]] : (GifColorType){0};
        memcpy(out, (uint8_t[]){c.Red, c.Green, c.Blue, row[x] == transparent ? 0 : 255}, 4);
    }
}

static bool read_rows(struct raster *r, GifFileType *gif, GifPixelType *row, int transparent)
{
    static const struct pass {
        int first, step;
    } plain[] = {{0, 1}, {0, 0}}, interlaced[] = {{0, 8}, {4, 8}, {2, 4}, {1, 2}, {0, 0}};
    const GifImageDesc *frame = &gif->Image;
    for (const struct pass *pass = frame->Interlace ? interlaced : plain; pass->step; pass++)
        for (int y = frame->Top + pass->first; y < frame->Top + frame->Height; y += pass->step) {
            if (!DGifGetLine(gif, row, frame->Width))
                return false;
            paint_row(r->pixels + 4 * ((size_t)y * r->width + (size_t)frame->Left), gif, row,
                      transparent);
        }
    return true;
}

/* The canvas starts transparent, and grows to hold a frame that sticks out. */
static int read_frame(struct raster *r, GifFileType *gif, struct trit_error *err)
{
    GraphicsControlBlock control = {.TransparentColor = NO_TRANSPARENT_COLOR};
    if (!find_frame(gif, &control))
        return fail_gif(gif->Error, gif->UserData, err);
    const GifImageDesc *frame = &gif->Image;
    const size_t right = (size_t)frame->Left + (size_t)frame->Width;
    const size_t bottom = (size_t)frame->Top + (size_t)frame->Height;
    int rc = raster_alloc(r, max_size((size_t)gif->SWidth, right),
                          max_size((size_t)gif->SHeight, bottom), 4, err);
    if (rc)
        return rc;
    GifPixelType *row = calloc(r->width, sizeof *row);
    if (!row)
        return fail_nomem(err);
    if (!read_rows(r, gif, row, control.TransparentColor))
        rc = fail_gif(gif->Error, gif->UserData, err);
    free(row);
    return rc;
}

int decode_gif(struct raster *r, struct span file, struct trit_error *err)
{
    int code = 0;
    GifFileType *gif = DGifOpen(&file, on_read, &code);
    if (!gif)
        return fail_gif(code, &file, err);
    int rc = read_frame(r, gif, err);
    DGifCloseFile(gif, &code);
    return rc;
}
