/* One reply in the making, as a step function: given a row of logits, it picks a token, reports its
 * text, and says which tokens the model must run next. It knows nothing of passes or threads. */
#ifndef TRIT_ENGINE_GENERATION_H
#define TRIT_ENGINE_GENERATION_H

#include "engine/picker.h"

struct generation;

/* Takes every token of the reply, even one that released no text. A failure ends the reply. */
struct token_sink {
    int (*take)(void *user, const struct generate_step *step, struct trit_error *err);
    void *user;
};

int generation_new(struct generation **out, const struct reply_setup *setup, struct token_sink sink,
                   struct trit_error *err);
/* NULL is ignored. */
void generation_free(struct generation *g);

/* What the next step needs of its row, as far as can be told beforehand. */
struct sampler_needs generation_needs(const struct generation *g);

struct step_outcome {
    enum {
        STEP_WANTS_PASS,  /* The next step takes the logits that follow these tokens. */
        STEP_WANTS_ROW,   /* Nothing has changed, and the step is to be repeated with `all`. */
        STEP_ENDED_REPLY, /* The result is final. The last token is never run. */
    } kind;
    const int32_t *tokens; /* There is one, unless tokens were forced on the model. */
    size_t count;
};

/* `row` follows the prompt and all of the reply so far. After a failure only the result's counts
 * may be used. */
int generation_step(struct generation *g, struct host_logits row, struct step_outcome *out,
                    struct trit_error *err);
/* Closes the think block in the next step, as if its budget were spent. */
void generation_end_thinking(struct generation *g);
/* Ends the reply between two steps, and releases the text that was held back. */
int generation_stop(struct generation *g, enum finish_reason reason, struct trit_error *err);

const struct generate_result *generation_result(const struct generation *g);

#endif
