/* Picks a reply's next token: the sampler, behind the grammar's mask and the rules for stopping. */
#ifndef TRIT_ENGINE_PICKER_H
#define TRIT_ENGINE_PICKER_H

#include "compute/backend.h"
#include "engine/generate_options.h"

/* What the host has of a row of logits. If `all` is NULL, the selection holds what the picker said
 * that it needs. */
struct host_logits {
    const float *all;
    const struct selection *selection;
};

/* All that a reply is made from. What it points to must outlive the reply. */
struct reply_setup {
    const struct generate_options *options;
    const struct tokenizer *tokenizer;
    size_t vocabulary, context;
    const int32_t *prompt; /* The penalties see these at the start; the prompt's tail will do. */
    size_t n_prompt;
    size_t position; /* The reply's first token has this index in the sequence. */
    size_t choice;   /* It is added to the seed. */
    /* NULL, or a fresh matcher, which governs all that follows the thinking. */
    struct matcher *constraint;
    struct matcher *calls; /* This is NULL, or a fresh matcher that governs each tool call. */
};

/* It starts zeroed, and is freed even after a failure. */
struct picker {
    const struct generate_options *options;
    const struct tokenizer *tokenizer;
    size_t vocabulary, position;
    struct sampler *sampler;
    struct matcher *constraint; /* It is dropped if the model calls a tool instead. */
    struct matcher *calls;
    bool answering;  /* The constraint has taken more than white space. */
    size_t accepted; /* The reply has this many tokens. */
    float *masked;   /* A row of logits is made here when it is first needed. */
};

int picker_init(struct picker *p, const struct reply_setup *setup, struct trit_error *err);
void picker_free(struct picker *p);

/* Whether the token is one of the model's stop tokens or of the request's. */
bool picker_is_stop(const struct picker *p, int32_t token);
/* Whether a grammar governs the reply's next token. */
bool picker_is_constrained(const struct picker *p, const struct reply *reply);
/* What the next pick needs of its row, as far as can be told beforehand. */
struct sampler_needs picker_needs(const struct picker *p, const struct reply *reply);

/* Sets *token, and moves the constraint past it. If the row's selection is not enough, *token is
 * SAMPLER_NEEDS_ROW and nothing has changed. */
int picker_pick(struct picker *p, const struct reply *reply, struct host_logits row, int32_t *token,
                struct trit_error *err);
/* Notes a token, picked or forced, whose `text` the reply has just been fed. */
int picker_accept(struct picker *p, const struct reply *reply, int32_t token, struct span text,
                  struct trit_error *err);
/* Shows the constraint text that it did not pick, if it allows that. *taken says whether it did. */
int picker_take_text(struct picker *p, struct span text, bool *taken, struct trit_error *err);

#endif
