/* The Vulkan back end, as the layers above see it. This header needs none of Vulkan's. */
#ifndef TRIT_COMPUTE_VULKAN_VULKAN_H
#define TRIT_COMPUTE_VULKAN_VULKAN_H

#include "compute/backend.h"

enum vulkan_choice {
    VULKAN_BEST_GPU, /* never a software rasteriser */
    VULKAN_BEST,
    VULKAN_NUMBERED,
};

struct vulkan_options {
    enum vulkan_choice choice;
    size_t number;       /* in the loader's order */
    size_t threads;      /* that load matrices; 0 as in trit_model_options */
    bool no_dot_product; /* use the kernels for devices that lack integer dot products */
};

/* TRIT_E_NOT_FOUND if there is no loader, no such device or no back end in this build, and
 * TRIT_E_UNSUPPORTED if the device lacks something. */
int backend_open_vulkan(struct backend **out, const struct vulkan_options *options,
                        struct trit_error *err);

/* The free memory of the device that backend_open_vulkan would take, or 0 if it would find none.
 * *is_card says whether that is memory of its own. */
uint64_t vulkan_survey(const struct vulkan_options *options, bool *is_card);

struct vulkan_facts {
    char driver[600];
    const char *type; /* "discrete GPU", "software rasteriser" and so on */
    bool software;
    uint32_t api_major, api_minor, subgroup_size;
    uint64_t memory;                  /* that was free when the back end opened */
    uint64_t taken;                   /* from the driver, by the back end, now */
    uint64_t dispatches, submissions; /* so far */
    uint64_t downloaded;              /* bytes, so far */
};

/* Of a back end that backend_open_vulkan made. */
const struct vulkan_facts *vulkan_facts(const struct backend *b);

/* The device memory of a matrix, and of a back end that has reserved this workload. */
uint64_t vulkan_matrix_bytes(const struct source *source);
uint64_t vulkan_working_bytes(const struct workload *workload);
/* The host memory through which a back end talks to its device. */
uint64_t vulkan_host_bytes(void);

/* Refuses what the CPU can run and the kernels cannot. Either size may be 0. */
int vulkan_check_shape(size_t rotation_block, size_t gdn_dim, struct trit_error *err);

#endif
