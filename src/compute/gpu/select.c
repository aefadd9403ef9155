/* Bringing back a few values of each row of logits.
 *
 * The largest are found in rounds. A workgroup sorts SORT_RUN values and keeps the first k, and the
 * next round takes what all workgroups kept, until one is left. The download block receives the top
 * k of every row, and after them the named values. */
#include <assert.h>

#include "compute/gpu/gpu.h"

enum { GATHER_ROWS = BOUNCE_BYTES / sizeof(float) / MAX_NAMED };

static_assert(MAX_TOP <= WORKGROUP,
              "a thread writes one entry, and a round keeps a quarter at most");
static_assert(MAX_SELECTED * (sizeof(struct ranked[MAX_TOP]) + sizeof(float[MAX_NAMED])) <=
                  DOWNLOAD_BYTES,
              "all results come back at once");
static_assert(sizeof(struct ranked) == sizeof(struct sort_entry), "the kernels' entry is the same");

/* The rounds write to the two halves of the scratch buffer in turn. */
static void download_top(struct gpu *g, size_t at, struct rows x, size_t n_rows, size_t k)
{
    const struct buffer *scratch = g->scratch[SCRATCH_RANKS];
    const size_t middle = scratch->bytes / 2;
    struct sort_params p = {.x = view_of(x), .count = (uint32_t)x.width, .k = (uint32_t)k};
    for (size_t offset = 0;; offset = middle - offset) {
        const struct dispatch d = {.kernel = {.name = KERNEL_SORT_RUNS},
                                   .groups = {ceil_div(p.count, SORT_RUN), n_rows, 1},
                                   .operation = OP_PREPARE};
        p.to = address_of(scratch) + offset;
        gpu_dispatch(g, &d, &p, sizeof p);
        if (d.groups[0] == 1) {
            gpu_download(g, at, scratch, offset, n_rows * k * sizeof(struct ranked));
            return;
        }
        p.from = p.to;
        p.count = (uint32_t)(d.groups[0] * k);
    }
}

/* Takes at most GATHER_ROWS rows, and returns the bytes that it downloads. */
static size_t download_named(struct gpu *g, size_t at, struct rows x,
                             const struct selection *selections, size_t n_rows)
{
    struct gather_params p = {.x = view_of(x), .to = address_of(g->bounce)};
    for (size_t row = 0; row < n_rows; row++)
        p.count += (uint32_t)selections[row].n_named;
    if (!p.count)
        return 0;
    uint32_t *places = gpu_table(g, p.count * sizeof *places, &p.places);
    for (size_t row = 0; row < n_rows; row++)
        for (size_t i = 0; i < selections[row].n_named; i++)
            *places++ = (uint32_t)(row * x.stride + (size_t)selections[row].named[i]);
    const struct dispatch d = {.kernel = {.name = KERNEL_GATHER},
                               .groups = {ceil_div(p.count, WORKGROUP), 1, 1},
                               .operation = OP_PREPARE};
    gpu_dispatch(g, &d, &p, sizeof p);
    gpu_download(g, at, g->bounce, 0, p.count * sizeof(float));
    return p.count * sizeof(float);
}

static void deliver(const struct selection *selections, size_t n_rows, const uint8_t *tops,
                    size_t top_bytes)
{
    const uint8_t *values = tops + n_rows * top_bytes;
    for (const struct selection *s = selections; s < selections + n_rows; s++) {
        if (s->k)
            memcpy(s->top, tops, s->k * sizeof *s->top);
        if (s->n_named)
            memcpy(s->values, values, s->n_named * sizeof *s->values);
        tops += top_bytes;
        values += s->n_named * sizeof *s->values;
    }
}

void gpu_select(struct backend *b, struct rows x, const struct selection *selections, size_t n_rows)
{
    struct gpu *g = gpu_of(b);
    size_t k = 0;
    assert(n_rows <= MAX_SELECTED && x.width <= g->workload.vocabulary);
    for (const struct selection *s = selections; s < selections + n_rows; s++) {
        assert(s->k <= min_size(MAX_TOP, x.width) && s->n_named <= MAX_NAMED);
        k = max_size(k, s->k);
    }
    const size_t top_bytes = k * sizeof(struct ranked);
    const size_t wave = k ? g->scratch[SCRATCH_RANKS]->bytes / sorting_bytes(x.width, k) : 0;
    for (size_t row = 0; k && row < n_rows; row += wave)
        download_top(g, row * top_bytes, rows_from(x, row), min_size(wave, n_rows - row), k);
    size_t bytes = n_rows * top_bytes;
    for (size_t row = 0; row < n_rows; row += GATHER_ROWS)
        bytes += download_named(g, bytes, rows_from(x, row), selections + row,
                                min_size(GATHER_ROWS, n_rows - row));
    if (bytes)
        deliver(selections, n_rows, gpu_await_downloads(g, bytes), top_bytes);
}
