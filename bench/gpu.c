/* gpu_report DEVICE: checks every kernel of a GPU, named as for --device, against the CPU,
 * times the 27B's largest product, and prints what a bug report needs. `make bench-gpu` runs it. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "base/os/os.h"
#include "compute/check/check.h"
#include "compute/gpu/open.h"

/* Products take this many matrices in turn, which together are larger than any cache. */
enum { WIDTH = 5120, HEIGHT = 17408, MATRICES = 16, PROMPT = 512 };

static void describe(const struct backend *gpu)
{
    const struct gpu_facts *f = gpu_facts(gpu);
    struct utsname system = {0};
    uname(&system);
    printf("trit      %s on %s %s %s\n", TRIT_VERSION, system.sysname, system.release,
           system.machine);
    printf("device    %s, %s, %" PRIu64 " MiB free\n", gpu->device, f->type, f->memory >> 20);
    printf("driver    %s\n", f->driver);
    printf("kernels   %s, on %s\n\n", gpu->kernels, f->features);
}

static size_t count_failures(struct backend *gpu, struct backend *cpu)
{
    size_t count = 0, failures = 0;
    const struct check *checks = check_list(&count);
    printf("%-32s %s\n", "check", "relative error");
    for (size_t i = 0; i < count; i++) {
        struct trit_error err = {0};
        double error = 0;
        const int rc = check_run(&checks[i], gpu, cpu, &error, &err);
        printf("%-32s %.1e  %s%s\n", checks[i].name, error, rc ? "FAILED: " : "ok", err.message);
        fflush(stdout);
        failures += rc != 0;
    }
    return failures;
}

/* The seconds that one product takes, after a round that compiles the kernel. */
static int time_product(struct backend *b, struct projection op, const struct linear *weights,
                        size_t count, size_t n_rows, double *seconds, struct trit_error *err)
{
    op.products[0].weights = weights;
    b->project(b, &op, n_rows);
    int rc = b->finish(b, err);
    const double start = clock_seconds();
    size_t done = 0;
    while (!rc && clock_seconds() - start < 0.5) {
        for (size_t i = 0; i < count; i++, done++) {
            op.products[0].weights = &weights[i];
            b->project(b, &op, n_rows);
        }
        rc = b->finish(b, err);
    }
    *seconds = (clock_seconds() - start) / (double)done;
    return rc;
}

static int time_packing(struct backend *b, struct projection op, enum packing packing,
                        struct trit_error *err)
{
    static const size_t batches[] = {1, 4, PROMPT};
    const size_t count = gpu_facts(b)->software ? 1 : MATRICES, height = op.products[0].out.width;
    struct linear weights[MATRICES] = {0};
    double seconds[COUNT_OF(batches)] = {0};
    int rc = 0;
    for (size_t i = 0; !rc && i < count; i++)
        rc = random_matrix(b, &weights[i].matrix, packing, WIDTH, height, (uint32_t)i, err);
    for (size_t i = 0; !rc && i < COUNT_OF(batches); i++)
        rc = time_product(b, op, weights, count, batches[i], &seconds[i], err);
    if (!rc)
        printf("%-8s %10.0f %10.0f %10.0f %14.3g %14.3g\n", packing_info(packing)->name,
               seconds[0] * 1e6, seconds[1] * 1e6, seconds[2] * 1e6,
               (double)(packing_row_bytes(packing, WIDTH) * height) / seconds[0] / 1e9,
               (double)(WIDTH * height * PROMPT) / seconds[2] / 1e12);
    return rc;
}

static int time_products(struct backend *b, struct trit_error *err)
{
    static const enum packing packings[] = {PACK_Q1_0, PACK_PQ2_0, PACK_PTQ1_0};
    const size_t height = gpu_facts(b)->software ? 64 : HEIGHT;
    struct projection op = {.n_products = 1};
    op.in = (struct rows){b->buffer_new(b, sizeof(float[PROMPT][WIDTH])), 0, WIDTH, WIDTH};
    op.products[0].out =
        (struct rows){b->buffer_new(b, PROMPT * height * sizeof(float)), 0, height, height};
    int rc = op.in.buffer && op.products[0].out.buffer
                 ? b->reserve(b, &(struct workload){.rows = PROMPT, .width = WIDTH}, err)
                 : fail_nomem(err);
    printf("\nA %d x %zu product, with the quantising of its input\n", WIDTH, height);
    printf("%-8s %10s %10s %10s %14s %14s\n", "packing", "us, 1 row", "us, 4", "us, 512", "GB/s, 1",
           "TMAC/s, 512");
    for (size_t i = 0; !rc && i < COUNT_OF(packings); i++)
        rc = time_packing(b, op, packings[i], err);
    return rc;
}

int main(int argc, char **argv)
{
    struct gpu_options options = {0};
    if (argc != 2 || !gpu_parse_name(argv[1], &options)) {
        fprintf(stderr, "usage: gpu_report cuda[:N]|vulkan[:N]\n");
        return 2;
    }
    struct trit_error err = {0};
    struct backend *gpu = NULL, *cpu = NULL;
    int rc = backend_open_gpu(&gpu, &options, &err);
    if (!rc)
        rc = backend_open_cpu(&cpu, NULL, "scalar", &err);
    if (!rc) {
        describe(gpu);
        const size_t failures = count_failures(gpu, cpu);
        rc = failures ? fail(&err, TRIT_E_UNSUPPORTED, "%zu checks failed", failures)
                      : time_products(gpu, &err);
    }
    if (rc)
        printf("error: %s\n", err.message);
    if (cpu)
        cpu->free(cpu);
    if (gpu)
        gpu->free(gpu);
    return rc != 0;
}
