/* Running a trial on two back ends, and comparing what they give. */
#include "compute/check/check.h"

#include <math.h>

#include "compute/check/trial.h"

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
