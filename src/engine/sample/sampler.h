/* Picks the next token from the logits.
 *
 * The steps and their order are llama.cpp's: bias, penalties, DRY, top-n-sigma, top-k, typical,
 * top-p, min-p, XTC, temperature. Tokens whose logits are equal pass or fail a filter together.
 * Samplers share nothing that changes, so each may run on a thread of its own. */
#ifndef TRIT_ENGINE_SAMPLE_SAMPLER_H
#define TRIT_ENGINE_SAMPLE_SAMPLER_H

#include "model/checkpoint.h"
#include "text/tokenizer/tokenizer.h"

enum { DRY_MAX_BREAKERS = 256, DRY_MAX_BREAKER_SIZE = 256 };

struct logit_bias {
    int32_t token;
    float bias; /* -INFINITY forbids the token */
};

/* Start from sampling_defaults(). */
struct sampling {
    float temperature; /* 0: the likeliest token */
    int top_k;         /* 0: off */
    float top_p;       /* 1: off */
    float min_p;       /* 0: off */
    float typical_p;   /* 1 or more: off */
    float top_n_sigma; /* 0 or less: off */

    /* With this probability, XTC keeps only the least likely of the tokens that reach the
     * threshold. */
    float xtc_probability; /* 0 or less: off */
    float xtc_threshold;   /* A value above 0.5 turns XTC off. */

    float repeat_penalty;    /* 1: off */
    float presence_penalty;  /* 0: off */
    float frequency_penalty; /* 0: off */
    int penalty_last_n; /* The penalties look back on this many tokens, or on all if it is -1. */

    /* DRY takes multiplier * base^(n - allowed_length) from the logit of a token that would extend
     * a repeat of n tokens, if n is at least the allowed length. No repeat spans a breaker. */
    float dry_multiplier; /* 0: off */
    float dry_base;       /* A value below 1 asks for the default. */
    int dry_allowed_length;
    int dry_last_n; /* DRY looks back on this many tokens, or on all if it is -1. */
    const char *const *dry_breakers;
    size_t n_dry_breakers;

    const struct logit_bias *biases;
    size_t n_biases;
    uint64_t seed; /* Every value is a seed: the caller supplies any randomness. */
};

/* Returns llama.cpp's defaults, with seed 0. */
struct sampling sampling_defaults(void);
/* Overwrites the settings that the model's files recommend, and leaves the others. */
int sampling_from_checkpoint(struct sampling *s, const struct checkpoint *checkpoint,
                             struct trit_error *err);
/* TRIT_E_ARGUMENT, naming a setting that is out of range. */
int sampling_check(const struct sampling *s, struct trit_error *err);

struct sampler;

/* The sampler will accept at most `context` tokens. It copies the settings, and allocates nothing
 * after this call. The tokenizer must outlive it, and may be NULL if DRY is off. */
int sampler_new(struct sampler **out, const struct sampling *settings,
                const struct tokenizer *tokenizer, size_t vocabulary, size_t context,
                struct trit_error *err);
void sampler_free(struct sampler *s);
/* The most memory that such a sampler holds. */
size_t sampler_bytes(const struct sampling *settings, size_t vocabulary, size_t context);

/* Rules a token out for good, whatever its bias. */
void sampler_forbid(struct sampler *s, int32_t token);
/* Shows the penalties one more token of the sequence, the prompt's included. */
void sampler_accept(struct sampler *s, int32_t token);
/* The token for index `position` of the sequence. The randomness depends only on the seed and the
 * position. NaN counts as minus infinity; the result is -1 if that leaves no token. */
int32_t sampler_pick(struct sampler *s, const float *logits, size_t position);

/* Picking without the whole row, which is costly to read back from a GPU. */

enum { SAMPLER_MAX_TOP = 256, SAMPLER_MAX_NAMED = 256, SAMPLER_NEEDS_ROW = -2 };

/* What a sampler needs of each row. It does not change while the sampler lives. */
struct sampler_needs {
    size_t n_top; /* It needs this many of the largest logits, or the whole row if this is 0. */
    const int32_t *named; /* It needs these tokens too, since a bias may raise them. */
    size_t n_named;
};

struct sampler_candidates {
    /* No other token of the row has a larger logit than any of these. Their order is free. */
    const int32_t *top_tokens;
    const float *top_logits;
    size_t n_top;
    const float *named_logits; /* They are in the order of sampler_needs.named. */
};

struct sampler_needs sampler_needs(const struct sampler *s);
/* Returns what sampler_pick would for the whole row, or SAMPLER_NEEDS_ROW if a token that is not
 * among the candidates could matter. */
int32_t sampler_pick_among(struct sampler *s, const struct sampler_candidates *candidates,
                           size_t position);

#endif
