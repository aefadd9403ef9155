/* Choosing the back end that a model runs on. */
#ifndef TRIT_COMPUTE_DEVICE_H
#define TRIT_COMPUTE_DEVICE_H

#include "compute/check/check.h"

/* The least that a model asks of a GPU. */
struct device_needs {
    uint64_t bytes;
    size_t tokens;  /* whose KV those include */
    bool one_layer; /* they are for a single layer and the head, with the rest on the CPU */
    struct model_kernels kernels;
};

/* TRIT_E_ARGUMENT unless it is a name that trit.h lists. */
int device_check_name(const char *name, struct trit_error *err);

/* Opens options->device. A GPU that is named must be there and have room, and is taken on trust.
 * With "auto" each driver's best is tried in turn, and then the CPU is opened. If a GPU was passed
 * over, *fallback, which is otherwise left alone, says why. Capping the instruction set implies the
 * CPU. */
int device_open(struct backend **out, struct pool *workers,
                const struct trit_model_options *options, const struct device_needs *needs,
                struct trit_error *fallback, struct trit_error *err);

/* What "auto" asks of a GPU: that it has room, takes the shapes and passes the self-check. */
int device_try(struct backend *gpu, struct backend *cpu, const struct device_needs *needs,
               struct trit_error *why);

/* The memory of the GPU that device_open would try. */
struct gpu_memory {
    uint64_t bytes;      /* that are free; 0 if there is no such GPU */
    uint64_t host_bytes; /* that each back end on it takes besides, for transfers */
    bool own;            /* it is a card's, and no part of the host's */
    bool named;          /* so that the CPU is no alternative */
};

struct gpu_memory device_survey(const struct trit_model_options *options);
/* Whether the options name a GPU, so that the CPU is no alternative. */
bool device_is_named(const struct trit_model_options *options);

#endif
