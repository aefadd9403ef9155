#include "cli/settings.h"

#include <math.h>
#include <string.h>

int settings_parse_bias(struct logit_bias *out, const char *text, struct trit_error *err)
{
    struct span id = {text, strcspn(text, "+-")};
    struct span amount = {text + id.size, strlen(text + id.size)};
    double token, bias = -INFINITY;
    if (!parse_number(id, true, &token) || token > INT32_MAX ||
        !(span_equals(amount, "-inf") || (parse_number(amount, false, &bias) && fabs(bias) < 1e30)))
        return fail(err, TRIT_E_ARGUMENT,
                    "--logit-bias: '%.64s' is not a token and a bias, as in 15043+1.5 or 15043-inf",
                    text);
    *out = (struct logit_bias){(int32_t)token, (float)bias};
    return 0;
}

enum thinking settings_effort(enum think think)
{
    static const enum thinking efforts[] = {
        [THINK_AUTO] = THINKING_DEFAULT,  [THINK_OFF] = THINKING_OFF,
        [THINK_ON] = THINKING_ON,         [THINK_LOW] = THINKING_LOW,
        [THINK_MEDIUM] = THINKING_MEDIUM, [THINK_HIGH] = THINKING_HIGH,
    };
    return efforts[think];
}

enum thinking settings_thinking(const struct run_state *s)
{
    return thinking_plan_of(settings_effort(s->think), s->budget, &(struct chat_defaults){0})
        .effort;
}

struct generate_options settings_for(const struct run_state *s, const struct chat_prompt *prompt)
{
    const struct options *o = s->o;
    struct generate_options g = generate_after(prompt);
    g.sampling = s->sampling;
    struct sampling_presets presets = catalog_presets(s->source.entry);
    sampling_override(&g.sampling, prompt->thinks ? presets.thinking : presets.non_thinking);
    sampling_override(&g.sampling, &o->sampling);
    g.sampling.seed = seed_or_random(o->sampling.seed);
    g.sampling.biases = s->biases;
    g.sampling.n_biases = o->logit_bias.count;

    if (o->raw)
        g.reply.mode = REPLY_RAW;
    g.reply.stop_strings = o->stop.items;
    g.reply.n_stop_strings = o->stop.count;
    g.ignore_eos = o->ignore_eos;
    g.max_tokens = token_limit(o->predict, GENERATE_UNLIMITED);
    g.thinking_budget =
        thinking_plan_of(settings_effort(s->think), s->budget, &(struct chat_defaults){0}).budget;
    return g;
}
