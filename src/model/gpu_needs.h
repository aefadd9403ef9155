/* What a model would ask of a GPU, from its header alone. */
#ifndef TRIT_MODEL_GPU_NEEDS_H
#define TRIT_MODEL_GPU_NEEDS_H

#include "compute/device.h"
#include "model/checkpoint.h"

/* The bytes are for the weights, the drafter, the tower in `mmproj`, working memory and one
 * sequence. KV is taken as it fills, so unless the options set a context only a short one counts.
 */
struct device_needs gpu_needs(const struct checkpoint *c, const struct trit_model_options *options,
                              const struct workload *workload, size_t activation_bytes);

#endif
