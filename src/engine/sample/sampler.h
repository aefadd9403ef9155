/* Picks the next token from the logits.
 *
 * The steps and their order are llama.cpp's: bias, penalties, top-k, top-p, min-p, temperature.
 * Tokens whose logits are equal pass or fail a filter together. */
#ifndef TRIT_ENGINE_SAMPLE_SAMPLER_H
#define TRIT_ENGINE_SAMPLE_SAMPLER_H

#include "model/checkpoint.h"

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

    float repeat_penalty;    /* 1: off */
    float presence_penalty;  /* 0: off */
    float frequency_penalty; /* 0: off */
    int penalty_last_n;      /* how many tokens the penalties look back on; -1: all */

    const struct logit_bias *biases;
    size_t n_biases;
    uint64_t seed; /* every value is a seed: the caller supplies any randomness */
};

/* llama.cpp's defaults, with seed 0. */
struct sampling sampling_defaults(void);
/* Overwrites the settings that the model's files recommend, and leaves the others. */
int sampling_from_checkpoint(struct sampling *s, const struct checkpoint *checkpoint,
                             struct trit_error *err);
/* TRIT_E_ARGUMENT, naming a setting that is out of range. */
int sampling_check(const struct sampling *s, struct trit_error *err);

struct sampler;

/* The sampler will accept at most `context` tokens. Nothing is allocated after this call. */
int sampler_new(struct sampler **out, const struct sampling *settings, size_t vocabulary,
                size_t context, struct trit_error *err);
void sampler_free(struct sampler *s);

/* Rules a token out for good, whatever its bias. */
void sampler_forbid(struct sampler *s, int32_t token);
/* Shows the penalties one more token of the sequence, the prompt's included. */
void sampler_accept(struct sampler *s, int32_t token);
/* The token for index `position` of the sequence. The randomness depends only on the seed and the
 * position. NaN counts as minus infinity; the result is -1 if that leaves no token. */
int32_t sampler_pick(struct sampler *s, const float *logits, size_t position);

#endif
