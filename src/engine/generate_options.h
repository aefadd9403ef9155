/* The options of a reply, and the steps and the result that generation.h reports of it. */
#ifndef TRIT_ENGINE_GENERATE_OPTIONS_H
#define TRIT_ENGINE_GENERATE_OPTIONS_H

#include "engine/sample/logprobs.h"
#include "engine/sample/sampler.h"
#include "text/grammar/grammar.h"
#include "text/reply/reply.h"

#define GENERATE_UNLIMITED SIZE_MAX /* A limit of -1 converts to this. */

/* One token of the reply. */
struct generate_step {
    int32_t token;  /* It is -1 in a last step that only releases text which was held back. */
    bool reasoning; /* The token belongs to the think block, or is one of its tags. */
    struct reply_delta delta;

    /* These are filled only if options.logprobs is set. They are the model's own, before any
     * sampling setting or constraint. A token that was forced on the model has 0, and is its only
     * alternative. */
    float logprob;
    const struct token_score *top; /* The likeliest comes first. */
    size_t n_top;
};

/* Start from generate_defaults(). */
struct generate_options {
    struct sampling sampling;
    struct reply_options reply;
    size_t max_tokens;
    size_t min_tokens; /* No stop token is picked before the reply has this many. */
    /* These end the reply as the model's own stop tokens do, even with ignore_eos. */
    const int32_t *stop_token_ids;
    size_t n_stop_token_ids;
    bool ignore_eos; /* Stop tokens are never picked, and loops are left to run. */
    bool no_calls;   /* The token that opens a tool call is never picked. */
    /* After this many tokens of reasoning the block is closed for the model. Whatever the budget,
     * it is closed in time to leave room for an answer under max_tokens and in the context. */
    size_t thinking_budget;
    const char *closing_sentence; /* Such a block ends with this, or a default if it is NULL. */

    bool may_call_instead; /* A reply that starts with a tool call is free of its grammar. */

    bool logprobs;
    size_t top_logprobs;
};

enum finish_reason {
    FINISH_STOP_TOKEN, /* It also ends a reply to which a grammar or single_call allows no more. */
    FINISH_STOP_STRING,
    FINISH_MAX_TOKENS,
    FINISH_CONTEXT_FULL,
    FINISH_CANCELLED,
    FINISH_LOOP, /* The reply kept repeating itself. */
};

/* Why a think block was closed for the model. */
enum thought_cut {
    THOUGHT_NOT_CUT,
    THOUGHT_CUT_BY_BUDGET,
    THOUGHT_CUT_FOR_ROOM, /* The answer needed the rest of max_tokens or of the context. */
    THOUGHT_CUT_BY_LOOP,
    THOUGHT_CUT_ON_REQUEST,
};

struct generate_result {
    enum finish_reason finish;
    const char *stop_string; /* This is the one that matched, or NULL. */
    size_t tokens;           /* The count includes the stop token and forced tokens. */
    size_t reasoning_tokens; /* This many of them are the think block and its tags. */
    enum thought_cut thought_cut;
};

/* The defaults are those of sampling, a raw reply, and no limits. */
static inline struct generate_options generate_defaults(void)
{
    return (struct generate_options){
        .sampling = sampling_defaults(),
        .max_tokens = GENERATE_UNLIMITED,
        .thinking_budget = GENERATE_UNLIMITED,
    };
}

/* Returns the tokens of reasoning that an effort implies. */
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
