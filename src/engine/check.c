#include "engine/check.h"

#include <math.h>
#include <stdlib.h>

#include "base/half.h"
#include "model/weights.h"

/* Weights */

enum { SLICE_VALUES = 1 << 20 };

/* In a plain packing of integers, only the scale and the offset that start a block can fail. */
static bool all_finite(const uint8_t *data, enum packing plain, size_t count)
{
    const struct packing_info *info = packing_info(plain);
    size_t place = plain == PACK_F32 ? 2 : 0; /* of the 16 bits that hold the exponent */
    unsigned exponent = plain == PACK_F32 || plain == PACK_BF16 ? 0x7f80 : 0x7c00;
    bool finite = true;
    for (size_t i = 0; i < count; i += info->block_values, data += info->block_bytes)
        finite &= (half_load(data + place) & exponent) != exponent &&
                  (plain != PACK_Q4_1 || (half_load(data + 2) & exponent) != exponent);
    return finite;
}

static int check_source(struct source s, struct trit_error *err)
{
    if (!s.tensor)
        return 0;
    if (packing_is_float(s.stored) || s.stored == PACK_Q2_0)
        s.plain = s.stored;
    size_t step = ceil_div(SLICE_VALUES, s.width);
    uint8_t *buffer = malloc(source_buffer_bytes(&s, min_size(step, s.rows)));
    int rc = buffer ? 0 : fail_nomem(err);
    for (size_t first = 0; !rc && first < s.rows; first += step) {
        size_t rows = min_size(step, s.rows - first);
        rc = source_read(&s, first, rows, buffer, err);
        if (!rc && !all_finite(buffer, s.plain, rows * s.width))
            rc = fail(err, TRIT_E_FORMAT,
                      "%s: damaged: tensor %s holds a value that is not finite; download it again",
                      s.tensor->file->path, s.tensor->name);
    }
    free(buffer);
    return rc;
}

int check_weights(const struct checkpoint *c, const struct trit_progress *progress,
                  struct trit_error *err)
{
    const struct model_plan *plan = c->plan;
    size_t count = plan->n_weights + (plan->mtp_fault.status ? 0 : MTP_ROLE_COUNT);
    if (plan->mtp_fault.status && plan->mtp_fault.status != TRIT_E_NOT_FOUND)
        return fail(err, plan->mtp_fault.status, "%s: its MTP head: %s", c->path,
                    plan->mtp_fault.message);
    uint64_t total = 0, done = 0;
    for (size_t i = 0; i < plan->n_weights; i++)
        total += plan->weights[i].source.tensor ? tensor_bytes(plan->weights[i].source.tensor) : 0;
    int rc = 0;
    for (size_t i = 0; !rc && i < count; i++) {
        const struct weight_plan *w =
            i < plan->n_weights ? &plan->weights[i] : &plan->mtp[i - plan->n_weights];
        rc = progress_report(progress, min_size(done, total), total, err);
        if (!rc)
            rc = check_source(w->source, err);
        if (!rc)
            rc = check_source(w->bias, err);
        done += w->source.tensor ? tensor_bytes(w->source.tensor) : 0;
    }
    return rc;
}

/* Kernels */

enum { TRIAL_ROWS = 96, TRIAL_TOKENS = 1 + 3 + 19 };

/* Decode, a few drafts and a batch take different kernels. */
static const size_t BATCHES[] = {1, 3, 19};
static const double TOLERANCE = 1e-3;

struct trial {
    struct linear linear;
    struct rotation rotation;
    struct buffer *memory;
    struct rows in, out;
};

static int trial_prepare(struct trial *t, struct backend *b, const struct weight_plan *w,
                         struct source s, struct trit_error *err)
{
    size_t floats = 0;
    t->in = take_rows(NULL, &floats, s.width, TRIAL_TOKENS);
    t->out = take_rows(NULL, &floats, s.rows, TRIAL_TOKENS);
    t->memory = t->in.buffer = t->out.buffer = b->buffer_new(b, floats * sizeof(float));
    struct workload workload = {.rows = TRIAL_TOKENS, .width = s.width};
    int rc = t->memory ? b->reserve(b, &workload, err) : fail_nomem(err);
    if (!rc)
        rc = b->matrix_new(b, &t->linear.matrix, &s, err);
    if (rc == SOURCE_UNEVEN_SCALES) {
        s.plain = PACK_Q4_0;
        rc = b->matrix_new(b, &t->linear.matrix, &s, err);
    }
    if (rc || !w->rotation)
        return rc;
    t->rotation.block = w->rotation->block;
    t->linear.rotation = &t->rotation;
    return upload_floats(b, &t->rotation.signs, w->rotation->signs, s.width, err);
}

