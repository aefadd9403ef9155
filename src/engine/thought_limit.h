/* Decides when a think block is closed for the model, and holds the tokens that close it. */
#ifndef TRIT_ENGINE_THOUGHT_LIMIT_H
#define TRIT_ENGINE_THOUGHT_LIMIT_H

#include "engine/generate_options.h"

/* It starts zeroed, and is freed even after a failure. */
struct thought_limit {
    size_t reply_limit;         /* The whole reply may have this many tokens, */
    size_t budget;              /* and its reasoning this many. */
    enum thought_cut reason;    /* This is why the budget is what it is. */
    struct token_list closing;  /* These end reasoning that the model would go on with. */
    struct token_list bare_tag; /* These end reasoning that the model has finished. */
};

int thought_limit_init(struct thought_limit *t, const struct tokenizer *tokenizer,
                       const struct generate_options *options, size_t reply_limit,
                       struct trit_error *err);
void thought_limit_free(struct thought_limit *t);

/* Lowers the budget to what has been `spent`. */
void thought_limit_reach(struct thought_limit *t, size_t spent, enum thought_cut reason);
/* Returns why the block must be closed now, or THOUGHT_NOT_CUT. */
enum thought_cut thought_limit_check(const struct thought_limit *t, const struct reply *reply,
                                     const struct generate_result *so_far);
/* Replaces `bare_tag` with the last `size` bytes of the tag, for a model that wrote the others. */
int thought_limit_cut_tag(struct thought_limit *t, const struct tokenizer *tokenizer, size_t size,
                          struct trit_error *err);

#endif
