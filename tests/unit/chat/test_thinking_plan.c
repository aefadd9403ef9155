/* How a request's effort and budget are settled against the operator's. */
#include "unit.h"

#include "chat/settings.h"

#define NONE GENERATE_UNLIMITED
#define UNSET    \
    {            \
        false, 0 \
    }
#define SET(tokens)  \
    {                \
        true, tokens \
    }

static void settles_effort_and_budget(void **state)
{
    (void)state;
    static const struct {
        struct {
            enum thinking effort;
            struct number budget;
        } request, operators;
        struct thinking_plan plan;
    } cases[] = {
        {{THINKING_DEFAULT, UNSET}, {THINKING_DEFAULT, UNSET}, {THINKING_DEFAULT, NONE}},
        {{THINKING_ON, UNSET}, {THINKING_DEFAULT, UNSET}, {THINKING_ON, NONE}},
        {{THINKING_HIGH, UNSET}, {THINKING_DEFAULT, UNSET}, {THINKING_HIGH, NONE}},
        {{THINKING_MEDIUM, UNSET}, {THINKING_DEFAULT, UNSET}, {THINKING_MEDIUM, 2048}},
        {{THINKING_LOW, UNSET}, {THINKING_DEFAULT, UNSET}, {THINKING_LOW, 512}},
        {{THINKING_LOW, SET(-1)}, {THINKING_DEFAULT, UNSET}, {THINKING_LOW, NONE}},
        {{THINKING_HIGH, SET(0)}, {THINKING_DEFAULT, UNSET}, {THINKING_OFF, 0}},
        {{THINKING_DEFAULT, UNSET}, {THINKING_LOW, UNSET}, {THINKING_LOW, 512}},
        {{THINKING_ON, UNSET}, {THINKING_LOW, UNSET}, {THINKING_LOW, 512}},
        {{THINKING_ON, UNSET}, {THINKING_OFF, UNSET}, {THINKING_ON, NONE}},
        {{THINKING_DEFAULT, UNSET}, {THINKING_DEFAULT, SET(0)}, {THINKING_OFF, 0}},
        {{THINKING_ON, UNSET}, {THINKING_DEFAULT, SET(0)}, {THINKING_ON, NONE}},
        {{THINKING_ON, UNSET}, {THINKING_DEFAULT, SET(99)}, {THINKING_ON, 99}},
        {{THINKING_ON, SET(7)}, {THINKING_DEFAULT, SET(99)}, {THINKING_ON, 7}},
        {{THINKING_HIGH, UNSET}, {THINKING_DEFAULT, SET(99)}, {THINKING_HIGH, NONE}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct chat_defaults defaults = {.thinking = cases[i].operators.effort,
                                               .thinking_budget = cases[i].operators.budget};
        const struct thinking_plan plan =
            thinking_plan_of(cases[i].request.effort, cases[i].request.budget, &defaults);
        if (plan.effort != cases[i].plan.effort || plan.budget != cases[i].plan.budget)
            fail_msg("case %zu: effort %d, budget %zu", i, (int)plan.effort, plan.budget);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(settles_effort_and_budget)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
