/* What the kernel tests share: running on each instruction set, random input, guarded memory and
 * comparison.
 *
 * TRIT_TEST_ISA names the one set to run, which must then be present, with fewer rounds.
 * TRIT_TEST_EMULATOR names what stands in for the CPU, for the report.
 */
#ifndef TRIT_TESTS_COMPUTE_HARNESS_H
#define TRIT_TESTS_COMPUTE_HARNESS_H

#include "unit.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/os/os.h"
#include "compute/cpu/kernels.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(p, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(p, size) ((void)0)
#endif

static struct kernels scalar, tested;

/* The case in progress, for the message if it fails. */
static char situation[200];
#define describe(...) snprintf(situation, sizeof situation, __VA_ARGS__)

static inline size_t rounds(size_t full)
{
    return getenv("TRIT_TEST_ISA") ? ceil_div(full, 4) : full;
}

/* Random input, the same in every run. */

static uint64_t random_state;

static inline uint32_t random_bits(void)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(random_state >> 32);
}

static inline size_t random_between(size_t low, size_t high)
{
    return low + random_bits() % (high - low + 1);
}

/* Within -1 and 1. */
static inline float random_unit(void)
{
    return (float)random_bits() * 0x1p-31f - 1;
}

/* Guarded memory. Blocks and their guards start as a signalling NaN, which spoils any result that
 * reads it and is changed by any arithmetic. */

enum { GUARD = 256, MAX_BLOCKS = 64 };

static struct guarded {
    uint8_t *base;
    size_t start, end;
} blocks[MAX_BLOCKS];
static size_t n_blocks;

static inline uint8_t filler(size_t offset)
{
    return offset % 2 ? 0xff : 0xa5;
}

/* Starts `skew` bytes into a cache line, and lasts until check_guards. */
static inline void *allot(size_t bytes, size_t skew)
{
    struct guarded b = {.start = GUARD + skew, .end = GUARD + skew + bytes};
    b.base = os_aligned_alloc(64, round_up(b.end + GUARD, 64));
    if (!b.base || n_blocks == MAX_BLOCKS)
        abort();
    for (size_t i = 0; i < b.end + GUARD; i++)
        b.base[i] = filler(i);
    ASAN_POISON_MEMORY_REGION(b.base, b.start);
    ASAN_POISON_MEMORY_REGION(b.base + b.end, GUARD);
    blocks[n_blocks++] = b;
    return b.base + b.start;
}

static inline void check_guards(void)
{
    bool intact = true;
    while (n_blocks) {
        struct guarded b = blocks[--n_blocks];
        ASAN_UNPOISON_MEMORY_REGION(b.base, b.end + GUARD);
        for (size_t i = 0; i < b.start; i++)
            intact &= b.base[i] == filler(i);
        for (size_t i = b.end; i < b.end + GUARD; i++)
            intact &= b.base[i] == filler(i);
        os_aligned_free(b.base);
    }
    if (!intact)
        fail_msg("%s, %s: wrote outside its output", tested.name, situation);
}

/* At any alignment. */
static inline float *allot_floats(size_t n)
{
    return allot(n * sizeof(float), random_between(0, 15) * sizeof(float));
}

static inline float *random_floats(size_t n, float size)
{
    float *x = allot_floats(n);
    for (size_t i = 0; i < n; i++)
        x[i] = random_unit() * size;
    return x;
}

static inline float *copy_floats(const float *x, size_t n)
{
    return memcpy(allot_floats(n), x, n * sizeof *x);
}

/* Comparison. */

static inline void expect_near(float got, double want, double tolerance, size_t index)
{
    if (!(fabs(got - want) <= tolerance))
        fail_msg("%s, %s: value %zu is %.9g, not within %.3g of %.9g", tested.name, situation,
                 index, got, tolerance, want);
}

static inline void expect_same_bytes(const void *got, const void *want, size_t n)
{
    const uint8_t *a = got, *b = want;
    for (size_t i = 0; i < n; i++)
        if (a[i] != b[i])
            fail_msg("%s, %s: byte %zu is %#x, not %#x", tested.name, situation, i, a[i], b[i]);
}

static inline void expect_same_floats(const float *got, const float *want, size_t n)
{
    for (size_t i = 0; i < n; i++)
        if (float_bits(got[i]) != float_bits(want[i]))
            fail_msg("%s, %s: value %zu is %.9g, not %.9g", tested.name, situation, i, got[i],
                     want[i]);
}

/* Running. */

/* Fills `tested`; false if this CPU lacks the set. */
static inline bool select_set(const char *name)
{
    unsigned allowed = 0;
    if (kernels_cap(name, &allowed, NULL))
        abort();
    kernels_init(&tested, cpu_features() & allowed);
    return !strcmp(tested.name, name);
}

static inline int run_on_every_set(const struct CMUnitTest *tests, size_t n_tests)
{
    const char *only = getenv("TRIT_TEST_ISA"), *emulator = getenv("TRIT_TEST_EMULATOR");
    int failures = 0, sets = 0;
    kernels_init(&scalar, 0);
    for (size_t i = 0; kernels_set_name(i); i++) {
        const char *name = kernels_set_name(i);
        if (only && strcmp(only, name) != 0)
            continue;
        if (!select_set(name)) {
            printf("%s: not on this CPU\n", name);
            continue;
        }
        printf("%s: %s%s\n", name, emulator ? "emulated by " : "native", emulator ? emulator : "");
        random_state = 1;
        failures += _cmocka_run_group_tests(name, tests, n_tests, NULL, NULL);
        sets++;
    }
    return failures || !sets;
}

#endif
