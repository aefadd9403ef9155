#include "cli/settings.h"

#include <math.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/clock.h"

static const struct {
    enum thinking effort;
    size_t budget;
} think_modes[] = {
    [THINK_AUTO] = {THINKING_DEFAULT, 2048},  [THINK_OFF] = {THINKING_OFF, 0},
    [THINK_ON] = {THINKING_MEDIUM, 2048},     [THINK_LOW] = {THINKING_LOW, 512},
    [THINK_MEDIUM] = {THINKING_MEDIUM, 2048}, [THINK_HIGH] = {THINKING_HIGH, 8192},
};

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

enum thinking settings_thinking(const struct speaker *s)
{
    return s->budget.given && !s->budget.value ? THINKING_OFF : think_modes[s->think].effort;
}

static double or_else(struct number flag, double fallback)
{
    return flag.given ? flag.value : fallback;
}

/* A negative flag means no limit. */
static size_t limit_or_else(struct number flag, size_t fallback)
{
    return !flag.given ? fallback : flag.value < 0 ? GENERATE_UNLIMITED : (size_t)flag.value;
}

static uint64_t random_seed(void)
{
    uint64_t seed;
    return getentropy(&seed, sizeof seed) ? (uint64_t)(clock_seconds() * 1e9) : seed;
}

static void apply_profile(struct sampling *s, const struct catalog_sampling *profile)
{
    s->temperature = profile->temperature;
    s->top_k = profile->top_k;
    s->top_p = profile->top_p;
    s->min_p = profile->min_p;
    s->presence_penalty = profile->presence_penalty;
    s->repeat_penalty = profile->repeat_penalty;
    if (profile->penalty_last_n)
        s->penalty_last_n = profile->penalty_last_n;
}

static void apply_flags(struct sampling *s, const struct options *o)
{
    s->temperature = (float)or_else(o->temperature, s->temperature);
    s->top_k = (int)or_else(o->top_k, s->top_k);
    s->top_p = (float)or_else(o->top_p, s->top_p);
    s->min_p = (float)or_else(o->min_p, s->min_p);
    s->repeat_penalty = (float)or_else(o->repeat_penalty, s->repeat_penalty);
    s->presence_penalty = (float)or_else(o->presence_penalty, s->presence_penalty);
    s->frequency_penalty = (float)or_else(o->frequency_penalty, s->frequency_penalty);
    s->penalty_last_n = (int)or_else(o->repeat_last_n, s->penalty_last_n);
    s->seed = or_else(o->seed, -1) < 0 ? random_seed() : (uint64_t)o->seed.value;
}

struct generate_options settings_for(const struct speaker *s, const struct chat_prompt *prompt)
{
    const struct options *o = s->o;
    const struct catalog_model *entry = s->source.entry;
    const struct catalog_sampling *profile = NULL;
    if (entry)
        profile = prompt->thinks ? entry->thinking : entry->non_thinking;

    struct generate_options g = generate_defaults();
    g.sampling = s->sampling;
    if (profile)
        apply_profile(&g.sampling, profile);
    apply_flags(&g.sampling, o);
    g.sampling.biases = s->biases;
    g.sampling.n_biases = o->logit_bias.count;

    g.prompt = prompt->tokens.ids;
    g.n_prompt = prompt->tokens.count;
    g.reply.mode = o->raw ? REPLY_RAW : prompt->in_think ? REPLY_THINKING : REPLY_CHAT;
    g.reply.stop_strings = o->stop.items;
    g.reply.n_stop_strings = o->stop.count;
    g.ignore_eos = o->ignore_eos;
    g.max_tokens = limit_or_else(o->predict, GENERATE_UNLIMITED);
    g.thinking_budget = limit_or_else(s->budget, think_modes[s->think].budget);
    return g;
}
