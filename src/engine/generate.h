/* The loop that writes a reply: pick a token, report its text, run the model on it. */
#ifndef TRIT_ENGINE_GENERATE_H
#define TRIT_ENGINE_GENERATE_H

#include "engine/sample/logprobs.h"
#include "engine/sample/sampler.h"
#include "text/grammar/grammar.h"
#include "text/reply/reply.h"

#define GENERATE_UNLIMITED SIZE_MAX /* what -1 converts to */

/* One token of the reply, valid during the callback. */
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

enum generate_verdict {
    GENERATE_GO_ON,
    GENERATE_END_THINKING, /* as if the budget were spent; it need be said only once */
    GENERATE_CANCEL,
};

/* Start from generate_defaults(). */
struct generate_options {
    /* What the session holds, for the penalties; its tail will do, or nothing. */
    const int32_t *prompt;
    size_t n_prompt;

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

    /* NULL, or a fresh matcher, which the caller frees. It governs all that follows the thinking.
     */
    struct matcher *constraint;
    bool may_call_instead; /* a reply that starts with a tool call is free of it */

    bool logprobs;
    size_t top_logprobs;

    /* Called for every token, also when it released nothing. May be NULL. */
    enum generate_verdict (*on_token)(void *user, const struct generate_step *step);
    void *user;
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
    /* How many of them the model ran on, which the session now holds; never the last. The
     * decoding speed is evaluated / seconds. */
    size_t evaluated;
    double seconds;
};

/* Default sampling, a raw reply, and no limits. */
struct generate_options generate_defaults(void);
/* The same for the reply to a rendered conversation, whose tokens it borrows. */
struct generate_options generate_after(const struct chat_prompt *prompt);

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

/* Continues a session whose prompt has been prefilled. A cancellation or a full context is a
 * finish reason, not an error. The counts in *result are also right after an error. */
int generate(struct trit_session *session, const struct generate_options *options,
             struct generate_result *result, struct trit_error *err);

#endif
