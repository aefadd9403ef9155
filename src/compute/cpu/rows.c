/* The operations that need no matrix and no memory of earlier tokens. */
#include <assert.h>
#include <math.h>

#include "compute/cpu/cpu.h"

struct job {
    struct cpu *cpu;
    const void *op;
};

static void normalize_row(void *arg, size_t row, size_t thread)
{
    (void)thread;
    const struct job *job = arg;
    const struct normalization *op = job->op;
    const size_t width = op->in.width;
    const float *x = row_at(op->in, row);
    float *out = row_at(op->out, row);
    if (op->bias) {
        double sum = 0;
        for (size_t i = 0; i < width; i++)
            sum += x[i];
        const float mean = (float)(sum / (double)width);
        for (size_t i = 0; i < width; i++)
            out[i] = x[i] - mean;
        x = out;
    }
    job->cpu->k.norm(out, x, buffer_floats(op->weights), width, op->eps, 1);
    if (op->bias)
        job->cpu->k.blend(out, out, 1, buffer_floats(op->bias), 1, width);
}

void cpu_normalize(struct backend *b, const struct normalization *op, size_t n_rows)
{
    struct job job = {(struct cpu *)b, op};
    cpu_run(job.cpu, OP_PREPARE, n_rows, normalize_row, &job);
}

static void mix_row(void *arg, size_t row, size_t thread)
{
    (void)thread;
    const struct row_mixing *op = ((const struct job *)arg)->op;
    const size_t width = op->in.width, groups = width / op->group;
    const float *base = buffer_floats(op->base) + op->side * op->taps * width;
    const float *delta = row_at(op->delta, row) + op->side * op->taps * groups;
    float *out = row_at(op->out, row);
    for (size_t e = 0; e < width; e++) {
        float sum = op->accumulate ? out[e] : 0;
        for (size_t j = 0; j < min_size(op->taps, row + 1); j++)
            sum += (base[j * width + e] + delta[j * groups + e / op->group]) *
                   row_at(op->in, row - j)[e];
        out[e] = sum;
    }
}

void cpu_mix_rows(struct backend *b, const struct row_mixing *op, size_t n_rows)
{
    struct job job = {(struct cpu *)b, op};
    cpu_run(job.cpu, OP_CONVOLUTION, n_rows, mix_row, &job);
}

/* Moves the smaller values among top[0..at) down by one, and puts `entry` in their place. */
static void insert_ranked(struct ranked *top, size_t at, struct ranked entry)
{
    for (; at > 0 && entry.value > top[at - 1].value; at--)
        top[at] = top[at - 1];
    top[at] = entry;
}

static void find_top(struct ranked *top, size_t k, const float *x, size_t width)
{
    for (size_t i = 0; i < k; i++)
        insert_ranked(top, i, (struct ranked){isnan(x[i]) ? -INFINITY : x[i], (uint32_t)i});
    float least = top[k - 1].value;
    for (size_t i = k; i < width; i++)
        if (x[i] > least) {
            insert_ranked(top, k - 1, (struct ranked){x[i], (uint32_t)i});
            least = top[k - 1].value;
        }
}

struct selecting {
    struct rows x;
    const struct selection *selections;
};

static void select_row(void *arg, size_t row, size_t thread)
{
    (void)thread;
    const struct selecting *job = arg;
    const struct selection *s = &job->selections[row];
    const float *x = row_at(job->x, row);
    assert(s->k <= min_size(MAX_TOP, job->x.width) && s->n_named <= MAX_NAMED);
    if (s->k)
        find_top(s->top, s->k, x, job->x.width);
    for (size_t i = 0; i < s->n_named; i++)
        s->values[i] = x[s->named[i]];
}

void cpu_select(struct backend *b, struct rows x, const struct selection *selections, size_t n_rows)
{
    cpu_run((struct cpu *)b, OP_PREPARE, n_rows, select_row, &(struct selecting){x, selections});
}
