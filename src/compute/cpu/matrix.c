/* Loading a matrix: each tile goes from the file, through a small buffer, to its final place. */
#include <stdatomic.h>
#include <stdlib.h>

#include "base/memory.h"
#include "compute/cpu/cpu.h"

struct load {
    const struct source *source;
    struct matrix *matrix;
    uint8_t *buffers;
    size_t buffer_bytes;
    atomic_int rc; /* the first failure; its thread fills *err */
    struct trit_error *err;
};

static struct matrix shape_of(const struct source *source)
{
    struct matrix m = {.layout = layout_for(source), .rows = source->rows, .width = source->width};
    m.n_slabs = ceil_div(m.width, layout_info(m.layout).slab_columns);
    m.tile_bytes = m.n_slabs * layout_info(m.layout).slab_bytes;
    return m;
}

size_t cpu_matrix_bytes(const struct source *source)
{
    struct matrix m = shape_of(source);
    return ceil_div(m.rows, layout_info(m.layout).tile_rows) * m.tile_bytes;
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
    layout_pack_tile(m->layout, m->tiles + tile * m->tile_bytes, buffer, row_bytes, m->width);
}

int cpu_matrix_new(struct backend *b, struct matrix **out, const struct source *source,
                   struct trit_error *err)
{
    struct cpu *cpu = (struct cpu *)b;
    struct matrix *m = malloc(sizeof *m);
    if (!m)
        return fail_nomem(err);
    *m = shape_of(source);
    m->tiles = block_alloc(cpu_matrix_bytes(source));

    size_t tile_rows = layout_info(m->layout).tile_rows;
    struct load load = {.source = source, .matrix = m, .err = err};
    load.buffer_bytes = round_up(source_buffer_bytes(source, tile_rows), 64);
    load.buffers = malloc(b->threads * load.buffer_bytes);
    if (m->tiles && load.buffers)
        pool_run(cpu->pool, ceil_div(m->rows, tile_rows), load_tile, &load);
    else
        load.rc = fail_nomem(err);
    free(load.buffers);
    if (load.rc)
        cpu_matrix_free(b, m);
    else
        *out = m;
    return load.rc;
}

void cpu_matrix_free(struct backend *b, struct matrix *matrix)
{
    (void)b;
    if (matrix)
        block_free(matrix->tiles);
    free(matrix);
}
