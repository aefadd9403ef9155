/* The two questions that "auto" has for a driver: which devices it has, and how fast one runs a
 * model's layers. If the options name a probe program, a child process answers them. If they name a
 * cache, times are kept there. */
#ifndef TRIT_MODEL_PLACEMENT_PROBE_H
#define TRIT_MODEL_PLACEMENT_PROBE_H

#include "model/placement/child.h"
#include "model/placement/timing.h"

struct device_list {
    struct device *items;
    size_t count;
};

/* Appends the driver's devices, software ones and those that cannot be used included. A driver that
 * fails as a whole is one more entry, with its bare name. The caller frees the items. */
int probe_list(struct device_list *list, enum gpu_api api, const struct trit_model_options *options,
               struct trit_error *err);

/* Gives the times of the checkpoint's shape on a device, which is NULL for the CPU. A GPU that
 * fails the self-check has none. Failures are never cached. */
int probe_time(struct layer_times *out, const struct device *device,
               const struct model_shape *shape, const struct model_kernels *kernels,
               const struct trit_model_options *options, struct trit_error *err);
/* Drops those times from the cache. */
void probe_forget(const struct device *device, const struct model_shape *shape,
                  const struct model_kernels *kernels, const struct trit_model_options *options);

/* Returns a request for the task, to which the caller adds its arguments. */
json_t *probe_request(const char *task);
/* Answers a request of this file's, in this process. */
int probe_answer(const json_t *request, const struct answer_sink *sink, struct trit_error *err);

#endif
