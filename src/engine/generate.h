/* The loop that writes a reply: pick a token, report its text, run the model on it. */
#ifndef TRIT_ENGINE_GENERATE_H
#define TRIT_ENGINE_GENERATE_H

#include "engine/sampler.h"
#include "text/reply.h"

#define GENERATE_UNLIMITED SIZE_MAX /* what -1 converts to */

/* Start from generate_defaults(). */
struct generate_options {
    /* What the session holds, for the penalties; its tail will do, or nothing. */
    const int32_t *prompt;
    size_t n_prompt;

    struct sampling sampling;
    struct reply_options reply;
    size_t max_tokens;
    bool ignore_eos; /* stop tokens are never picked */
    /* After this many tokens of reasoning the block is closed for the model. Whatever the budget,
     * it is closed in time to leave room for an answer under max_tokens and in the context. */
    size_t thinking_budget;

    /* Called for every token, also when it released no text; returning false cancels. Text that
     * was still held back then comes in one more call, with token -1. May be NULL. */
    bool (*on_token)(void *user, int32_t token, const struct reply_delta *delta);
    void *user;
};

enum finish_reason {
    FINISH_STOP_TOKEN,
    FINISH_STOP_STRING,
    FINISH_MAX_TOKENS,
    FINISH_CONTEXT_FULL,
    FINISH_CANCELLED,
};

struct generate_result {
    enum finish_reason finish;
    const char *stop_string; /* the one that matched, or NULL */
    size_t tokens;           /* of the reply, with the stop token and forced ones */
    size_t reasoning_tokens; /* of those, in the think block, with its tags */
    /* How many of them the model ran on, which the session now holds; never the last. The
     * decoding speed is evaluated / seconds. */
    size_t evaluated;
    double seconds;
};

/* Default sampling, a raw reply, and no limits. */
struct generate_options generate_defaults(void);

/* Continues a session whose prompt has been prefilled. A cancellation or a full context is a
 * finish reason, not an error. The counts in *result are also right after an error. */
int generate(struct trit_session *session, const struct generate_options *options,
             struct generate_result *result, struct trit_error *err);

#endif
