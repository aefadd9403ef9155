#include "chat/settings.h"

#include "base/os/os.h"

#define IS_WHOLE_INTEGER true
#define IS_WHOLE_REAL false
#define SETTING(name, member, kind, least, most, ...) \
    {#name,                                           \
     offsetof(struct sampling_overrides, name),       \
     offsetof(struct sampling, member),               \
     IS_WHOLE_##kind,                                 \
     least,                                           \
     most},

const struct sampling_setting sampling_settings[] = {SAMPLING_SETTINGS(SETTING){0}};

void sampling_override(struct sampling *s, const struct sampling_overrides *overrides)
{
    for (const struct sampling_setting *row = sampling_settings; overrides && row->name; row++) {
        const struct number *number = (const void *)((const char *)overrides + row->override);
        void *member = (char *)s + row->member;
        if (number->given && row->whole)
            *(int *)member = (int)number->value;
        else if (number->given)
            *(float *)member = (float)number->value;
    }
}

uint64_t seed_or_random(struct number seed)
{
    if (number_or(seed, -1) >= 0)
        return (uint64_t)seed.value;
    uint64_t random;
    return os_random(&random, sizeof random, NULL) ? (uint64_t)(clock_seconds() * 1e9) : random;
}

size_t token_limit(struct number limit, size_t fallback)
{
    return !limit.given ? fallback : limit.value < 0 ? GENERATE_UNLIMITED : (size_t)limit.value;
}

/* Only a request for less thought than the model would give has a budget. Published scores are
 * taken without one. */
static size_t budget_of_effort(enum thinking effort)
{
    switch (effort) {
    case THINKING_OFF:
        return 0;
    case THINKING_LOW:
        return 512;
    case THINKING_MEDIUM:
        return 2048;
    default:
        return GENERATE_UNLIMITED;
    }
}

/* The operator's budget yields to a request for a low or a high effort, and does not turn off
 * thinking that a request has turned on. */
struct thinking_plan thinking_plan_of(enum thinking effort, struct number budget,
                                      const struct chat_defaults *defaults)
{
    bool ordinary = effort == THINKING_ON || effort == THINKING_MEDIUM;
    if (effort == THINKING_DEFAULT || (ordinary && defaults->thinking_budget.value != 0))
        budget = number_first(budget, defaults->thinking_budget);
    if (effort == THINKING_DEFAULT || (effort == THINKING_ON && defaults->thinking > THINKING_ON))
        effort = defaults->thinking;
    size_t tokens = token_limit(budget, budget_of_effort(effort));
    return (struct thinking_plan){tokens ? effort : THINKING_OFF, tokens};
}
