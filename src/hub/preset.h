/* The settings of one reply: the user's, over the catalog's, over those of the model's files. */
#ifndef TRIT_HUB_PRESET_H
#define TRIT_HUB_PRESET_H

#include "base/number.h"
#include "engine/generate.h"
#include "hub/catalog.h"
#include "text/chat.h"

/* What the user asked of the sampler. Whole numbers fit an int, but for the seed. */
struct sampling_overrides {
    struct number temperature, top_k, top_p, min_p;
    struct number repeat_penalty, repeat_last_n, presence_penalty, frequency_penalty;
    struct number seed; /* negative: a random one, as when it is not given */
};

/* Overwrites *s with what the publisher recommends for a reply that `thinks` or does not. `entry`
 * may be NULL. */
void preset_apply_catalog(struct sampling *s, const struct catalog_model *entry, bool thinks);
/* Overwrites the settings that were given, but not the seed. */
void preset_apply_overrides(struct sampling *s, const struct sampling_overrides *overrides);
uint64_t preset_seed(struct number seed);

/* A count of tokens. A negative one means GENERATE_UNLIMITED. */
size_t preset_limit(struct number limit, size_t fallback);
/* What to ask of the chat template: a budget of 0 turns thinking off. */
enum thinking preset_thinking(enum thinking effort, struct number budget);
/* The budget if one was given, else the one that the effort implies. */
size_t preset_thinking_budget(enum thinking effort, struct number budget);

#endif
