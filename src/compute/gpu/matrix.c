/* Loading a matrix. Threads read tiles of rows and pack them as slabs (params.h) straight
 * into the upload block, so the host never holds more of the weights than that. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/lanes.h"
#include "compute/gpu/gpu.h"
#include "format/codec.h"

enum { MAX_ROW_BYTES = 128 }; /* of one row of a slab */

struct load {
    const struct source *source;
    const struct matrix *matrix;
    bool fragments;
    size_t tile_bytes, first_tile;
    uint8_t *out;
    uint8_t *buffers; /* for each thread: a packed tile, and then room to read one */
    size_t buffer_bytes;
    atomic_int rc; /* the first failure; its thread fills *err */
    struct trit_error *err;
};

/* The four codes that the kernels take together as operand n of a PQ2_0 block, a byte each. */
static uint32_t ternary_operand(const uint32_t words[8], size_t n)
{
    return words[n / 4] >> n % 4 * 2 & 0x03030303;
}

/* The operand that each digit of a row holds, in the order of fragments. Thread t multiplies
 * operands 4t to 4t + 3 and 16 + 4t to 16 + 4t + 3. It finds five in word t. Threads 0 and 1 find
 * the rest at the start of words 4 and 5, and threads 2 and 3 at the end of those and in the last
 * word. */
static const uint8_t FRAGMENT_OPERANDS[32] = {0,  1,  2,  3,  16, 4,  5,  6,  7,  20, 8,
                                              9,  10, 11, 24, 12, 13, 14, 15, 28, 17, 18,
                                              19, 25, 26, 21, 22, 23, 29, 30, 27, 31};

/* Five operands become a word, each byte a fraction in base 3 with the first as its top digit. */
static void spell_trits(uint8_t *row, const uint8_t *block, bool fragments)
{
    uint32_t words[8], digits[32];
    memcpy(words, block + 2, sizeof words);
    for (size_t n = 0; n < COUNT_OF(digits); n++)
        digits[n] = ternary_operand(words, fragments ? FRAGMENT_OPERANDS[n] : n);
    for (size_t i = 0; i < 6; i++) {
        uint32_t numbers = 0;
        for (size_t n = 5 * i; n < 5 * i + 5; n++)
            numbers = 3 * numbers + digits[n];
        for (size_t j = 0; j < 4; j++)
            row[4 * i + j] = (uint8_t)(((numbers >> 8 * j & 255) * 256 + 242) / 243);
    }
    const uint32_t last = digits[30] | digits[31] << 2;
    memcpy(row + 24, &(uint16_t){(uint16_t)(last | last >> 12)}, 2);
    memcpy(row + 26, block, 2);
}

/* One row's bytes in a slab's order: codes before scales. `bytes` is short at the end of floats. */
static void arrange_row(const struct load *load, uint8_t *row, const uint8_t *block, size_t bytes)
{
    const uint32_t kind = load->matrix->kind;
    const size_t codes = (size_t)16 * SLAB_VECTORS(kind), rest = (size_t)SLAB_REST(kind);
    if (kind == SLAB_TRITS) {
        spell_trits(row, block, load->fragments);
        return;
    }
    memcpy(row, block + rest, bytes - rest);
    memset(row + bytes - rest, 0, codes + rest - bytes);
    memcpy(row + codes, block, rest);
    if (kind == SLAB_Q5M)
        codec_tops_by_quad(row + codes + 4, block + 4);
}

