/* How well a model predicts a text, and how far it strays from another model that does. */
#ifndef TRIT_TOOLS_PERPLEXITY_PERPLEXITY_H
#define TRIT_TOOLS_PERPLEXITY_PERPLEXITY_H

#include "base/json.h"

/* This sums up a quantity that is measured at each scored token. It starts zeroed. */
struct perplexity_tally {
    size_t count;
    double mean, squares, max; /* `squares` sums the squared distances from the mean */
};

/* Returns the standard error of the mean, were the tokens independent. */
double tally_error(const struct perplexity_tally *t);

/* All are in nats. Without a base only `loss` is filled in. */
struct perplexity {
    size_t windows, window; /* There were so many windows, of up to so many tokens. */
    struct perplexity_tally loss, base_loss; /* minus the log-probability of the text's token */
    struct perplexity_tally divergence;      /* KL(base || model), over the whole vocabulary */
    struct perplexity_tally agreement; /* 1 where both have the same likeliest token, else 0 */
};

struct perplexity_options {
    struct trit_model *model, *base; /* The base may be NULL. */
    size_t window;                   /* 0 is the default. The contexts may make it smaller. */
    size_t max_windows;              /* 0 is no limit. */
    struct trit_progress progress;   /* This counts the tokens of the text. */
};

/* Cuts the text into windows that do not overlap, and scores each token but a window's first. */
int perplexity_measure(struct perplexity *out, struct span text, const struct perplexity_options *o,
                       struct trit_error *err);
/* Returns NULL if memory ran out. */
json_t *perplexity_json(const struct perplexity *p);

#endif
