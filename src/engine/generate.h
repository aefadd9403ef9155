/* What a reply is to be like, and what is reported of it. generation.h writes one. */
#ifndef TRIT_ENGINE_GENERATE_H
#define TRIT_ENGINE_GENERATE_H

#include "engine/sample/logprobs.h"
#include "engine/sample/sampler.h"
#include "text/grammar/grammar.h"
#include "text/reply/reply.h"

#define GENERATE_UNLIMITED SIZE_MAX /* what -1 converts to */

/* One token of the reply. */
struct generate_step {
    int32_t token;  /* -1 in a last step that only releases text which was held back */
    bool reasoning; /* it belongs to the think block, or is one of its tags */
    struct reply_delta delta;

    /* Only if options.logprobs is set. They are the model's own, before any sampling setting or
     * constraint. A token that was forced on the model has 0, and is its only alternative. */
    float logprob;
    const struct token_score *top; /* the likeliest first */
    size_t n_top;
};

/* Start from generate_defaults(). */
struct generate_options {
    struct sampling sampling;
    struct reply_options reply;
    size_t max_tokens;
    size_t min_tokens; /* no stop token is picked before the reply has this many */
    /* These end the reply as the model's own stop tokens do, even with ignore_eos. */
    const int32_t *stop_token_ids;
    size_t n_stop_token_ids;
    bool ignore_eos; /* stop tokens are never picked, and loops are left to run */
    bool no_calls;   /* the token that opens a tool call is never picked */
    /* After this many tokens of reasoning the block is closed for the model. Whatever the budget,
     * it is closed in time to leave room for an answer under max_tokens and in the context. */
    size_t thinking_budget;
    const char *closing_sentence; /* the last words of such a block; NULL: a default */

    bool may_call_instead; /* A reply that starts with a tool call is free of its grammar. */

    bool logprobs;
    size_t top_logprobs;
};

enum finish_reason {
    FINISH_STOP_TOKEN, /* or the constraint or tools.single_call allows nothing more */
    FINISH_STOP_STRING,
    FINISH_MAX_TOKENS,
    FINISH_CONTEXT_FULL,
    FINISH_CANCELLED,
    FINISH_LOOP, /* the reply kept repeating itself */
};

/* Why a think block was closed for the model. */
enum thought_cut {
    THOUGHT_NOT_CUT,
    THOUGHT_CUT_BY_BUDGET,
    THOUGHT_CUT_FOR_ROOM, /* for the answer, under max_tokens or in the context */
    THOUGHT_CUT_BY_LOOP,
    THOUGHT_CUT_ON_REQUEST,
};

struct generate_result {
    enum finish_reason finish;
    const char *stop_string; /* the one that matched, or NULL */
    size_t tokens;           /* of the reply, with the stop token and forced ones */
    size_t reasoning_tokens; /* of those, in the think block, with its tags */
    enum thought_cut thought_cut;
};

/* Default sampling, a raw reply, and no limits. */
struct generate_options generate_defaults(void);

/* The tokens of reasoning that an effort implies. */
static inline size_t generate_thinking_budget(enum thinking effort)
{
    static const size_t budgets[] = {
        [THINKING_DEFAULT] = GENERATE_UNLIMITED,
        [THINKING_OFF] = 0,
        [THINKING_LOW] = 512,
        [THINKING_MEDIUM] = 2048,
        [THINKING_HIGH] = GENERATE_UNLIMITED,
    };
    return budgets[effort];
}

#endif