static u8x16 alternate_bytes(u8x16 a, u8x16 b, size_t odd)
{
    return odd ? SHUFFLE(u8x16, a, b, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31)
               : SHUFFLE(u8x16, a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
}

/* The same for group `index` of a row of a K-quant. Of each 64 columns, vector j takes every fourth
 * from column j. */
static void arrange_k_row(uint8_t *row, const uint8_t *blocks, enum packing packing, size_t index)
{
    struct k_group group;
    uint8_t spread[K_GROUP];
    k_group_read(&group, blocks, packing, index);
    UNROLL
    for (size_t i = 0; i < K_GROUP / 16; i++) {
        const uint8_t *from = group.codes + i / 4 * 64;
        const u8x16 first = alternate_bytes(u8x16_load(from), u8x16_load(from + 16), i % 2);
        const u8x16 second = alternate_bytes(u8x16_load(from + 32), u8x16_load(from + 48), i % 2);
        u8x16_store(spread + 16 * i, alternate_bytes(first, second, i / 2 % 2));
    }
    k_fold_codes(row, spread, k_bits(packing));
    uint8_t *rest = row + 16 * k_bits(packing);
    memcpy(rest, group.factors, K_FACTOR_BYTES);
    half_store(rest + K_FACTOR_BYTES, group.scale);
    half_store(rest + K_FACTOR_BYTES + sizeof(half), group.min_scale);
}

static void scatter_codes(uint32_t kind, uint8_t *slab, size_t lane, const uint8_t *row)
{
    for (size_t i = 0; i < (size_t)16 * SLAB_VECTORS(kind); i += 16)
        memcpy(slab + i * SLAB_ROWS + 16 * lane, row + i, 16);
}

static void scatter_fragments(uint32_t kind, uint8_t *slab, size_t lane, const uint8_t *row)
{
    const size_t vectors = SLAB_VECTORS(kind);
    for (size_t v = 0; v < vectors; v++)
        for (size_t t = 0; t < 4; t++) {
            const size_t word = SLAB_IS_FLOAT(kind) ? t * vectors + v : 4 * v + t;
            memcpy(slab + 16 * (v * SLAB_ROWS + lane % 8 * 4 + t) + lane / 8 * 4, row + 4 * word,
                   4);
        }
}

/* `lane` is the row's number in its slab. */
static void scatter_row(const struct load *load, uint8_t *slab, size_t lane, const uint8_t *row)
{
    const uint32_t kind = load->matrix->kind;
    const size_t codes = (size_t)16 * SLAB_VECTORS(kind), rest = (size_t)SLAB_REST(kind);
    const size_t place = load->fragments ? lane % 8 * 4 + lane / 8 : lane;
    if (load->fragments)
        scatter_fragments(kind, slab, lane, row);
    else
        scatter_codes(kind, slab, lane, row);
    if (rest == 2)
        memcpy(slab + codes * SLAB_ROWS + 2 * place, row + codes, 2);
    for (size_t i = codes; i + 4 <= codes + rest; i += 4)
        memcpy(slab + i * SLAB_ROWS + 4 * place, row + i, 4);
}

static void pack_tile(const struct load *load, uint8_t *tile, const uint8_t *rows, size_t n_rows)
{
    const uint32_t kind = load->matrix->kind;
    const size_t row_bytes = packing_row_bytes(load->source->plain, load->source->width);
    const size_t block_bytes = packing_row_bytes(load->source->plain, slab_columns(kind));
    if (n_rows < SLAB_ROWS)
        memset(tile, 0, load->tile_bytes);
    for (size_t i = 0; i < load->matrix->per_tile; i++, tile += slab_bytes(kind))
        for (size_t lane = 0; lane < n_rows; lane++) {
            uint8_t row[MAX_ROW_BYTES];
            const uint8_t *blocks = rows + lane * row_bytes;
            if (SLAB_IS_K(kind))
                arrange_k_row(row, blocks, load->source->plain, i);
            else
                arrange_row(load, row, blocks + i * block_bytes,
                            min_size(block_bytes, row_bytes - i * block_bytes));
            scatter_row(load, tile, lane, row);
        }
}

/* The upload block may be uncached, and is then fast only when it is written in order. */
static void load_tile(void *job, size_t item, size_t thread)
{
    struct load *load = job;
    if (atomic_load(&load->rc))
        return;
    const size_t first = (load->first_tile + item) * SLAB_ROWS;
    const size_t n_rows = min_size(SLAB_ROWS, load->source->rows - first);
    uint8_t *tile = load->buffers + thread * load->buffer_bytes, *rows = tile + load->tile_bytes;

    struct trit_error err = {0};
    int rc = source_read(load->source, first, n_rows, rows, &err), none = 0;
    if (rc) {
        if (atomic_compare_exchange_strong(&load->rc, &none, rc) && load->err)
            *load->err = err;
        return;
    }
    pack_tile(load, tile, rows, n_rows);
    memcpy(load->out + item * load->tile_bytes, tile, load->tile_bytes);
}

static int load_slabs(struct gpu *g, const struct matrix *m, const struct source *source,
                      struct trit_error *err)
{
    struct load load = {.source = source, .matrix = m, .fragments = g->tiles.fragments, .err = err};
    load.tile_bytes = m->per_tile * slab_bytes(m->kind);
    if (load.tile_bytes > UPLOAD_BYTES)
        return fail(err, TRIT_E_UNSUPPORTED, "%s: too wide for the GPU; use --device cpu",
                    source->tensor->name);
    load.buffer_bytes = round_up(load.tile_bytes + source_buffer_bytes(source, SLAB_ROWS), 64);
    load.buffers = malloc(pool_size(g->backend.workers) * load.buffer_bytes);
    if (!load.buffers)
        return fail_nomem(err);
    const size_t tiles = ceil_div(source->rows, SLAB_ROWS);
    for (size_t n; !load.rc && load.first_tile < tiles; load.first_tile += n) {
        n = min_size(tiles - load.first_tile, UPLOAD_BYTES / load.tile_bytes);
        load.out = gpu_upload(g, m->slabs, load.first_tile * load.tile_bytes, n * load.tile_bytes);
        pool_run(g->backend.workers, n, load_tile, &load);
    }
    free(load.buffers);
    return load.rc;
}

int gpu_matrix_new(struct backend *b, struct matrix **out, const struct source *source,
                   struct trit_error *err)
{
    struct gpu *g = gpu_of(b);
    struct matrix *m = heap_alloc(&g->matrices, sizeof *m);
    if (!m)
        return fail_nomem(err);
    m->kind = layout_for(source);
    m->per_tile = (uint32_t)ceil_div(source->width, slab_columns(m->kind));
    m->slabs = gpu_allocate(g, gpu_matrix_bytes(source));
    if (!m->slabs)
        return fail(err, TRIT_E_NOMEM,
                    "%s: out of memory for the weights; choose a smaller model or --device cpu",
                    b->device);
    int rc = load_slabs(g, m, source, err);
    if (rc)
        gpu_release(m->slabs);
    else
        *out = m;
    return rc;
}
