#include "model/weights.h"

#include <math.h>
#include <stdlib.h>

int read_vector(float **out, const struct source *s, enum fixup fixup, struct trit_error *err)
{
    size_t count = s->width * s->rows;
    float *values = *out = malloc(2 * count * sizeof *values);
    uint8_t *buffer = malloc(source_buffer_bytes(s, s->rows));
    int rc = values && buffer ? source_read_floats(s, 0, s->rows, values + count, buffer, err)
                              : fail_nomem(err);
    for (size_t i = 0; !rc && i < count; i++) {
        float x = values[count + i];
        x = fixup == FIX_PLUS_ONE ? x + 1 : fixup == FIX_NEGATIVE_EXP ? -expf(x) : x;
        values[i % s->width * s->rows + i / s->width] = x;
        if (!isfinite(x)) /* the fixup has overflowed */
            rc = fail(err, TRIT_E_FORMAT, "%s: damaged: tensor %s gives %g; download it again",
                      s->tensor->file->path, s->tensor->name, x);
    }
    free(buffer);
    return rc;
}

int upload_floats(struct backend *b, struct buffer **out, const float *values, size_t count,
                  struct trit_error *err)
{
    *out = b->buffer_new(b, count * sizeof *values);
    if (!*out)
        return fail_nomem(err);
    b->write(b, *out, 0, values, count * sizeof *values);
    return 0;
}

int load_vector(struct backend *b, struct buffer **out, const struct source *s, enum fixup fixup,
                struct trit_error *err)
{
    float *values = NULL;
    int rc = read_vector(&values, s, fixup, err);
    if (!rc)
        rc = upload_floats(b, out, values, s->width * s->rows, err);
    free(values);
    return rc;
}

const struct rotation *stage_rotation(const struct stage *s, const struct model_plan *plan,
                                      const struct weight_plan *w)
{
    return w->rotation ? &s->rotations[w->rotation - plan->rotations] : NULL;
}

int load_matrix(struct model *m, struct backend *b, struct linear *out, const struct weight_plan *w,
                struct trit_error *err)
{
    struct source source = w->source;
    int rc = b->matrix_new(b, &out->matrix, &source, err);
    if (rc == SOURCE_UNEVEN_SCALES) {
        source.plain = PACK_Q4_0;
        rc = b->matrix_new(b, &out->matrix, &source, err);
    }
    if (!m->notice && source.stored == PACK_Q2_0 && source.plain == PACK_Q4_0)
        m->notice = "this Q2_0 file does not keep one scale for 128 weights, so it runs as Q4_0: "
                    "exactly, but slower and in more memory";
    if (!rc && w->bias.tensor)
        rc = load_vector(b, &out->bias, &w->bias, FIX_NONE, err);
    return rc;
}

int load_planned(struct model *m, struct weight *out, const struct weight_plan *plans, size_t count,
                 struct trit_error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < count; i++) {
        out[i].linear.rotation =
            stage_rotation(&m->stages[STAGE_MAIN], m->checkpoint->plan, &plans[i]);
        if (plans[i].is_matrix)
            rc = load_matrix(m, m->backend, &out[i].linear, &plans[i], err);
        else if (plans[i].source.tensor)
            rc = load_vector(m->backend, &out[i].vector, &plans[i].source, plans[i].fixup, err);
    }
    return rc;
}

void free_weights(struct backend *b, struct weight *weights, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        b->buffer_free(b, weights[i].linear.bias);
        b->buffer_free(b, weights[i].vector);
    }
}
