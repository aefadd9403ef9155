/* The parts of the GPUs' host code, and what they share. Each uses only those listed before it. */
#ifndef TRIT_COMPUTE_GPU_GPU_H
#define TRIT_COMPUTE_GPU_GPU_H

#include "compute/gpu/driver.h"

struct matrix {
    struct buffer *slabs;
    uint32_t kind, per_tile;
};

static inline struct gpu *gpu_of(struct backend *b)
{
    return (struct gpu *)b;
}

static inline struct view view_of(struct rows r)
{
    return (struct view){r.buffer ? address_of(r.buffer) + r.offset * sizeof(float) : 0,
                         (uint32_t)r.stride, (uint32_t)r.width};
}

/* memory.c. Those that return a pointer give NULL if memory ran out. */
struct gpu_block *gpu_block_new(struct gpu *g, size_t bytes, enum memory_use use);
void gpu_block_free(struct gpu *g, struct gpu_block *block);
/* Not zeroed. A range may be given out again at once, since commands run in order. */
struct buffer *gpu_allocate(struct gpu *g, size_t bytes);
void gpu_release(struct buffer *buffer);
/* Gives empty blocks back to the driver. Nothing may be recorded. */
void gpu_trim(struct gpu *g);

/* recording.c */
/* Room for a table of the next dispatch, at most half of TABLE_BYTES; *at is where it sees it. */
void *gpu_table(struct gpu *g, size_t bytes, device_address *at);
void gpu_dispatch(struct gpu *g, const struct dispatch *d, const void *params, size_t bytes);
/* Orders a transfer after all that it depends on. Its two ranges do not overlap. */
void gpu_transfer(struct gpu *g, struct block_place to, struct block_place from, size_t bytes);
/* Runs what has been recorded, and waits. */
void gpu_submit(struct gpu *g);

/* transfer.c */
/* Where to put bytes for a buffer, at most UPLOAD_BYTES, before anything else is asked of `g`. */
void *gpu_upload(struct gpu *g, struct buffer *to, size_t offset, size_t bytes);
/* Records a copy to the download block, at `at`. */
void gpu_download(struct gpu *g, size_t at, const struct buffer *from, size_t offset, size_t bytes);
/* Waits, and returns the download block. After a failure its first `bytes` are zeros. */
const uint8_t *gpu_await_downloads(struct gpu *g, size_t bytes);
void gpu_write(struct backend *b, struct buffer *to, size_t offset, const void *from, size_t bytes);
void gpu_read(struct backend *b, void *to, const struct buffer *from, size_t offset, size_t bytes);
void gpu_read_rows(struct backend *b, float *const *to, struct rows from, size_t n_rows);
void gpu_copy(struct backend *b, struct buffer *to, size_t to_offset, const struct buffer *from,
              size_t from_offset, size_t bytes);

/* project.c: the product that follows attention or the delta rule. For at most RUN_ROWS rows their
 * last kernel may prepare its input, in the form that the first function gives. The second takes
 * that form, or zeros if `in` is still to be prepared, and does nothing if there is no product. */
struct prepared gpu_form_for(const struct gpu *g, const struct product *product, size_t n_rows);
void gpu_project_sequel(struct gpu *g, struct rows in, const struct product *product,
                        const struct prepared *form, size_t n_rows);

/* tuning.c: keeps those of g->variants that are right and faster, and reports on each in the facts.
 * It must come before `reserve`. */
struct tuning_size {
    size_t rows, tokens; /* of the matrix that is timed, and of a batch */
    size_t repeats;      /* of one token, in a submission */
};
int gpu_tune(struct gpu *g, struct tuning_size size, struct trit_error *err);

/* The rest of backend.h. */
int gpu_matrix_new(struct backend *b, struct matrix **out, const struct source *source,
                   struct trit_error *err);
void gpu_project(struct backend *b, const struct projection *op, size_t n_rows);
void gpu_unrotate(struct backend *b, struct rows x, size_t n_rows, const struct rotation *r);
void gpu_normalize(struct backend *b, const struct normalization *op, size_t n_rows);
void gpu_mix_rows(struct backend *b, const struct row_mixing *op, size_t n_rows);
void gpu_select(struct backend *b, struct rows x, const struct selection *selections,
                size_t n_rows);
void gpu_attend(struct backend *b, const struct attention *op, const struct batch *batch);
void gpu_delta_net(struct backend *b, const struct delta_net *op, const struct batch *batch);

#endif
