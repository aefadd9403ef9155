#include "model/layer.h"

#include <assert.h>

static void add_narrowing(struct projection *narrowing, const struct linear *weights)
{
    assert(weights);
    const struct lora_factors *lora = (const struct lora_factors *)weights->addend;
    if (lora)
        narrowing->products[narrowing->n_products++] =
            (struct product){&lora->a, .out = lora->b.in};
}

/* With adapters y = W x + B (A x). Every A x comes first, and the back end adds the B. */
void layer_project(struct backend *b, const struct projection *op, size_t n_rows)
{
    struct projection narrowing = {.in = op->in, .norm = op->norm, .eps = op->eps};
    for (size_t i = 0; i < op->n_products; i++) {
        add_narrowing(&narrowing, op->products[i].weights);
        if (op->products[i].gate)
            add_narrowing(&narrowing, op->products[i].gate);
    }
    struct projection whole = *op;
    whole.before = narrowing.n_products ? &narrowing : NULL;
    b->project(b, &whole, n_rows);
}

void finish_output(struct backend *b, struct rows mixed, const struct product *output,
                   size_t n_rows)
{
    const struct projection op = sequel_of(mixed, output);
    if (!fusable_output(output))
        layer_project(b, &op, n_rows);
}

void multiply_rows(struct backend *b, const struct weight *w, struct wiring io, float eps,
                   size_t n_rows)
{
    struct projection op = {io.in, io.norm, 1, {product_of(w, io.out)}, .eps = eps};
    op.products[0].accumulate = io.accumulate;
    layer_project(b, &op, n_rows);
}

struct attention layer_attention_op(const struct layer *l, size_t index)
{
    return (struct attention){
        .q = l->a->q,
        .k = l->a->k,
        .v = l->a->v,
        .out = l->a->attended,
        .angles = l->a->angles,
        .q_norm = l->w[ROLE_Q_NORM].vector,
        .k_norm = l->w[ROLE_K_NORM].vector,
        .heads = l->hp->heads,
        .kv_heads = l->hp->kv_heads,
        .head_dim = l->hp->head_dim,
        .gated = l->hp->arch == ARCH_QWEN35,
        .index = index,
        .eps = l->hp->eps,
        .format = {TRIT_KV_F16, TRIT_KV_F16},
    };
}

void layer_attend(const struct layer *l, struct wiring io, const struct attention *op,
                  const struct batch *batch)
{
    const struct weight *w = l->w;
    const struct projection inputs = {
        .in = io.in,
        .norm = io.norm,
        .eps = l->hp->eps,
        .n_products = op->q.buffer ? 3 : 2,
        .products = {product_of(&w[ROLE_K], op->k), product_of(&w[ROLE_V], op->v),
                     product_of(&w[ROLE_Q], op->q)},
    };
    layer_project(l->backend, &inputs, batch->n_rows);
    const struct product output = {&w[ROLE_ATTENTION_OUT].linear, .out = io.out,
                                   .accumulate = io.accumulate};
    struct attention whole = *op;
    whole.then = op->q.buffer ? fusable_output(&output) : NULL;
    l->backend->attend(l->backend, &whole, batch);
    if (op->q.buffer)
        finish_output(l->backend, op->out, &output, batch->n_rows);
}

void layer_feed_forward(const struct layer *l, struct wiring io, size_t n_rows)
{
    struct projection op = {
        io.in, io.norm, 1, {product_of(&l->w[ROLE_UP], l->a->hidden)}, .eps = l->hp->eps};
    op.products[0].gate = &l->w[ROLE_GATE].linear;
    layer_project(l->backend, &op, n_rows);
    multiply_rows(l->backend, &l->w[ROLE_DOWN],
                  (struct wiring){l->a->hidden, io.out, NULL, io.accumulate}, 0, n_rows);
}

void write_row(struct backend *b, struct rows to, size_t row, const float *values)
{
    b->write(b, to.buffer, byte_offset(to, row), values, to.width * sizeof(float));
}

void read_row(struct backend *b, float *values, struct rows from, size_t row)
{
    b->read(b, values, from.buffer, byte_offset(from, row), from.width * sizeof(float));
}

void copy_row(struct backend *b, struct rows to, size_t to_row, struct rows from, size_t from_row)
{
    b->copy(b, to.buffer, byte_offset(to, to_row), from.buffer, byte_offset(from, from_row),
            from.width * sizeof(float));
}

void send_rows(struct backend *b, struct rows to, struct backend *source, struct rows from,
               size_t n_rows)
{
    to.width = from.width;
    for (size_t row = 0; row < n_rows; row++)
        if (source == b)
            copy_row(b, to, row, from, row);
        else
            write_row(b, to, row, source->view(rows_from(from, row)));
}
