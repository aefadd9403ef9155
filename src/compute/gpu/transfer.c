/* Bytes to, from and within the device, in order with the operations. */
#include <string.h>

#include "compute/gpu/gpu.h"

static struct block_place place_in(const struct buffer *buffer, size_t offset)
{
    return (struct block_place){buffer->block, buffer->offset + offset};
}

static bool holds(struct extent outer, struct extent inner)
{
    return outer.begin <= inner.begin && inner.end <= outer.end;
}

void *gpu_upload(struct gpu *g, struct buffer *to, size_t offset, size_t bytes)
{
    if (g->recording.uploaded + bytes > UPLOAD_BYTES)
        gpu_submit(g);
    const struct block_place from = {g->uploads, g->recording.uploaded};
    g->recording.uploaded += round_up(bytes, 16);
    gpu_transfer(g, place_in(to, offset), from, bytes);
    return g->uploads->mapped + from.offset;
}

void gpu_write(struct backend *b, struct buffer *to, size_t offset, const void *from, size_t bytes)
{
    for (size_t done = 0, n; done < bytes; done += n) {
        n = min_size(bytes - done, UPLOAD_BYTES);
        memcpy(gpu_upload(gpu_of(b), to, offset + done, n), (const char *)from + done, n);
    }
}

/* Logits are read a row at a time. So a read from the last product's results brings the rest of
 * them too, and the reads that follow cost no submission. */
static void download(struct gpu *g, struct block_place from, size_t bytes)
{
    struct extent wanted = extent_at(from, bytes);
    if (holds(g->results, wanted))
        bytes = min_size(g->results.end - wanted.begin, DOWNLOAD_BYTES);
    gpu_transfer(g, (struct block_place){g->downloads, 0}, from, bytes);
    gpu_submit(g);
    g->downloaded = extent_at(from, bytes);
    g->facts.downloaded += bytes;
}

/* After a failure it reads zeros. */
void gpu_read(struct backend *b, void *to, const struct buffer *from, size_t offset, size_t bytes)
{
    struct gpu *g = gpu_of(b);
    for (size_t done = 0, n; done < bytes; done += n) {
        n = min_size(bytes - done, DOWNLOAD_BYTES);
        const struct block_place at = place_in(from, offset + done);
        const struct extent wanted = extent_at(at, n);
        if (!holds(g->downloaded, wanted))
            download(g, at, n);
        if (g->failure.status)
            memset((char *)to + done, 0, n);
        else
            memcpy((char *)to + done, g->downloads->mapped + (wanted.begin - g->downloaded.begin),
                   n);
    }
}

/* Vulkan fills only whole words. */
static void write_zeros(struct gpu *g, struct buffer *to, size_t offset, size_t bytes)
{
    static const uint32_t zero = 0;
    const size_t head = min_size(-offset % 4, bytes), words = (bytes - head) / 4 * 4;
    gpu_write(&g->backend, to, offset, &zero, head);
    gpu_transfer(g, place_in(to, offset + head), (struct block_place){0}, words);
    gpu_write(&g->backend, to, offset + head + words, &zero, bytes - head - words);
}

/* By way of other memory, starting at the end that is overwritten first. */
static void move_within(struct gpu *g, struct buffer *buffer, size_t to, size_t from, size_t bytes)
{
    for (size_t done = 0, n; to != from && done < bytes; done += n) {
        n = min_size(bytes - done, BOUNCE_BYTES);
        const size_t at = to < from ? done : bytes - done - n;
        gpu_transfer(g, place_in(g->bounce, 0), place_in(buffer, from + at), n);
        gpu_transfer(g, place_in(buffer, to + at), place_in(g->bounce, 0), n);
    }
}

void gpu_copy(struct backend *b, struct buffer *to, size_t to_offset, const struct buffer *from,
              size_t from_offset, size_t bytes)
{
    if (!bytes)
        return;
    if (!from)
        write_zeros(gpu_of(b), to, to_offset, bytes);
    else if (to == from && to_offset < from_offset + bytes && from_offset < to_offset + bytes)
        move_within(gpu_of(b), to, to_offset, from_offset, bytes);
    else
        gpu_transfer(gpu_of(b), place_in(to, to_offset), place_in(from, from_offset), bytes);
}
