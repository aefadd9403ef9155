#include "tools/doctor/product.h"

#include <assert.h>

#include "model/placement/timing.h"

struct round {
    struct backend *b;
    struct projection op;
    struct linear weights[MOST_MATRICES];
    size_t matrices, n_rows;
};

static int multiply(void *job, struct trit_error *err)
{
    struct round *r = job;
    for (size_t i = 0; i < r->matrices; i++) {
        r->op.products[0].weights = &r->weights[i];
        r->b->project(r->b, &r->op, r->n_rows);
    }
    return r->b->finish(r->b, err);
}

static struct rows new_rows(struct backend *b, size_t width, size_t n_rows)
{
    return (struct rows){b->buffer_new(b, n_rows * width * sizeof(float)), 0, width, width};
}

int time_product(struct backend *b, const struct timed_product *p, double budget, double *seconds,
                 struct trit_error *err)
{
    assert(p->matrices <= MOST_MATRICES);
    const size_t most_rows = p->batches[p->n_batches - 1];
    struct round r = {
        b, {new_rows(b, p->width, most_rows), .n_products = 1}, .matrices = p->matrices};
    r.op.products[0].out = new_rows(b, p->height, most_rows);
    int rc = r.op.in.buffer && r.op.products[0].out.buffer
                 ? b->reserve(b, &(struct workload){.rows = most_rows, .width = p->width}, err)
                 : fail_nomem(err);
    for (size_t i = 0; !rc && i < p->matrices; i++)
        rc = random_matrix(b, &r.weights[i].matrix, p->packing, p->width, p->height, (uint32_t)i,
                           err);
    for (size_t i = 0; !rc && i < p->n_batches; i++) {
        r.n_rows = p->batches[i];
        rc = time_best(multiply, &r, budget, &seconds[i], err);
        seconds[i] /= (double)p->matrices;
    }
    b->buffer_free(b, r.op.in.buffer);
    b->buffer_free(b, r.op.products[0].out.buffer);
    return rc;
}
