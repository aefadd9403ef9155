#include "engine/thought_limit.h"

#include <stdlib.h>

#define CLOSING_TAG "\n" THINK_CLOSE "\n\n"
#define CLOSING_SENTENCE "I have thought enough and will answer now."

enum {
    ANSWER_ROOM = 4096,  /* The answer is left this, or a quarter of the limit if that is less. */
    CHARACTER_GRACE = 3, /* Reasoning may overrun by these tokens, to complete a character. */
};

static int encode(const struct tokenizer *tokenizer, const char *text, struct token_list *out,
                  struct trit_error *err)
{
    out->count = 0;
    return tokenizer_encode(tokenizer, span_of(text), NULL, out, err);
}

/* The sentence may be a client's, so it yields no tag and no control token. */
static int encode_closing(const struct tokenizer *tokenizer, const char *sentence,
                          struct token_list *out, struct trit_error *err)
{
    struct bytes text = {0};
    bytes_printf(&text, "\n\n%s" CLOSING_TAG, sentence);
    uint8_t *literal = text.failed ? NULL : calloc(text.size, 1);
    if (literal)
        memset(literal, 1, text.size - strlen(CLOSING_TAG));
    int rc = literal ? tokenizer_encode(tokenizer, bytes_span(&text), literal, out, err)
                     : fail_nomem(err);
    free(literal);
    bytes_free(&text);
    return rc;
}

int thought_limit_init(struct thought_limit *t, const struct tokenizer *tokenizer,
                       const struct generate_options *options, size_t reply_limit,
                       struct trit_error *err)
{
    t->reply_limit = reply_limit;
    t->budget = options->thinking_budget;
    t->reason = THOUGHT_CUT_BY_BUDGET;
    if (options->reply.mode == REPLY_RAW)
        return 0;

    const char *sentence = options->closing_sentence;
    int rc = encode_closing(tokenizer, sentence ? sentence : CLOSING_SENTENCE, &t->closing, err);
    /* The sentence is left out if there is no thought to end, or it would crowd a short reply. */
    if (!rc && (!t->budget || t->closing.count > reply_limit / 4))
        rc = encode(tokenizer, CLOSING_TAG, &t->closing, err);
    return rc ? rc : encode(tokenizer, CLOSING_TAG, &t->bare_tag, err);
}

void thought_limit_free(struct thought_limit *t)
{
    free(t->closing.ids);
    free(t->bare_tag.ids);
}

void thought_limit_reach(struct thought_limit *t, size_t spent, enum thought_cut reason)
{
    if (spent >= t->budget)
        return;
    t->budget = spent;
    t->reason = reason;
}

enum thought_cut thought_limit_check(const struct thought_limit *t, const struct reply *reply,
                                     const struct generate_result *so_far)
{
    const size_t left = t->reply_limit - so_far->tokens, spent = so_far->reasoning_tokens;
    if (!reply_is_thinking(reply) || !t->closing.count || left <= t->closing.count)
        return THOUGHT_NOT_CUT;
    if (spent >= t->budget && (!reply_in_character(reply) || spent - t->budget >= CHARACTER_GRACE))
        return t->reason;
    const size_t answer_room = min_size(ceil_div(t->reply_limit, 4), ANSWER_ROOM);
    return left - t->closing.count <= answer_room ? THOUGHT_CUT_FOR_ROOM : THOUGHT_NOT_CUT;
}

int thought_limit_cut_tag(struct thought_limit *t, const struct tokenizer *tokenizer, size_t size,
                          struct trit_error *err)
{
    const size_t whole = strlen(THINK_CLOSE);
    return encode(tokenizer, &THINK_CLOSE[whole - min_size(size, whole)], &t->bare_tag, err);
}
