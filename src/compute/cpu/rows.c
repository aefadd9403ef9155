/* The operations that need no matrix and no memory of earlier tokens. */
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

size_t cpu_argmax(struct backend *b, struct rows x)
{
    (void)b;
    const float *values = row_at(x, 0);
    float most = -INFINITY;
    size_t best = 0;
    for (size_t i = 0; i < x.width; i++)
        if (values[i] > most) {
            most = values[i];
            best = i;
        }
    return best;
}
