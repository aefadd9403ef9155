/* Timing a device: any piece of work, a pass of a model, and the layers of a shape. */
#ifndef TRIT_MODEL_PLACEMENT_TIMING_H
#define TRIT_MODEL_PLACEMENT_TIMING_H

#include "model/model.h"
#include "model/placement/random_model.h"

typedef int timed_work(void *job, struct trit_error *err);

/* Does the work once unmeasured, since a kernel may be compiled then. It repeats it for about
 * `budget` seconds, and gives the shortest time, which is the one that others disturbed least. */
int time_best(timed_work *work, void *job, double budget, double *seconds, struct trit_error *err);

/* Times asking a back end for one word and waiting for it, which every pass costs. */
int time_round_trip(struct backend *b, double budget, double *seconds, struct trit_error *err);

enum timed_logits {
    LOGITS_NONE, /* Every row runs through every layer, and the head is left out. */
    LOGITS_LAST, /* This is a prompt. */
    LOGITS_ALL,  /* This is a step of decoding, which checks drafts if a stream has several rows. */
};

struct timed_pass {
    size_t streams, rows; /* Each stream has so many rows, and all fit in one batch. */
    size_t depth;         /* So many tokens come before them. */
    enum timed_logits logits;
};

int time_pass(struct model *m, const struct timed_pass *pass, double budget, double *seconds,
              struct trit_error *err);

/* These are seconds. The last two are for one token in one layer. */
struct layer_times {
    double round_trip, decode, prefill;
};

/* Times a few layers of the shape on options->device, in a fraction of a second. A GPU must first
 * pass the self-check of the kernels. */
int time_layers(struct layer_times *out, const struct model_shape *shape,
                const struct model_kernels *kernels, const struct trit_model_options *options,
                struct trit_error *err);

#endif
