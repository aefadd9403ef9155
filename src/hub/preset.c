#include "hub/preset.h"

#include "base/os/os.h"

void preset_apply_catalog(struct sampling *s, const struct catalog_model *entry, bool thinks)
{
    const struct catalog_sampling *profile = NULL;
    if (entry)
        profile = thinks ? entry->thinking : entry->non_thinking;
    if (!profile)
        return;
    s->temperature = profile->temperature;
    s->top_k = profile->top_k;
    s->top_p = profile->top_p;
    s->min_p = profile->min_p;
    s->presence_penalty = profile->presence_penalty;
    s->repeat_penalty = profile->repeat_penalty;
    if (profile->penalty_last_n)
        s->penalty_last_n = profile->penalty_last_n;
}

void preset_apply_overrides(struct sampling *s, const struct sampling_overrides *overrides)
{
    s->temperature = (float)number_or(overrides->temperature, s->temperature);
    s->top_k = (int)number_or(overrides->top_k, s->top_k);
    s->top_p = (float)number_or(overrides->top_p, s->top_p);
    s->min_p = (float)number_or(overrides->min_p, s->min_p);
    s->repeat_penalty = (float)number_or(overrides->repeat_penalty, s->repeat_penalty);
    s->presence_penalty = (float)number_or(overrides->presence_penalty, s->presence_penalty);
    s->frequency_penalty = (float)number_or(overrides->frequency_penalty, s->frequency_penalty);
    s->penalty_last_n = (int)number_or(overrides->repeat_last_n, s->penalty_last_n);
}

uint64_t preset_seed(struct number seed)
{
    if (number_or(seed, -1) >= 0)
        return (uint64_t)seed.value;
    uint64_t random;
    return os_random(&random, sizeof random, NULL) ? (uint64_t)(clock_seconds() * 1e9) : random;
}

size_t preset_limit(struct number limit, size_t fallback)
{
    return !limit.given ? fallback : limit.value < 0 ? GENERATE_UNLIMITED : (size_t)limit.value;
}

enum thinking preset_thinking(enum thinking effort, struct number budget)
{
    return budget.given && budget.value == 0 ? THINKING_OFF : effort;
}

size_t preset_thinking_budget(enum thinking effort, struct number budget)
{
    return preset_limit(budget, generate_thinking_budget(effort));
}
