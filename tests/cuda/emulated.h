/* For the tests that steer the emulator, or ask what it has seen. */
#ifndef TRIT_TESTS_CUDA_EMULATED_H
#define TRIT_TESTS_CUDA_EMULATED_H

#include "unit.h"

#include <dlfcn.h>

#include "emulator/counts.h"

/* On a real driver this skips the test. */
static inline struct emulator_counts emulator_counts(void)
{
    static void *entry;
    void *library = entry ? NULL : dlopen("libcuda.so.1", RTLD_NOW);
    if (library)
        entry = dlsym(library, "emulator_read_counts");
    if (entry)
        return ((__typeof__(emulator_read_counts) *)entry)();
    skip();
    abort();
}

static inline void need_emulator(void)
{
    emulator_counts();
}

/* A teardown. */
static inline int reset_emulator(void **state)
{
    (void)state;
    return unsetenv("TRIT_EMULATOR_ARCH") || unsetenv("TRIT_EMULATOR_SMS") ||
           unsetenv("TRIT_EMULATOR_SEED") || unsetenv("TRIT_EMULATOR_FAULT");
}

#define emulated_test(name) cmocka_unit_test_teardown(name, reset_emulator)

#endif
