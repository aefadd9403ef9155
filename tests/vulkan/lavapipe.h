/* What the tests of the Vulkan back end share. CMakeLists.txt points the loader at lavapipe. */
#ifndef TRIT_TESTS_VULKAN_LAVAPIPE_H
#define TRIT_TESTS_VULKAN_LAVAPIPE_H

#include "model/support.h"

#include "compute/gpu/gpu.h"
#include "compute/gpu/vulkan/vulkan.h"

static inline struct backend *open_gpu(bool no_dot_product)
{
    const struct gpu_options options = {GPU_VULKAN, GPU_BEST, .plain = no_dot_product};
    struct backend *b = NULL;
    check(backend_open_gpu(&b, &options, &err));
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
