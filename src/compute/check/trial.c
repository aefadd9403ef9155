/* The buffers of a trial: making them, filling them at random, and keeping what they hold. */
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
