/* Random matrices. They go through a file, since that is where a back end takes a matrix from. */
#include <math.h>
#include <stdlib.h>

#include "base/half.h"
#include "base/os/os.h"
#include "compute/check/trial.h"

/* The size of what a scale multiplies, when the bytes are random. */
static float typical_integer(enum packing packing)
{
    static const uint16_t sizes[PACK_COUNT] = {
        [PACK_Q8_0] = 64,  [PACK_Q4_0] = 4,    [PACK_Q4_1] = 4,  [PACK_Q5_0] = 8,
        [PACK_Q5_1] = 8,   [PACK_Q2_K] = 8,    [PACK_Q3_K] = 32, [PACK_Q4_K] = 128,
        [PACK_Q5_K] = 256, [PACK_Q6_K] = 1024,
    };
    return sizes[packing] ? (float)sizes[packing] : 1;
}

/* Any bytes are valid codes. */
static void random_block(uint8_t *block, enum packing packing, float size, uint32_t *random)
{
    const float x = size * random_float(random), scale = size + x / 2;
    if (packing == PACK_F32) {
        memcpy(block, &x, sizeof x);
        return;
    }
    if (packing_is_float(packing)) {
        half_store(block, packing == PACK_F16 ? half_from_float(x) : (half)(float_bits(x) >> 16));
        return;
    }
    const struct packing_info *info = packing_info(packing);
    for (size_t i = 0; i < info->block_bytes; i += 2)
        half_store(block + i, (half)random_word(random));
    half_store(block + info->scale_at, half_from_float(scale / typical_integer(packing)));
    /* The offset about centres the weights. A K-quant's is subtracted, times a min. */
    const float offset = packing == PACK_Q2_K    ? size / 4
                         : packing_is_k(packing) ? size / 16
                                                 : -2 * size;
    if (info->has_offset)
        half_store(block + info->scale_at + sizeof(half), half_from_float(offset));
}

void random_blocks(uint8_t *out, size_t bytes, enum packing packing, size_t width, uint32_t *random)
{
    const float size = 1 / sqrtf((float)width);
    for (size_t at = 0; at < bytes; at += packing_info(packing)->block_bytes)
        random_block(out + at, packing, size, random);
}

/* Returns a cause. */
static int write_rows(int fd, const struct tensor *t, uint32_t random)
{
    const size_t bytes = packing_row_bytes(t->packing, t->width);
    uint8_t *row = malloc(bytes);
    int cause = row ? 0 : ENOMEM;
    for (size_t i = 0; !cause && i < t->rows; i++) {
        random_blocks(row, bytes, t->packing, t->width, &random);
        cause = os_write(fd, row, bytes);
    }
    free(row);
    return cause;
}

int random_matrix(struct backend *b, struct matrix **out, enum packing packing, size_t width,
                  size_t rows, uint32_t seed, struct trit_error *err)
{
    char name[] = "a random matrix";
    struct file file = {.path = name};
    struct tensor tensor = {.name = name, .packing = packing, .file = &file};
    tensor_set_shape(&tensor, (const uint64_t[]){width, rows}, 2);
    const struct source source = {.tensor = &tensor,
                                  .width = width,
                                  .rows = rows,
                                  .stored = packing,
                                  .plain = plain_packing(packing, width)};
    file.size = tensor_bytes(&tensor);
    int cause = os_open_scratch(&file.fd);
    if (!cause)
        cause = write_rows(file.fd, &tensor, seed);
    if (!cause)
        cause = os_file_info(file.fd, &file.opened);
    const int rc =
        cause ? os_fail(err, cause, "writing %s", name) : b->matrix_new(b, out, &source, err);
    os_close(file.fd);
    return rc;
}
