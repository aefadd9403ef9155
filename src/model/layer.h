/* The two halves of a transformer layer, as the model and its drafters run them. */
#ifndef TRIT_MODEL_LAYER_H
#define TRIT_MODEL_LAYER_H

#include "model/model.h"

struct layer {
    struct backend *backend;
    const struct hparams *hp;
    const struct activations *a; /* where it works */
    const struct weight *w;      /* by role */
};

/* What one half reads and writes. */
struct wiring {
    struct rows in, out;
    const struct buffer *norm; /* of the input, or NULL */
    bool accumulate;           /* add to `out` */
};

/* The usual one: x += half(norm(x)). */
static inline struct wiring layer_residual(const struct layer *l, enum tensor_role norm)
{
    return (struct wiring){l->a->x, l->a->x, l->w[norm].vector, true};
}

static inline struct product product_of(const struct weight *w, struct rows out)
{
    return (struct product){.weights = &w->linear, .out = out};
}

/* Causal attention with F16 keys and values, for the caller to adjust. */
struct attention layer_attention_op(const struct layer *l, size_t index);
/* If op->q has no buffer, it only stores the keys and values, and writes no output. */
void layer_attend(const struct layer *l, struct wiring io, const struct attention *op,
                  const struct batch *batch);
void layer_feed_forward(const struct layer *l, struct wiring io, size_t n_rows);

/* Runs a projection of a model's weights, with their adapters. */
void layer_project(struct backend *b, const struct projection *op, size_t n_rows);

/* A mixer ends with a product, which a back end can run as part of it unless it has adapters. The
 * first function gives the mixer's `then`, and the second runs whatever that has left out. */
static inline const struct product *fusable_output(const struct product *output)
{
    return output->weights->addend ? NULL : output;
}

void finish_output(struct backend *b, struct rows mixed, const struct product *output,
                   size_t n_rows);

/* out = w . norm(in). `eps` is for the norm. */
void multiply_rows(struct backend *b, const struct weight *w, struct wiring io, float eps,
                   size_t n_rows);

/* Where a row starts in its buffer. */
static inline size_t byte_offset(struct rows r, size_t row)
{
    return rows_from(r, row).offset * sizeof(float);
}

/* One row of the back end's, to or from the host, or to another of at least its width. */
void write_row(struct backend *b, struct rows to, size_t row, const float *values);
void read_row(struct backend *b, float *values, struct rows from, size_t row);
void copy_row(struct backend *b, struct rows to, size_t to_row, struct rows from, size_t from_row);
/* Copies rows within a back end, or from one that the host can address to another. */
void send_rows(struct backend *b, struct rows to, struct backend *source, struct rows from,
               size_t n_rows);

#endif
