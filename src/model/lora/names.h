/* What the name of an adapter's tensor says about it. */
#ifndef TRIT_MODEL_LORA_NAMES_H
#define TRIT_MODEL_LORA_NAMES_H

#include "model/plan.h"

enum lora_part { LORA_OTHER, LORA_A, LORA_B, LORA_COPY /* of the model's own matrix */ };
enum lora_place { LORA_NOWHERE, LORA_MODEL, LORA_DRAFTER, LORA_TOWER };

struct lora_name {
    enum lora_part part;
    enum lora_place place;
    size_t weight; /* In LORA_MODEL, this is the index of a matrix in the plan. */
};

struct lora_name lora_name_parse(const struct checkpoint *c, const char *name, bool peft);
/* Returns the module of a PEFT tensor, as its configuration's patterns see it. */
struct span lora_name_module(const char *name);

#endif
