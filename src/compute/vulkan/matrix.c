/* Loading a matrix. Threads read tiles of rows and pack them as slabs (shaders/params.h) straight
 * into the upload block, so the host never holds more of the weights than that. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "compute/vulkan/gpu.h"

enum { MAX_ROW_BYTES = 128 }; /* of one row of a slab */

struct load {
    const struct source *source;
    const struct matrix *matrix;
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

/* Five operands become a word, each byte a fraction in base 3 with the first as its top digit. */
static void spell_trits(uint8_t *row, const uint8_t *block)
{
    uint32_t words[8];
    memcpy(words, block + 2, sizeof words);
    for (size_t i = 0; i < 6; i++) {
        uint32_t numbers = 0;
        for (size_t n = 5 * i; n < 5 * i + 5; n++)
            numbers = 3 * numbers + ternary_operand(words, n);
        for (size_t j = 0; j < 4; j++)
            row[4 * i + j] = (uint8_t)(((numbers >> 8 * j & 255) * 256 + 242) / 243);
    }
    const uint32_t last = words[7] >> 4 & 0x0f0f0f0f;
    memcpy(row + 24, &(uint16_t){(uint16_t)(last | last >> 12)}, 2);
    memcpy(row + 26, block, 2);
}

/* One row's bytes in a slab's order: codes before scales. `bytes` is short at the end of floats. */
static void arrange_row(uint32_t kind, uint8_t *row, const uint8_t *block, size_t bytes)
{
    const size_t codes = (size_t)16 * SLAB_VECTORS(kind), rest = (size_t)SLAB_REST(kind);
    if (kind == SLAB_TRITS) {
        spell_trits(row, block);
        return;
    }
    memcpy(row, block + rest, bytes - rest);
    memset(row + bytes - rest, 0, codes + rest - bytes);
    memcpy(row + codes, block, rest);
}

static void scatter_row(uint32_t kind, uint8_t *slab, size_t lane, const uint8_t *row)
{
    const size_t codes = (size_t)16 * SLAB_VECTORS(kind), rest = (size_t)SLAB_REST(kind);
    for (size_t i = 0; i < codes; i += 16)
        memcpy(slab + i * SLAB_ROWS + 16 * lane, row + i, 16);
    if (rest == 2)
        memcpy(slab + codes * SLAB_ROWS + 2 * lane, row + codes, 2);
    for (size_t i = codes; i + 4 <= codes + rest; i += 4)
        memcpy(slab + i * SLAB_ROWS + 4 * lane, row + i, 4);
}

static void pack_tile(const struct load *load, uint8_t *tile, const uint8_t *rows, size_t n_rows)
{
    const uint32_t kind = load->matrix->kind;
    const size_t row_bytes = packing_row_bytes(load->source->plain, load->source->width);
    const size_t block_bytes = packing_row_bytes(load->source->plain, slab_columns(kind));
    if (n_rows < SLAB_ROWS)
        memset(tile, 0, load->tile_bytes);
    for (size_t at = 0; at < row_bytes; at += block_bytes, tile += slab_bytes(kind))
        for (size_t lane = 0; lane < n_rows; lane++) {
            uint8_t row[MAX_ROW_BYTES];
            arrange_row(kind, row, rows + lane * row_bytes + at,
                        min_size(block_bytes, row_bytes - at));
            scatter_row(kind, tile, lane, row);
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
    struct load load = {.source = source, .matrix = m, .err = err};
    load.tile_bytes = m->per_tile * slab_bytes(m->kind);
    if (load.tile_bytes > UPLOAD_BYTES)
        return fail(err, TRIT_E_UNSUPPORTED, "%s: too wide for the GPU; use --device cpu",
                    source->tensor->name);
    load.buffer_bytes = round_up(load.tile_bytes + source_buffer_bytes(source, SLAB_ROWS), 64);
    load.buffers = malloc(g->backend.threads * load.buffer_bytes);
    if (!load.buffers)
        return fail_nomem(err);
    const size_t tiles = ceil_div(source->rows, SLAB_ROWS);
    for (size_t n; !load.rc && load.first_tile < tiles; load.first_tile += n) {
        n = min_size(tiles - load.first_tile, UPLOAD_BYTES / load.tile_bytes);
        load.out = gpu_upload(g, m->slabs, load.first_tile * load.tile_bytes, n * load.tile_bytes);
        pool_run(g->threads, n, load_tile, &load);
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
    m->slabs = gpu_allocate(g, vulkan_matrix_bytes(source));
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
