/* Choosing the device of a model. "auto" takes the one that would answer a usual request soonest.
 */
#ifndef TRIT_MODEL_PLACEMENT_CHOICE_H
#define TRIT_MODEL_PLACEMENT_CHOICE_H

#include "model/model.h"

/* Chooses as options->device says. Unless `only` is NULL, no other GPU is considered, and that one
 * is not asked again for its memory. It fails only for want of memory. */
int device_choose(struct device_choice *out, const struct checkpoint *c,
                  const struct trit_model_options *options, const struct device *only,
                  struct trit_error *err);

/* Loads the model on the device of that choice, or with NULL of a new one. A GPU must pass the
 * self-check each time. If one that "auto" chose does not, another device takes its place. */
int device_load_model(struct model **out, const struct checkpoint *c,
                      const struct trit_model_options *options, const struct device_choice *choice,
                      struct trit_error *err);

#endif
