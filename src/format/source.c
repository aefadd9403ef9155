#include "format/source.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "format/affine.h"
#include "format/codec.h"

enum { CHECK_BYTES = 256 << 10 };

static size_t reorder_index(const struct reorder *order, size_t index)
{
    if (!order->unit || index < order->start)
        return index;
    size_t piece = (index - order->start) / order->unit % (order->outer * order->inner);
    size_t theirs = piece % order->inner * order->outer + piece / order->inner;
    return index - piece * order->unit + theirs * order->unit;
}

enum packing plain_packing(enum packing stored, size_t width)
{
    switch (stored) {
    case PACK_Q2_0:
        return width % 128 ? PACK_Q4_0 : PACK_PQ2_0;
    case PACK_Q2_0_LEGACY:
    case PACK_PTQ1_0:
    case PACK_TQ1_0:
    case PACK_TQ2_0:
        return PACK_PQ2_0;
    case PACK_Q5_0:
        return PACK_Q5_1;
    default:
        return stored;
    }
}

static size_t stored_bytes(const struct tensor *t, const struct source *s, size_t rows)
{
    return t ? tensor_bytes(t) / s->rows * rows : 0;
}

size_t source_buffer_bytes(const struct source *s, size_t rows)
{
    size_t plain = packing_row_bytes(s->plain == PACK_PQ2_0 ? PACK_Q4_0 : s->plain, s->width);
    return (rows + 1) * plain + stored_bytes(s->tensor, s, rows) +
           stored_bytes(s->scales, s, rows) + stored_bytes(s->biases, s, rows);
}

static int check_finite(const struct tensor *t, const uint8_t *data, enum packing packing,
                        size_t bytes, struct trit_error *err)
{
    const struct packing_info *info = packing_info(packing);
    if (codec_is_finite(data, packing, bytes / info->block_bytes * info->block_values))
        return 0;
    return fail(err, TRIT_E_FORMAT,
                "%s: damaged: tensor %s holds a value that is not finite; download it again",
                t->file->path, t->name);
}

/* Reads once for each run of rows that are neighbours in the file. The bytes are checked here,
 * while they are in the cache and before a conversion can hide a NaN. */
static int gather(const struct source *s, const struct tensor *t, size_t first, size_t rows,
                  uint8_t *out, struct trit_error *err)
{
    size_t row_bytes = stored_bytes(t, s, 1);
    if (s->memory) {
        memcpy(out, s->memory + first * row_bytes, rows * row_bytes);
        return 0;
    }
    int rc = 0;
    for (size_t i = 0, run; !rc && i < rows; i += run) {
        size_t from = reorder_index(&s->row_order, first + i);
        for (run = 1;
             i + run < rows && reorder_index(&s->row_order, first + i + run) == from + run;)
            run++;
        rc = file_read_at(t->file, t->offset + from * row_bytes, out + i * row_bytes,
                          run * row_bytes, err);
    }
    /* Rows of a file that is being rewritten would make a mixture of two models. */
    if (!rc)
        rc = file_check_unchanged(t->file, err);
    return rc ? rc : check_finite(t, out, t->packing, rows * row_bytes, err);
}

static int read_mlx(const struct source *s, size_t first, size_t rows, uint8_t *out, uint8_t *words,
                    struct trit_error *err)
{
    uint8_t *scales = words + stored_bytes(s->tensor, s, rows);
    uint8_t *biases = scales + stored_bytes(s->scales, s, rows);
    int rc = gather(s, s->tensor, first, rows, words, err);
    if (!rc)
        rc = gather(s, s->scales, first, rows, scales, err);
    if (!rc)
        rc = gather(s, s->biases, first, rows, biases, err);
    if (!rc && !packing_is_low_bit(s->plain)) {
        const struct affine from = {words,
                                    scales,
                                    biases,
                                    s->scales->packing,
                                    32 * s->tensor->width / s->width,
                                    s->width / s->scales->width};
        affine_convert(out, &from, rows * s->width);
        return check_finite(s->scales, out, s->plain, rows * packing_row_bytes(s->plain, s->width),
                            err);
    }
    if (!rc &&
        !codec_from_mlx(out, s->plain, words, scales, biases, s->scales->packing, rows * s->width))
        rc = fail(err, TRIT_E_UNSUPPORTED,
                  "%s: %s is an ordinary MLX quantisation, not a 1-bit or ternary pack; use the "
                  "original checkpoint",
                  s->tensor->file->path, s->tensor->name);
    return rc;
}

