/* What a model would ask of a GPU, from its header alone. */
#ifndef TRIT_MODEL_GPU_NEEDS_H
#define TRIT_MODEL_GPU_NEEDS_H

#include "compute/device.h"
#include "model/checkpoint.h"

/* The figures are bytes. */
struct gpu_plan {
    /* For all that follows. KV is taken as it fills, so unless the options set a context only a
     * short one counts. */
    struct device_needs needs;
    uint64_t weights; /* with the drafter's */
    uint64_t tower;   /* in `mmproj` */
    uint64_t working, state;
    size_t per_token;                     /* of KV */
    size_t draft_per_token, draft_window; /* of the drafter's; a window of 0 is none */
};

struct gpu_plan gpu_plan(const struct checkpoint *c, const struct trit_model_options *options,
                         const struct workload *workload, size_t activation_bytes);

/* What the plan comes to with one sequence of that length, and the longest that `memory` holds. */
uint64_t gpu_plan_bytes(const struct gpu_plan *plan, size_t tokens);
size_t gpu_plan_tokens(const struct gpu_plan *plan, uint64_t memory);

#endif
