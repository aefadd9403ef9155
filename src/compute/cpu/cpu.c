#include "compute/cpu/cpu.h"

#include <stdlib.h>

#include "base/os/os.h"

static struct buffer *buffer_new(struct backend *b, size_t bytes)
{
    (void)b;
    return block_alloc(bytes);
}

static void buffer_free(struct backend *b, struct buffer *buffer)
{
    (void)b;
    block_free(buffer);
}

static struct buffer *weights_new(struct backend *b, size_t bytes)
{
    return heap_alloc(&((struct cpu *)b)->matrices, bytes);
}

static void buffer_write(struct backend *b, struct buffer *to, size_t offset, const void *from,
                         size_t bytes)
{
    (void)b;
    memcpy((char *)to + offset, from, bytes);
}

static void buffer_read(struct backend *b, void *to, const struct buffer *from, size_t offset,
                        size_t bytes)
{
    (void)b;
    memcpy(to, (const char *)from + offset, bytes);
}

static void read_rows(struct backend *b, float *const *to, struct rows from, size_t n_rows)
{
    (void)b;
    for (size_t i = 0; i < n_rows; i++)
        memcpy(to[i], row_at(from, i), from.width * sizeof(float));
}

static const float *view(struct rows from)
{
    return row_at(from, 0);
}

struct copy_job {
    char *to;
    const char *from; /* NULL stands for zeros. */
    size_t bytes, piece;
};

static void copy_piece(void *job, size_t item, size_t thread)
{
    (void)thread;
    const struct copy_job *c = job;
    const size_t offset = item * c->piece, bytes = min_size(c->piece, c->bytes - offset);
    if (c->from)
        memmove(c->to + offset, c->from + offset, bytes);
    else
        memset(c->to + offset, 0, bytes);
}

/* A recurrent state is tens of megabytes, and is copied to memory that the system has yet to clear.
 * All streams wait for that, so the threads share it. Ranges that may overlap are one piece. */
static void buffer_copy(struct backend *b, struct buffer *to, size_t to_offset,
                        const struct buffer *from, size_t from_offset, size_t bytes)
{
    enum { PIECE_BYTES = 2 << 20 };
    struct copy_job job = {(char *)to + to_offset, from ? (const char *)from + from_offset : NULL,
                           bytes, to == from ? bytes : PIECE_BYTES};
    if (bytes)
        pool_run(b->workers, ceil_div(bytes, job.piece), copy_piece, &job);
}

static void free_working_memory(struct cpu *cpu)
{
    for (size_t i = 0; i < MAX_PRODUCTS; i++)
        block_free(cpu->inputs[i]);
    block_free(cpu->rows);
    block_free(cpu->queries);
    block_free(cpu->partials);
    block_free(cpu->spare_states);
}

static int reserve(struct backend *b, const struct workload *workload, struct trit_error *err)
{
    struct cpu *cpu = (struct cpu *)b;
    struct cpu grown = {.backend = *b, .workload = workload_union(&cpu->workload, workload)};
    if (!cpu_project_reserve(&grown) || !cpu_attend_reserve(&grown) ||
        !cpu_delta_net_reserve(&grown)) {
        free_working_memory(&grown);
        return fail_nomem(err);
    }
    free_working_memory(cpu);
    grown.k = cpu->k;
    grown.matrices = cpu->matrices;
    *cpu = grown;
    return 0;
}

/* This leaves out the few rows that each thread has. */
uint64_t cpu_working_bytes(const struct workload *workload)
{
    return (uint64_t)MAX_PRODUCTS * cpu_input_bytes(workload) + cpu_attend_bytes(workload);
}

static int finish(struct backend *b, struct trit_error *err)
{
    (void)b;
    (void)err;
    return 0;
}

static void cpu_free(struct backend *b)
{
    struct cpu *cpu = (struct cpu *)b;
    heap_free(&cpu->matrices);
    free_working_memory(cpu);
    free(cpu);
}

static const char *slow_path_notice(unsigned present, unsigned used)
{
    if (used & (CPU_AVX2 | CPU_NEON))
        return NULL;
    return present ? "the instruction set is capped, so the slow scalar kernels are in use"
                   : "this CPU has neither AVX2 nor NEON, so the slow scalar kernels are in use";
}

int backend_open_cpu(struct backend **out, struct pool *workers, const char *isa,
                     struct trit_error *err)
{
    unsigned present = cpu_features(), allowed = 0;
    int rc = kernels_cap(isa, &allowed, err);
    if (rc)
        return rc;
    struct cpu *cpu = calloc(1, sizeof *cpu);
    if (!cpu)
        return fail_nomem(err);
    kernels_init(&cpu->k, present & allowed);
    cpu->backend = (struct backend){
        .device = "CPU",
        .kernels = cpu->k.name,
        .notice = slow_path_notice(present, present & allowed),
        .workers = workers,
        .free = cpu_free,
        .reserve = reserve,
        .finish = finish,
        .buffer_new = buffer_new,
        .buffer_free = buffer_free,
        .weights_new = weights_new,
        .write = buffer_write,
        .read = buffer_read,
        .read_rows = read_rows,
        .view = view,
        .copy = buffer_copy,
        .matrix_new = cpu_matrix_new,
        .unrotate = cpu_unrotate,
        .project = cpu_project,
        .normalize = cpu_normalize,
        .mix_rows = cpu_mix_rows,
        .select = cpu_select,
        .attend = cpu_attend,
        .delta_net = cpu_delta_net,
    };
    *out = &cpu->backend;
    return 0;
}
