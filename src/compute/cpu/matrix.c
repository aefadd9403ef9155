/* Loading a matrix: each tile goes from the file, through a small buffer, to its final place. */
#include <stdatomic.h>
#include <stdlib.h>

#include "compute/cpu/cpu.h"

struct load {
    const struct source *source;
    struct matrix *matrix;
    uint8_t *buffers;
    size_t buffer_bytes;
    atomic_int rc; /* the first failure; its thread fills *err */
    struct trit_error *err;
};

size_t cpu_matrix_bytes(const struct source *source)
{
    return BANKS * layout_measure(layout_for(source), source->rows, source->width).bank_bytes;
}

static void load_tile(void *job, size_t tile, size_t thread)
{
    struct load *load = job;
    if (atomic_load(&load->rc))
        return;
    const struct matrix *m = load->matrix;
    size_t tile_rows = layout_info(m->layout).tile_rows;
    size_t rows = min_size(tile_rows, m->rows - tile * tile_rows);
    size_t row_bytes = packing_row_bytes(load->source->plain, m->width);
    uint8_t *buffer = load->buffers + thread * load->buffer_bytes;

    struct trit_error err = {0};
    int rc = source_read(load->source, tile * tile_rows, rows, buffer, &err), none = 0;
    if (rc) {
        if (atomic_compare_exchange_strong(&load->rc, &none, rc) && load->err)
            *load->err = err;
        return;
    }
    memset(buffer + rows * row_bytes, 0, (tile_rows - rows) * row_bytes);
    layout_pack_tile(m->layout, &m->slabs, tile, buffer, row_bytes, m->width);
}

int cpu_matrix_new(struct backend *b, struct matrix **out, const struct source *source,
                   struct trit_error *err)
{
    struct cpu *cpu = (struct cpu *)b;
    struct matrix *m = heap_alloc(&cpu->matrices, sizeof *m);
    if (!m)
        return fail_nomem(err);
    enum matrix_layout layout = layout_for(source);
    *m = (struct matrix){layout, source->rows, source->width,
                         layout_measure(layout, source->rows, source->width)};
    m->slabs.banks = heap_alloc(&cpu->matrices, cpu_matrix_bytes(source));

    size_t tile_rows = layout_info(m->layout).tile_rows;
    struct load load = {.source = source, .matrix = m, .err = err};
    load.buffer_bytes = round_up(source_buffer_bytes(source, tile_rows), 64);
    load.buffers = malloc(pool_size(b->workers) * load.buffer_bytes);
    if (m->slabs.banks && load.buffers)
        pool_run(b->workers, ceil_div(m->rows, tile_rows), load_tile, &load);
    else
        load.rc = fail_nomem(err);
    free(load.buffers);
    if (!load.rc)
        *out = m;
    return load.rc;
}
