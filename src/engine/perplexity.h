/* How well a model predicts a text, and how far it strays from another model that does. */
#ifndef TRIT_ENGINE_PERPLEXITY_H
#define TRIT_ENGINE_PERPLEXITY_H

#include "base/error.h"

/* Of a quantity that is measured at each scored token. Starts zeroed. */
struct perplexity_tally {
    size_t count;
    double mean, squares, max; /* `squares` sums the squared distances from the mean */
};

/* The standard error of the mean, were the tokens independent. */
double tally_error(const struct perplexity_tally *t);

/* All in nats. Without a base only `loss` is filled in. */
struct perplexity {
    size_t windows;
    struct perplexity_tally loss, base_loss; /* minus the log-probability of the text's token */
    struct perplexity_tally divergence;      /* KL(base || model), over the whole vocabulary */
    struct perplexity_tally agreement; /* 1 where both have the same likeliest token, else 0 */
};

struct perplexity_job {
    struct trit_model *model, *base; /* the base may be NULL */
    const int32_t *tokens;
    size_t count;
    size_t window;                 /* tokens that a session holds at most; from 2 */
    size_t max_windows;            /* 0: no limit */
    int32_t bos;                   /* starts each window, unless it is negative */
    struct trit_progress progress; /* tokens of the text */
};

/* Cuts the text into windows that do not overlap, and scores each token but a window's first. */
int perplexity_measure(struct perplexity *out, const struct perplexity_job *job,
                       struct trit_error *err);

#endif
