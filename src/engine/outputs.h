/* The logits that a pass leaves for sampling.
 *
 * On the CPU a sampler reads its row where the model wrote it. A GPU sends back only the largest
 * logits and those that the sampler names, and the whole row only if it is asked for. The rows last
 * until the next pass. */
#ifndef TRIT_ENGINE_OUTPUTS_H
#define TRIT_ENGINE_OUTPUTS_H

#include "engine/picker.h"
#include "model/model.h"

/* It starts zeroed, and is freed even after a failure. */
struct outputs {
    struct model *model;
    struct output_room *rooms; /* There is one for each of model->logit_rows; NULL on the CPU. */
    float *copies; /* Each room has a row here, which takes no memory until it is used. */
};

int outputs_init(struct outputs *o, struct model *m, struct trit_error *err);
void outputs_free(struct outputs *o);

/* Describes output `index` of the coming pass, which is the batch's `row`. */
struct output outputs_request(struct outputs *o, size_t index, size_t row,
                              struct sampler_needs needs);
/* Returns what the host has of that output. Any thread may call this. */
struct host_logits outputs_row(const struct outputs *o, size_t index);
/* Reads back the whole row. Only the engine's thread may call this. */
int outputs_fetch(struct outputs *o, size_t index, struct trit_error *err);

#endif
