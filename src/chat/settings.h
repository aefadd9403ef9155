/* The settings of one reply. Each source overrides those before it: the model's files, the
 * publisher's presets, the operator's defaults and the request. */
#ifndef TRIT_CHAT_SETTINGS_H
#define TRIT_CHAT_SETTINGS_H

#include "base/number.h"
#include "engine/generate_options.h"
#include "text/chat.h"

/* The sampler's numbers. One line here makes a field of requests and presets, and a flag of the
 * program: X(the field's name, its member of struct sampling, INTEGER for an int or REAL for a
 * float, least, most, the flag, its help). */
/* clang-format off */
#define SAMPLING_SETTINGS(X) \
    X(temperature, temperature, REAL, 0, 100, "--temp, --temperature", \
      "Temperature; 0 always takes the likeliest token") \
    X(top_k, top_k, INTEGER, 0, INT32_MAX, "--top-k", \
      "Keep the N likeliest tokens; 0 is off") \
    X(top_p, top_p, REAL, 0, 1, "--top-p", \
      "Keep the likeliest tokens that add up to X; 1 is off") \
    X(min_p, min_p, REAL, 0, 1, "--min-p", \
      "Drop tokens under X times the likeliest; 0 is off") \
    X(repeat_penalty, repeat_penalty, REAL, 0.01, 100, "--repeat-penalty", \
      "Scale down the logits of recent tokens; 1 is off") \
    X(presence_penalty, presence_penalty, REAL, -100, 100, "--presence-penalty", \
      "Subtract X from the logits of recent tokens") \
    X(frequency_penalty, frequency_penalty, REAL, -100, 100, "--frequency-penalty", \
      "Subtract X for each recent use of a token") \
    X(repeat_last_n, penalty_last_n, INTEGER, -1, INT32_MAX, "--repeat-last-n", \
      "How many tokens the penalties count as recent; -1 is all") \
    X(typical_p, typical_p, REAL, 0, 100, "--typical, --typical-p", \
      "Keep the most typical tokens that add up to X; 1 is off") \
    X(top_n_sigma, top_n_sigma, REAL, -100, 100, "--top-nsigma, --top-n-sigma", \
      "Keep tokens within X standard deviations of the likeliest; 0 is off") \
    X(xtc_probability, xtc_probability, REAL, 0, 1, "--xtc-probability", \
      "How often to drop the likeliest tokens; 0 is off") \
    X(xtc_threshold, xtc_threshold, REAL, 0, 1, "--xtc-threshold", \
      "The probability from which a token may be dropped so") \
    X(dry_multiplier, dry_multiplier, REAL, 0, 100, "--dry-multiplier", \
      "Penalize tokens that lengthen a repetition; 0 is off") \
    X(dry_base, dry_base, REAL, 0, 100, "--dry-base", \
      "The factor by which that penalty grows with each token") \
    X(dry_allowed_length, dry_allowed_length, INTEGER, 0, INT32_MAX, "--dry-allowed-length", \
      "The length of a repetition from which it applies") \
    X(dry_penalty_last_n, dry_last_n, INTEGER, -1, INT32_MAX, "--dry-penalty-last-n", \
      "How many tokens it looks back on; -1 is all")
/* clang-format on */

/* What one source asks of the sampler. A zeroed one asks nothing. */
struct sampling_overrides {
#define X(name, ...) struct number name;
    SAMPLING_SETTINGS(X)
#undef X
    struct number seed; /* A negative seed asks for a random one, as no seed does. */
};

/* A line of SAMPLING_SETTINGS, for code that goes through them all. */
struct sampling_setting {
    const char *name;
    /* These are offsets into struct sampling_overrides and struct sampling. */
    size_t override, member;
    bool whole;
    double least, most;
};

/* The table ends with an entry that has no name. */
extern const struct sampling_setting sampling_settings[];

/* What the publisher recommends for a reply that thinks, and for one that does not. Either may be
 * NULL. */
struct sampling_presets {
    const struct sampling_overrides *thinking, *non_thinking;
};

/* What the operator of a server has chosen for requests that do not say. It starts zeroed. */
struct chat_defaults {
    struct sampling_overrides sampling;
    const char *const *dry_breakers; /* NULL: the sampler's own */
    size_t n_dry_breakers;
    enum thinking thinking;
    struct number thinking_budget;
    struct number max_tokens; /* A request may ask for fewer, and gets no more. */
    /* It closes a thought that is cut short. NULL asks for the default. */
    const char *budget_message;
    json_t *variables; /* The template gets these, unless it is NULL. */
};

/* Overwrites the settings that were given, but not the seed. `overrides` may be NULL. */
void sampling_override(struct sampling *s, const struct sampling_overrides *overrides);
/* The seed if one was given and is not negative, and otherwise a random one. */
uint64_t seed_or_random(struct number seed);

/* A count of tokens, or `fallback` if none was given. A negative one means GENERATE_UNLIMITED. */
size_t token_limit(struct number limit, size_t fallback);

/* How a reply thinks. */
struct thinking_plan {
    enum thinking effort; /* The template is asked for this. */
    size_t budget;        /* It counts tokens, or is GENERATE_UNLIMITED. */
};

/* Settles a request's effort and budget against the operator's. A budget of 0 turns thinking off.
 */
struct thinking_plan thinking_plan_of(enum thinking effort, struct number budget,
                                      const struct chat_defaults *defaults);

#endif
