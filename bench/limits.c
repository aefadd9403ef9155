/* This machine's two ceilings for low-bit inference, printed as one JSON object.
 *
 *     cc -O2 -march=native -fopenmp limits.c -o limits && ./limits [THREADS]
 *
 * read_gbs    Bytes streamed from memory: decode cannot beat read_gbs / (bytes per token).
 * int8_gmacs  int8 multiply-adds: the yardstick for prefill. Table look-ups can pass it on
 *             1-bit weights.
 *
 * Each is the best of several tries, so a share of it errs on the low side. */
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): madvise
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* MAC does MACS multiply-adds into the register numbered \r. LOAD is the widest load, in bytes. */
#if defined(__AVX512VNNI__)
#define ISA "avx512-vnni"
#define MAC "vpdpbusd %%zmm14,%%zmm15,%%zmm\\r"
enum { MACS = 64, LOAD = 64 };
#elif defined(__AVXVNNI__)
#define ISA "avx-vnni"
#define MAC "%{vex%} vpdpbusd %%ymm14,%%ymm15,%%ymm\\r"
enum { MACS = 32, LOAD = 32 };
#elif defined(__AVX2__)
#define ISA "avx2"
#define MAC "vpmaddubsw %%ymm14,%%ymm15,%%ymm13\n vpaddw %%ymm13,%%ymm\\r,%%ymm\\r"
enum { MACS = 32, LOAD = 32 };
#elif defined(__ARM_FEATURE_MATMUL_INT8)
#define ISA "neon-i8mm"
#define MAC "smmla v\\r\\().4s, v14.16b, v15.16b"
enum { MACS = 32, LOAD = 16 };
#elif defined(__ARM_FEATURE_DOTPROD)
#define ISA "neon-dotprod"
#define MAC "sdot v\\r\\().4s, v14.16b, v15.16b"
enum { MACS = 16, LOAD = 16 };
#else
#error "needs AVX2, or NEON with dotprod: compile with -march=native (-mcpu=native on Arm)"
#endif

#ifdef __aarch64__
#define REG(n) "v" #n
#else
#define REG(n) "xmm" #n
#endif

enum { STREAMS = 4, LINE = 64, AHEAD = 2048, CHAINS = 12, ROUNDS = 20000000, TRIES = 7 };
enum { MAX_THREADS = 4096, HUGE_PAGE = 1 << 21, BYTES = 1 << 30 };

typedef int32_t vector __attribute__((vector_size(LOAD)));
typedef void test_fn(const char *data, int threads);

/* Each thread touches every cache line of its own STREAMS runs of the buffer. */
static void stream(const char *data, int threads)
{
    size_t part = (size_t)BYTES / threads / STREAMS / LINE * LINE;
#pragma omp parallel for num_threads(threads) schedule(static, 1)
    for (int t = 0; t < threads; t++) {
        const char *p = data + STREAMS * part * t;
        vector sum = {0};
        for (size_t i = 0; i < part; i += LINE)
            for (int s = 0; s < STREAMS; s++) {
                __builtin_prefetch(p + s * part + i + AHEAD, 0, 2);
                sum += *(const vector *)(p + s * part + i);
            }
        __asm__ volatile("" : : "r"(sum[0])); /* keeps the loads */
    }
}

/* CHAINS independent accumulators hide the instruction's latency. */
static void multiply(const char *data, int threads)
{
    (void)data;
#pragma omp parallel for num_threads(threads) schedule(static, 1)
    for (int t = 0; t < threads; t++)
        for (long i = 0; i < ROUNDS; i++)
            __asm__ volatile(".irp r,0,1,2,3,4,5,6,7,8,9,10,11\n" MAC "\n.endr"
                             :
                             :
                             : REG(0), REG(1), REG(2), REG(3), REG(4), REG(5), REG(6), REG(7),
                               REG(8), REG(9), REG(10), REG(11), REG(13));
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* In billions of units of work per second. */
static double best_rate(double work, test_fn *test, const char *data, int threads)
{
    double best = 0;
    for (int i = 0; i < TRIES; i++) {
        double start = seconds();
        test(data, threads);
        double rate = work / (seconds() - start) / 1e9;
        if (rate > best)
            best = rate;
    }
    return best;
}

/* Zero for a bad command line. */
static int parse_threads(int argc, char **argv)
{
    if (argc == 1)
        return (int)sysconf(_SC_NPROCESSORS_ONLN);
    char *end;
    long n = strtol(argv[1], &end, 10);
    return argc == 2 && !*end && n > 0 && n <= MAX_THREADS ? (int)n : 0;
}

int main(int argc, char **argv)
{
    int threads = parse_threads(argc, argv);
    if (threads < 1) {
        fprintf(stderr, "usage: limits [THREADS], from 1 to %d\n", MAX_THREADS);
        return 2;
    }
    char *data = aligned_alloc(HUGE_PAGE, BYTES);
    if (!data) {
        fprintf(stderr, "limits: out of memory; 1 GiB is needed\n");
        return 1;
    }
#ifdef MADV_HUGEPAGE
    madvise(data, BYTES, MADV_HUGEPAGE);
#endif
    memset(data, 1, BYTES);
    double read_gbs = best_rate(BYTES, stream, data, threads);
    double int8_gmacs =
        best_rate((double)CHAINS * MACS * ROUNDS * threads, multiply, data, threads);
    printf("{\"isa\": \"%s\", \"threads\": %d, \"read_gbs\": %.1f, \"int8_gmacs\": %.0f}\n", ISA,
           threads, read_gbs, int8_gmacs);
    free(data);
    return 0;
}
