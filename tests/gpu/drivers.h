/* What the tests of the GPU back end share. TRIT_TEST_DEVICE names the device, as --device does. */
#ifndef TRIT_TESTS_GPU_DRIVERS_H
#define TRIT_TESTS_GPU_DRIVERS_H

#include "unit.h"

#include <string.h>

#include "compute/gpu/gpu.h"

static inline struct gpu_options tested_options(void)
{
    struct gpu_options options = {0};
    if (!gpu_parse_name(test_device(), &options))
        fail_msg("set TRIT_TEST_DEVICE to cuda or vulkan");
    return options;
}

static inline struct backend *open_gpu(bool plain)
{
    struct gpu_options options = tested_options();
    struct backend *b = NULL;
    struct trit_error err = {0};
    options.plain = plain;
    if (backend_open_gpu(&b, &options, &err))
        fail_msg("%s", err.message);
    if (!b)
        abort();
    return b;
}

static inline void assert_says(const struct trit_error *err, const char *words)
{
    if (!strstr(err->message, words))
        fail_msg("\"%s\" does not say \"%s\"", err->message, words);
}

/* These two replace functions of the vendor's library, so they work on a real device too. After the
 * first, the next submission finds the device lost. After the second, kernels are not run. */
void lose_device(struct backend *b);
void skip_kernels(struct backend *b);

#endif
