/* The devices that a model can run on: describing one, opening it, and checking that it computes
 * rightly. model/placement chooses among them. */
#ifndef TRIT_COMPUTE_DEVICE_H
#define TRIT_COMPUTE_DEVICE_H

#include "compute/check/check.h"
#include "compute/gpu/open.h"

/* The least that a model asks of a GPU. */
struct device_needs {
    uint64_t bytes;
    size_t tokens;  /* The bytes include the KV of so many. */
    bool one_layer; /* They are for a single layer and the head, with the rest on the CPU. */
    struct model_kernels kernels;
};

struct gpu_memory {
    uint64_t bytes;      /* So many are free. This is 0 if there is no such GPU. */
    uint64_t host_bytes; /* Each back end on it takes these besides, for transfers. */
    bool own;            /* The memory is a card's, and no part of the host's. */
    bool named;          /* The user has named the GPU, so the CPU is no alternative. */
};

/* A GPU as its driver describes it. */
struct device {
    char name[24]; /* --device takes this, as in "cuda:0". */
    char model[256], type[32], driver[600], features[256];
    bool software;
    struct gpu_memory memory;
    struct trit_error fault; /* If it has a status, this says why the device cannot be used. */
};

/* The device that a model is to run on. */
struct device_choice {
    struct device gpu; /* It has no memory if the choice is the CPU. */
    /* This says what "auto" compared, and why it passed a GPU over. Without a GPU it is empty. */
    char why[1536];
};

/* Describes the device that those options would open, and returns how many its driver has. */
size_t device_describe(struct device *out, const struct gpu_options *options);

/* Fails with TRIT_E_ARGUMENT unless it is a name that trit.h lists. */
int device_check_name(const char *name, struct trit_error *err);
/* These tell whether the options leave the device to "auto", and whether they name a GPU. */
bool device_is_auto(const struct trit_model_options *options);
bool device_is_named(const struct trit_model_options *options);

/* Fails with TRIT_E_NOMEM, and the figures, unless so much memory meets the needs. */
int device_check_room(uint64_t memory, const struct device_needs *needs, struct trit_error *err);
/* Fails unless the GPU takes the kernels' shapes, and gives the CPU's results with them. */
int device_self_check(struct backend *gpu, const struct model_kernels *kernels,
                      struct trit_error *err);

/* Opens the GPU of that name, which must have room and take the shapes. Unless `checked` is NULL it
 * must pass the self-check of those kernels, if need be in their plain variant. */
int device_open(struct backend **out, const char *name, struct pool *workers,
                const struct device_needs *needs, const struct model_kernels *checked,
                struct trit_error *err);

#endif
