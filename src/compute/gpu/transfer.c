/* Bytes to, from and within the device, in order with the operations. */
#include <string.h>

#include "compute/gpu/gpu.h"

static struct block_place place_in(const struct buffer *buffer, size_t offset)
{
    return (struct block_place){buffer->block, buffer->offset + offset};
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

void gpu_download(struct gpu *g, size_t at, const struct buffer *from, size_t offset, size_t bytes)
{
    gpu_transfer(g, (struct block_place){g->downloads, at}, place_in(from, offset), bytes);
    g->facts.downloaded += bytes;
}

const uint8_t *gpu_await_downloads(struct gpu *g, size_t bytes)
{
    gpu_submit(g);
    if (g->failure.status)
        memset(g->downloads->mapped, 0, bytes);
    return g->downloads->mapped;
}

/* Returns where the bytes, at most DOWNLOAD_BYTES, are on the host. */
static const uint8_t *download(struct gpu *g, const struct buffer *from, size_t offset,
                               size_t bytes)
{
    gpu_download(g, 0, from, offset, bytes);
    return gpu_await_downloads(g, bytes);
}

void gpu_read(struct backend *b, void *to, const struct buffer *from, size_t offset, size_t bytes)
{
    for (size_t done = 0, n; done < bytes; done += n) {
        n = min_size(bytes - done, DOWNLOAD_BYTES);
        memcpy((char *)to + done, download(gpu_of(b), from, offset + done, n), n);
    }
}

struct delivery {
    float *const *to;
    const uint8_t *from;
    size_t row_bytes, stride_bytes;
};

static void deliver_row(void *job, size_t row, size_t thread)
{
    (void)thread;
    const struct delivery *d = job;
    memcpy(d->to[row], d->from + row * d->stride_bytes, d->row_bytes);
}

/* Copying a row of logits out of the download block takes longer than bringing it there, so threads
 * share the rows. */
void gpu_read_rows(struct backend *b, float *const *to, struct rows from, size_t n_rows)
{
    struct gpu *g = gpu_of(b);
    struct delivery d = {.row_bytes = from.width * sizeof(float),
                         .stride_bytes = from.stride * sizeof(float)};
    for (size_t done = 0, n; done < n_rows; done += n) {
        const size_t offset = rows_from(from, done).offset * sizeof(float);
        n = min_size(n_rows - done, max_size(DOWNLOAD_BYTES / d.stride_bytes, 1));
        if (n == 1) {
            gpu_read(b, to[done], from.buffer, offset, d.row_bytes);
            continue;
        }
        d.to = to + done;
        d.from = download(g, from.buffer, offset, (n - 1) * d.stride_bytes + d.row_bytes);
        pool_run(b->workers, n, deliver_row, &d);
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
