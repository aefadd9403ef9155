/* The CPU back end: each operation cuts its work into items for the pool, and calls kernels. Work
 * is cut by rows, heads and fixed spans of positions, never along a sum. */
#ifndef TRIT_COMPUTE_CPU_CPU_H
#define TRIT_COMPUTE_CPU_CPU_H

#include "base/memory.h"
#include "compute/cpu/kernels.h"

struct cpu {
    struct backend backend; /* first, so that the two pointers convert */
    struct kernels k;
    struct workload workload;
    struct heap matrices; /* most are smaller than a huge page */

    /* Working memory. */
    void *inputs[MAX_PRODUCTS]; /* encoded, for project */
    float *rows;                /* two input rows for each thread */
    float *queries, *partials;  /* for attend */
    float *spare_states;        /* for each thread, what a tentative segment changes of one head */
};

struct matrix {
    enum matrix_layout layout;
    size_t rows, width;
    struct slabs slabs;
};

static inline float *buffer_floats(const struct buffer *buffer)
{
    return (float *)buffer;
}

static inline float *row_at(struct rows r, size_t row)
{
    return buffer_floats(r.buffer) + r.offset + row * r.stride;
}

/* pool_run, with the time entered under `op`. */
void cpu_run(struct cpu *cpu, enum operation op, size_t count, pool_fn *fn, void *job);

/* The size of each of cpu->inputs, and of all that attention works in. */
size_t cpu_input_bytes(const struct workload *w);
size_t cpu_attend_bytes(const struct workload *w);

/* Each sets aside its operation's working memory; false if memory ran out. */
bool cpu_project_reserve(struct cpu *cpu);
bool cpu_attend_reserve(struct cpu *cpu);
bool cpu_delta_net_reserve(struct cpu *cpu);

int cpu_matrix_new(struct backend *b, struct matrix **out, const struct source *source,
                   struct trit_error *err);
void cpu_unrotate(struct backend *b, struct rows x, size_t n_rows, const struct rotation *r);
void cpu_project(struct backend *b, const struct projection *op, size_t n_rows);
void cpu_normalize(struct backend *b, const struct normalization *op, size_t n_rows);
void cpu_select(struct backend *b, struct rows x, const struct selection *selections,
                size_t n_rows);
void cpu_mix_rows(struct backend *b, const struct row_mixing *op, size_t n_rows);
void cpu_attend(struct backend *b, const struct attention *op, const struct batch *batch);
void cpu_delta_net(struct backend *b, const struct delta_net *op, const struct batch *batch);

#endif
