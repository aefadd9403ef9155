/* Running a trial on two back ends, and comparing what they give. */
#include "compute/check/trial.h"

#include <math.h>
#include <stdlib.h>

enum { GAP = 32 };

void trial_reserve(struct trial *t, struct workload workload)
{
    if (!t->rc)
        t->rc = t->b->reserve(t->b, &workload, t->err);
}

struct buffer *trial_buffer(struct trial *t, size_t bytes)
{
    if (t->rc)
        return NULL;
    struct buffer *buffer = t->n_buffers < TRIAL_BUFFERS ? t->b->buffer_new(t->b, bytes) : NULL;
    if (buffer)
        t->buffers[t->n_buffers++] = buffer;
    else
        t->rc = fail_nomem(t->err);
    return buffer;
}

static float fill_value(enum fill fill, size_t index, float x)
{
    switch (fill) {
    case FILL_NEAR_ONE:
        return 1 + x / 2;
    case FILL_NEGATIVE:
        return -fabsf(x);
    case FILL_SIGNS:
        return copysignf(1, x);
    case FILL_BYTES: /* the CPU also bounds the sums of pairs and of fours */
        return (index % 32 == 0 ? copysignf(127, x) : index % 32 == 1 ? 0 : roundf(60 * x)) / 64;
    default:
        return x;
    }
}

struct buffer *trial_vector(struct trial *t, size_t count, enum fill fill)
{
    struct buffer *buffer = trial_buffer(t, count * sizeof(float));
    float values[1024];
    for (size_t done = 0, n; buffer && done < count; done += n) {
        n = min_size(count - done, COUNT_OF(values));
        for (size_t i = 0; i < n; i++)
            values[i] = fill_value(fill, i, random_float(&t->random));
        t->b->write(t->b, buffer, done * sizeof *values, values, n * sizeof *values);
    }
    return buffer;
}

struct rows trial_rows(struct trial *t, size_t width, size_t n_rows, enum fill fill)
{
    const size_t stride = round_up(width + 1, GAP);
    return (struct rows){trial_vector(t, GAP + n_rows * stride, fill), GAP, width, stride};
}

void trial_keep(struct trial *t, struct rows r, size_t n_rows)
{
    const size_t bytes = n_rows * r.stride * sizeof(float);
    void *values = malloc(bytes);
    if (values) {
        t->b->read(t->b, values, r.buffer, r.offset * sizeof(float), bytes);
        bytes_append(&t->results, values, bytes);
    }
    t->results.failed |= !values;
    free(values);
}

/* The caller frees *results even after a failure. */
static int run_trial(const struct check *c, struct backend *b, size_t chunk, struct bytes *results,
                     struct trit_error *err)
{
    struct trial t = {.b = b, .chunk = chunk, .err = err};
    if (c->kind == CHECK_PRODUCT)
        try_product(&t, &c->product, c->rows);
    else if (c->kind == CHECK_ROWS)
        try_rows(&t, c->rows);
    else if (c->kind == CHECK_ATTENTION)
        try_attention(&t, &c->attention, c->rows);
    else
        try_delta(&t, &c->delta, c->rows);
    for (size_t i = 0; i < t.n_buffers; i++)
        b->buffer_free(b, t.buffers[i]);
    *results = t.results;
    return t.rc ? t.rc : t.results.failed ? fail_nomem(err) : b->finish(b, err);
}

static double relative_error(const struct bytes *got, const struct bytes *want)
{
    const float *x = (const float *)got->data, *y = (const float *)want->data;
    double error = 0, size = 0;
    for (size_t i = 0; i < want->size / sizeof *y; i++) {
        error += ((double)x[i] - y[i]) * ((double)x[i] - y[i]);
        size += (double)y[i] * y[i];
    }
    return sqrt(error / size);
}

/* Floats differ by their last places. Back ends may round an input to bytes on different scales,
 * which is 0.7% of noise on each side and more through a gate. A value in KV that lies near a tie
 * may round either way. */
static double bound_of(const struct check *c)
{
    const struct product_check *p = &c->product;
    const struct attention_check *a = &c->attention;
    const bool rounded =
        c->kind == CHECK_PRODUCT
            ? p->normed && !(packing_is_float(p->packing) && packing_is_float(p->other))
            : c->kind == CHECK_ATTENTION && a->projected && !packing_is_float(a->packing);
    if (rounded)
        return 0.02;
    if (c->kind != CHECK_ATTENTION)
        return 2e-5;
    const struct kv_format format = a->format;
    return format.keys == TRIT_KV_F16 && format.values == TRIT_KV_F16 ? 1e-4 : 0.005;
}

static int check_batches(const struct check *c, struct backend *b, const struct bytes *whole,
                         struct trit_error *err)
{
    static const size_t chunks[] = {1, 7};
    int rc = 0;
    for (size_t i = 0; !rc && i < COUNT_OF(chunks) && chunks[i] < c->rows; i++) {
        struct bytes cut = {0};
        rc = run_trial(c, b, chunks[i], &cut, err);
        if (!rc && memcmp(bytes_span(&cut).data, bytes_span(whole).data, cut.size) != 0)
            rc = fail(err, TRIT_E_UNSUPPORTED, "the check of %s gives other bits in batches of %zu",
                      c->name, chunks[i]);
        bytes_free(&cut);
    }
    return rc;
}

int check_run(const struct check *c, struct backend *tested, struct backend *reference,
              double *error, struct trit_error *err)
{
    struct bytes want = {0}, got = {0};
    int rc = run_trial(c, reference, c->rows, &want, err);
    if (!rc)
        rc = run_trial(c, tested, c->rows, &got, err);
    const double distance = rc ? NAN : relative_error(&got, &want);
    if (!rc && !(distance <= bound_of(c)))
        rc = fail(err, TRIT_E_UNSUPPORTED, "the check of %s differs from the %s by %.2g, over %.2g",
                  c->name, reference->device, distance, bound_of(c));
    if (!rc)
        rc = check_batches(c, tested, &got, err);
    if (error)
        *error = distance;
    bytes_free(&want);
    bytes_free(&got);
    return rc;
}