static void quantise_rows(const struct source *s, size_t rows, uint8_t *out, const uint8_t *in)
{
    const size_t in_bytes = stored_bytes(s->tensor, s, 1), whole = s->width - 32;
    const size_t whole_bytes = packing_row_bytes(s->stored, whole);
    for (; rows--; in += in_bytes, out += packing_row_bytes(PACK_Q8_0, s->width)) {
        uint8_t last[32 * sizeof(float)] = {0};
        memcpy(last, in + whole_bytes, in_bytes - whole_bytes);
        codec_to_q8(out, in, s->stored, whole);
        codec_to_q8(out + packing_row_bytes(PACK_Q8_0, whole), last, s->stored, 32);
    }
}

static int read_plain(const struct source *s, size_t first, size_t rows, uint8_t *out,
                      uint8_t *work, struct trit_error *err)
{
    if (s->scales)
        return read_mlx(s, first, rows, out, work, err);
    if (s->stored == s->plain || s->stored == PACK_Q2_0_LEGACY)
        return gather(s, s->tensor, first, rows, out, err);
    int rc = gather(s, s->tensor, first, rows, work, err);
    if (rc)
        return rc;
    if (s->plain == PACK_PQ2_0)
        return codec_to_pq2(out, work, s->stored, rows * s->width) ? 0 : SOURCE_UNEVEN_SCALES;
    if (s->plain == PACK_Q4_0)
        codec_q2_to_q4(out, work, rows * s->width);
    else if (s->plain == PACK_Q5_1)
        codec_add_q5_offsets(out, work, rows * s->width);
    else
        quantise_rows(s, rows, out, work);
    /* A huge weight makes an infinite scale or offset. */
    return check_finite(s->tensor, out, s->plain, rows * packing_row_bytes(s->plain, s->width),
                        err);
}

int source_read(const struct source *s, size_t first, size_t rows, uint8_t *buffer,
                struct trit_error *err)
{
    size_t row_bytes = packing_row_bytes(s->plain, s->width), unit = s->column_order.unit;
    uint8_t *work = buffer + rows * row_bytes;
    int rc = read_plain(s, first, rows, buffer, work, err);
    for (uint8_t *row = buffer; !rc && unit && row < work; row += row_bytes) {
        memcpy(work, row, row_bytes);
        for (size_t j = 0; j < s->width; j += unit)
            memcpy(row + packing_row_bytes(s->plain, j),
                   work + packing_row_bytes(s->plain, reorder_index(&s->column_order, j)),
                   packing_row_bytes(s->plain, unit));
    }
    return rc;
}

int source_read_floats(const struct source *s, size_t first, size_t rows, float *out,
                       uint8_t *buffer, struct trit_error *err)
{
    struct source exact = *s;
    if (packing_is_float(s->stored) || s->stored == PACK_Q5_0)
        exact.plain = s->stored;
    else if (s->stored == PACK_Q2_0)
        exact.plain = PACK_Q4_0;
    int rc = source_read(&exact, first, rows, buffer, err);
    if (!rc)
        codec_to_floats(out, buffer, exact.plain, rows * s->width);
    return rc;
}

struct checking {
    const struct tensor *tensor;
    size_t slice_bytes; /* whole blocks */
    uint8_t *buffers;   /* a slice for each thread */
    atomic_int rc;      /* the first failure; its thread fills *err */
    struct trit_error *err;
};

static void check_slice(void *job, size_t slice, size_t thread)
{
    struct checking *c = job;
    const struct tensor *t = c->tensor;
    const uint64_t at = (uint64_t)slice * c->slice_bytes;
    const size_t bytes = min_size(c->slice_bytes, tensor_bytes(t) - at);
    uint8_t *buffer = c->buffers + thread * c->slice_bytes;
    struct trit_error err = {0};
    if (atomic_load(&c->rc))
        return;
    int rc = file_read_at(t->file, t->offset + at, buffer, bytes, &err), none = 0;
    if (!rc)
        rc = check_finite(t, buffer, t->packing, bytes, &err);
    if (rc && atomic_compare_exchange_strong(&c->rc, &none, rc) && c->err)
        *c->err = err;
}

static int check_tensor(const struct tensor *t, struct pool *workers, struct trit_error *err)
{
    if (!t || t->packing == PACK_U32)
        return 0;
    const size_t block = packing_info(t->packing)->block_bytes;
    struct checking c = {t, min_size(CHECK_BYTES / block * block, tensor_bytes(t)), .err = err};
    c.buffers = malloc(pool_size(workers) * c.slice_bytes);
    if (!c.buffers)
        return fail_nomem(err);
    pool_run(workers, ceil_div(tensor_bytes(t), c.slice_bytes), check_slice, &c);
    free(c.buffers);
    return c.rc;
}

int source_check(const struct source *s, struct pool *workers, struct trit_error *err)
{
    int rc = check_tensor(s->tensor, workers, err);
    if (!rc)
        rc = check_tensor(s->scales, workers, err);
    return rc ? rc : check_tensor(s->biases, workers, err);
}
