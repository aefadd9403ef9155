/* What a model takes on each device, and which layers go where, from its header and the options. */
#ifndef TRIT_MODEL_MEMORY_PLAN_H
#define TRIT_MODEL_MEMORY_PLAN_H

#include "compute/device.h"
#include "model/checkpoint.h"

enum { DEFAULT_BATCH = 128, MAX_BATCH = 4096 };

enum memory_kind { MEMORY_HOST, MEMORY_GPU, MEMORY_KINDS };

/* A footprint is the bytes that a model takes in one memory. */
struct footprint {
    /* For the model */
    uint64_t weights; /* These include the drafter's, */
    uint64_t drafter; /* which are these. */
    uint64_t tower;   /* This is taken at the first image. */
    uint64_t working;

    /* For each sequence */
    uint64_t state;        /* Each checkpoint takes another recurrent state. */
    uint64_t per_sequence; /* This is the drafter's carry. */

    /* For each token */
    size_t per_token; /* of KV */
    struct {
        size_t per_token, window; /* a window of 0 keeps every token */
    } draft[2];                   /* the drafter's KV, for its layers of each window */
};

struct memory_plan {
    size_t gpu_layers; /* If any last layers are on the GPU, so are the head, drafter and tower. */
    size_t batch;
    /* A GPU that has no memory of its own takes its footprint from the host as well. */
    struct footprint on[MEMORY_KINDS];
};

/* A drafter or a tower that cannot be opened counts as nothing, and its own loader says why. */
struct memory_plan memory_plan_of(const struct checkpoint *c,
                                  const struct trit_model_options *options, size_t gpu_layers);

/* Returns the plan that model_load would follow with that GPU: all the layers that the options
 * allow if they fit, and else as many as do. If a GPU that is named has no room, it is the plan
 * that the loader will refuse. */
struct memory_plan memory_plan_place(const struct checkpoint *c,
                                     const struct trit_model_options *options,
                                     const struct gpu_memory *gpu);
/* Returns the least that the GPU must offer for that to succeed. */
struct device_needs memory_plan_needs(const struct checkpoint *c,
                                      const struct trit_model_options *options);

/* Returns the least that a sequence of that many tokens takes in all memories: its state and KV. */
uint64_t memory_plan_sequence(const struct memory_plan *plan, size_t tokens);

/* These return the drafter's part of such a sequence, and all of it if it shares no page. */
uint64_t footprint_draft(const struct footprint *f, size_t tokens);
uint64_t footprint_sequence(const struct footprint *f, size_t tokens);
/* Returns the bytes of the whole model with one such sequence. */
uint64_t footprint_bytes(const struct footprint *f, size_t tokens);

#endif
