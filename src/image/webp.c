/* WebP, through libwebp, for which a still picture is an animation of one frame. */
#include <webp/demux.h>

#include "image/raster.h"

/* A frame may cover only part of the canvas, which starts transparent. */
static int read_first_frame(struct raster *r, const WebPDemuxer *demuxer, struct trit_error *err)
{
    WebPIterator frame;
    if (!WebPDemuxGetFrame(demuxer, 1, &frame))
        return fail_damaged(err, "WebP", "it holds no picture");
    const size_t stride = 4 * r->width;
    const size_t start = (size_t)frame.y_offset * stride + 4 * (size_t)frame.x_offset;
    const bool read =
        start < r->height * stride &&
        WebPDecodeRGBAInto(frame.fragment.bytes, frame.fragment.size, r->pixels + start,
                           r->height * stride - start, (int)stride);
    WebPDemuxReleaseIterator(&frame);
    return read ? 0 : fail_damaged(err, "WebP", "its pixels cannot be decoded");
}

int decode_webp(struct raster *r, struct span file, struct trit_error *err)
{
    const WebPData data = {(const uint8_t *)file.data, file.size};
    WebPDemuxState state = WEBP_DEMUX_PARSE_ERROR;
    WebPDemuxer *demuxer = WebPDemuxPartial(&data, &state);
    int rc = 0;
    if (!demuxer || state != WEBP_DEMUX_DONE)
        rc = fail_damaged(err, "WebP",
                          state == WEBP_DEMUX_PARSE_ERROR ? "its chunks do not fit" : CUT_SHORT);
    if (!rc) {
        const size_t width = WebPDemuxGetI(demuxer, WEBP_FF_CANVAS_WIDTH);
        const size_t height = WebPDemuxGetI(demuxer, WEBP_FF_CANVAS_HEIGHT);
        /* The decoder holds a lossless copy and a plane of alpha. */
        r->decoder_bytes = 5 * width * height;
        rc = raster_alloc(r, width, height, 4, err);
    }
    if (!rc)
        rc = read_first_frame(r, demuxer, err);

    WebPChunkIterator exif;
    if (!rc && WebPDemuxGetChunk(demuxer, "EXIF", 1, &exif)) {
        raster_read_exif(r, exif.chunk.bytes, exif.chunk.size);
        WebPDemuxReleaseChunkIterator(&exif);
    }
    WebPDemuxDelete(demuxer);
    return rc;
}
