/* The GPU back end, as the layers above see it: a table of drivers, and the devices they open. */
#ifndef TRIT_COMPUTE_GPU_OPEN_H
#define TRIT_COMPUTE_GPU_OPEN_H

#include "compute/backend.h"

/* The drivers, in the order in which "auto" tries them. */
enum gpu_api { GPU_CUDA, GPU_VULKAN, GPU_API_COUNT };

enum gpu_choice {
    GPU_BEST_HARDWARE, /* never a software rasteriser */
    GPU_BEST,
    GPU_NUMBERED,
};

struct gpu_options {
    enum gpu_api api;
    enum gpu_choice choice;
    size_t number;        /* in the driver's order */
    struct pool *workers; /* load matrices and deliver rows; borrowed, or NULL */
    /* Uses nothing optional: on Vulkan no variant of a shader, and on CUDA no graphs and no
     * overlap of kernels. The bits are the same. */
    bool plain;
};

/* A user names a driver's devices in one of these ways. */
#define GPU_NAMES "cuda[:N]|vulkan[:N]"

/* Whether `name` is a driver's, alone or with ":N". If so, it sets the API, choice and number. */
bool gpu_parse_name(const char *name, struct gpu_options *options);

/* Fails with TRIT_E_NOT_FOUND if the system or this build lacks the driver or there is no such
 * device, and with TRIT_E_UNSUPPORTED if the device lacks something. */
int backend_open_gpu(struct backend **out, const struct gpu_options *options,
                     struct trit_error *err);

struct gpu_facts {
    char driver[600];    /* its name and version */
    char features[100];  /* of the device, for a report */
    char variants[1024]; /* what the driver found if it timed its kernels, for a report */
    const char *type;    /* "discrete GPU", "software rasteriser" and so on */
    bool software;
    uint64_t memory;                  /* that was free when the back end opened */
    uint64_t taken;                   /* from the driver, by the back end, now */
    uint64_t dispatches, submissions; /* so far */
    uint64_t replayed;                /* launches that were part of a recorded graph, so far */
    uint64_t downloaded;              /* bytes, so far */
};

/* What a driver tells of a device without opening it. */
struct gpu_listing {
    size_t number, count; /* its place among the driver's devices, and how many those are */
    char device[256];
    bool card; /* its memory is its own, and no part of the host's */
    struct gpu_facts facts;
};

/* Describes the device that backend_open_gpu would take, or fails as that would. Even then the
 * count is set, and the device's name if it has one. */
int gpu_survey(struct gpu_listing *out, const struct gpu_options *options, struct trit_error *err);

/* Returns a driver's name as --device takes it. */
const char *gpu_api_name(enum gpu_api api);

/* These two take a back end that backend_open_gpu made. The second refuses what the CPU can run and
 * its kernels cannot; either size may be 0. */
const struct gpu_facts *gpu_facts(const struct backend *b);
int gpu_check_shape(const struct backend *b, size_t rotation_block, size_t gdn_dim,
                    struct trit_error *err);

/* The device memory of a matrix, and of a back end that has reserved this workload. They are the
 * same for every driver. */
uint64_t gpu_matrix_bytes(const struct source *source);
uint64_t gpu_working_bytes(const struct workload *workload);
/* The host memory through which a back end talks to its device. */
uint64_t gpu_host_bytes(void);

#endif
