/* Stands in for the back end in a build that lacks glslc or Vulkan's headers. */
#include "compute/vulkan/vulkan.h"

int backend_open_vulkan(struct backend **out, const struct vulkan_options *options,
                        struct trit_error *err)
{
    (void)out;
    (void)options;
    return fail(err, TRIT_E_NOT_FOUND,
                "Vulkan: this build has no back end for it; install glslc and Vulkan's headers, "
                "and build again");
}

uint64_t vulkan_survey(const struct vulkan_options *options, bool *is_card)
{
    (void)options;
    *is_card = false;
    return 0;
}

const struct vulkan_facts *vulkan_facts(const struct backend *b)
{
    (void)b;
    return NULL;
}
