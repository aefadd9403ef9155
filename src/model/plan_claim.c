/* A plan records which tensors have been given a use, so that it can refuse any that has none. */
#include <stdio.h>

#include "model/plan.h"

enum { FULL_NAME_SIZE = 640 };

const struct tensor *plan_claim(struct model_plan *plan, const char *stem, const char *suffix)
{
    char name[FULL_NAME_SIZE];
    snprintf(name, sizeof name, "%s%s", stem, suffix);
    const struct tensor *t = tensor_find(plan->tensors, name);
    if (t)
        plan->claimed[t - plan->tensors->items] = true;
    return t;
}
