/* What the tests of the Vulkan back end share. CMakeLists.txt points the loader at lavapipe. */
#ifndef TRIT_TESTS_VULKAN_LAVAPIPE_H
#define TRIT_TESTS_VULKAN_LAVAPIPE_H

#include "model/support.h"

#include "compute/vulkan/gpu.h"

static inline struct backend *open_gpu(bool no_dot_product)
{
    const struct vulkan_options options = {.choice = VULKAN_BEST, .no_dot_product = no_dot_product};
    struct backend *b = NULL;
    check(backend_open_vulkan(&b, &options, &err));
    if (!b)
        abort();
    return b;
}

static inline void assert_says(const struct trit_error *err, const char *words)
{
    if (!strstr(err->message, words))
        fail_msg("\"%s\" does not say \"%s\"", err->message, words);
}

#endif
