/* Turns the final states of a pass into the vectors of the tasks that embed a text. */
#ifndef TRIT_ENGINE_POOLING_H
#define TRIT_ENGINE_POOLING_H

#include "engine/task.h"

/* It starts zeroed, and is freed even after a failure. */
struct pooling {
    size_t width;
    float **states; /* This is what pass.states points to. */
    float *rows;    /* Each row of a batch has one here, which takes no memory until it is used. */
};

int pooling_init(struct pooling *p, const struct model *m, struct trit_error *err);
void pooling_free(struct pooling *p);

/* Has the pass give the states that its tasks need, if they need any. */
void pooling_request(struct pooling *p, struct task *const *tasks, struct pass *pass);
/* After the pass, adds the segment's states to the task's vector. They are added in the order of
 * their positions, so the way in which a text is cut into segments changes no bit. */
void pooling_add(const struct pooling *p, struct task *t, const struct segment *segment);

#endif