static void trial_run(const struct trial *t, struct backend *b, const float *x, float *y)
{
    for (size_t i = 0; i < TRIAL_TOKENS; i++)
        b->write(b, t->memory, rows_from(t->in, i).offset * sizeof *x, x + i * t->in.width,
                 t->in.width * sizeof *x);
    for (size_t i = 0, first = 0; i < COUNT_OF(BATCHES); first += BATCHES[i++]) {
        struct projection op = {
            .in = rows_from(t->in, first),
            .n_products = 1,
            .products = {{.weights = &t->linear, .out = rows_from(t->out, first)}},
        };
        b->project(b, &op, BATCHES[i]);
    }
    for (size_t i = 0; i < TRIAL_TOKENS; i++)
        b->read(b, y + i * t->out.width, t->memory, rows_from(t->out, i).offset * sizeof *y,
                t->out.width * sizeof *y);
}

static int multiply(float *y, struct backend *b, const struct weight_plan *w, struct source s,
                    const float *x, struct trit_error *err)
{
    struct trial t = {0};
    int rc = trial_prepare(&t, b, w, s, err);
    if (!rc) {
        trial_run(&t, b, x, y);
        rc = b->finish(b, err);
    }
    b->buffer_free(b, t.rotation.signs);
    b->buffer_free(b, t.memory);
    return rc;
}

/* NaN if a result is. */
static double difference(const float *got, const float *expected, size_t count)
{
    double squares = 0, worst = 0;
    for (size_t i = 0; i < count; i++) {
        double gap = fabs((double)got[i] - expected[i]);
        squares += (double)expected[i] * expected[i];
        worst = gap > worst || isnan(gap) ? gap : worst;
    }
    return worst == 0 ? 0 : worst / sqrt(squares / (double)count);
}

/* The first rows of the matrix, as a matrix. Sizes in its file are worked out from the tensors. */
struct excerpt {
    struct source source;
    struct tensor parts[3];
};

static void take_excerpt(struct excerpt *e, const struct source *whole)
{
    e->source = *whole;
    e->source.rows = min_size(whole->rows, TRIAL_ROWS);
    e->source.row_order = (struct reorder){0};
    const struct tensor **parts[] = {&e->source.tensor, &e->source.scales, &e->source.biases};
    for (size_t i = 0; i < COUNT_OF(parts) && *parts[i]; i++) {
        struct tensor *t = &e->parts[i];
        *t = **parts[i];
        tensor_set_shape(t, (uint64_t[]){t->width * t->rows / whole->rows, e->source.rows}, 2);
        *parts[i] = t;
    }
}

static int try_matrix(double *error, struct backend *b, struct backend *scalar,
                      const struct weight_plan *w, struct trit_error *err)
{
    struct excerpt e;
    take_excerpt(&e, &w->source);
    size_t inputs = TRIAL_TOKENS * e.source.width, outputs = TRIAL_TOKENS * e.source.rows;
    float *x = malloc((inputs + 2 * outputs) * sizeof *x);
    if (!x)
        return fail_nomem(err);
    float *got = x + inputs, *expected = got + outputs;
    /* Few bits, so that a rotation's sums are exact in any order. */
    uint32_t state = 1;
    for (size_t i = 0; i < inputs; i++) {
        state = state * 1664525 + 1013904223;
        x[i] = ((float)(state >> 24) - 127.5f) / 64;
    }
    int rc = multiply(got, b, w, e.source, x, err);
    if (!rc)
        rc = multiply(expected, scalar, w, e.source, x, err);
    if (!rc)
        *error = difference(got, expected, outputs);
    free(x);
    return rc;
}

static bool is_first_of_its_kind(const struct weight_plan *weights, const struct weight_plan *w)
{
    for (const struct weight_plan *v = weights; v < w; v++)
        if (v->is_matrix && v->source.stored == w->source.stored &&
            v->source.plain == w->source.plain && v->source.width == w->source.width &&
            v->rotation == w->rotation)
            return false;
    return w->is_matrix;
}

int check_kernels(struct kernel_check *out, struct backend *b, const struct checkpoint *c,
                  struct trit_error *err)
{
    struct backend *scalar = NULL;
    *out = (struct kernel_check){0};
    int rc = backend_open_cpu(&scalar, NULL, "scalar", err);
    for (size_t i = 0; !rc && i < c->plan->n_weights; i++) {
        const struct weight_plan *w = &c->plan->weights[i];
        if (!is_first_of_its_kind(c->plan->weights, w))
            continue;
        enum packing packing = c->container == CONTAINER_HF ? w->source.plain : w->source.stored;
        double error = 0;
        rc = try_matrix(&error, b, scalar, w, err);
        if (!rc && !(error <= TOLERANCE))
            rc = fail(err, TRIT_E_UNSUPPORTED,
                      "the %s kernels of the %s differ from the scalar ones by %.3g on tensor %s "
                      "(%s); try --device cpu or a lower TRIT_ISA, and report it",
                      b->kernels, b->device, error, w->source.tensor->name,
                      packing_info(packing)->name);
        out->packings[packing] = true;
        out->matrices++;
        out->error = fmax(out->error, error);
    }
    if (scalar)
        scalar->free(scalar);
    return rc;
}
