/* What the tests of grammars share: a token index of the small vocabulary, and ways to try texts.
 */
#ifndef TRIT_TESTS_MATCHING_H
#define TRIT_TESTS_MATCHING_H

#include "unit.h"

#include <stdlib.h>
#include <string.h>

#include "text/grammar/grammar.h"
#include "vocabulary.h"

enum { N_LOGITS = N_TOKENS + 3 };

static struct tokenizer *tokenizer;
static struct token_index *token_index;
static struct trit_error err;

static inline int set_up(void **state)
{
    (void)state;
    return tokenizer_build(&tokenizer, read_vocabulary, NULL, &err) ||
           token_index_new(&token_index, tokenizer, N_LOGITS, &err);
}

static inline int tear_down(void **state)
{
    (void)state;
    token_index_free(token_index);
    tokenizer_free(tokenizer);
    return 0;
}

/* Helpers. In the tests' schemas and texts, ' stands for ". */

static inline char *requote(const char *text)
{
    char *copy = strdup(text);
    assert_non_null(copy);
    for (char *c = copy; (c = strchr(c, '\''));)
        *c = '"';
    return copy;
}

static inline json_t *parse(const char *text)
{
    char *copy = requote(text);
    json_t *value = json_loads(copy, JSON_DECODE_ANY, NULL);
    free(copy);
    assert_non_null(value);
    return value;
}

/* Takes the schema. NULL if it is refused. */
static inline struct grammar *compile(json_t *schema, bool strict)
{
    struct grammar *g = NULL;
    int rc = grammar_for_schema(&g, schema, strict, &err);
    json_decref(schema);
    assert_int_equal(rc, g ? 0 : TRIT_E_ARGUMENT);
    return g;
}

static inline struct matcher *start(const struct grammar *g)
{
    struct matcher *m = NULL;
    if (!g || matcher_new(&m, g, token_index, &err))
        fail_msg("%s", err.message);
    return m;
}

static inline void check_exactly(const struct grammar *g, const char *text, bool expected)
{
    struct matcher *m = start(g);
    bool accepted = !matcher_accept_text(m, span_of(text), &err) && matcher_may_end(m);
    matcher_free(m);
    if (accepted != expected)
        fail_msg("%s: %s", accepted ? "accepted" : "refused", text);
}

static inline void check(const struct grammar *g, const char *text, bool expected)
{
    char *copy = requote(text);
    check_exactly(g, copy, expected);
    free(copy);
}

static inline void assert_holds(const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        fail_msg("no \"%s\" in: %s", part, text ? text : "(nothing)");
}

/* Random walks */

static inline size_t random_below(uint64_t *state, size_t limit)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(*state >> 33) % limit;
}

/* Tokens that end something are favoured, so that most walks end. */
static inline int32_t random_token(struct matcher *m, uint64_t *random)
{
    const uint8_t *allowed;
    assert_int_equal(matcher_mask(m, &allowed, &err), 0);
    int32_t chosen = -1;
    size_t total = 0;
    for (int32_t token = 0; token < N_LOGITS; token++) {
        assert_int_equal(allowed[token], matcher_allows(m, token));
        struct span text = tokenizer_text(tokenizer, token);
        size_t weight = !allowed[token] ? 0 : strchr("\"]}>\\", text.data[0]) ? 8 : 1;
        total += weight;
        if (weight && random_below(random, total) < weight)
            chosen = token;
    }
    assert_false(allowed[CONTROL] || allowed[FILLER] || allowed[N_TOKENS]);
    assert_int_equal(allowed[STOP], matcher_may_end(m));
    assert_int_equal(allowed[STOP] && total == 1, matcher_must_end(m));
    return chosen;
}

/* The mask agrees with the test of single tokens, is never empty, and leads to JSON. Returns
 * how many walks reached their end. */
static inline size_t walk(const struct grammar *g, bool is_json, size_t n_walks)
{
    size_t ended = 0;
    for (uint64_t seed = 0; seed < n_walks; seed++) {
        struct matcher *m = start(g);
        struct bytes text = {0};
        uint64_t random = seed;
        int32_t token = 0;
        for (size_t i = 0; i < 300 && (token = random_token(m, &random)) != STOP; i++) {
            if (token < 0)
                fail_msg("dead end after: %s", text.data);
            assert_int_equal(matcher_accept(m, token, &err), 0);
            struct span piece = tokenizer_text(tokenizer, token);
            bytes_append(&text, piece.data, piece.size);
        }
        json_t *value = json_loads(text.data, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, NULL);
        if (token == STOP && is_json && !value)
            fail_msg("not JSON: %s", text.data);
        ended += token == STOP;
        json_decref(value);
        bytes_free(&text);
        matcher_free(m);
    }
    return ended;
}

#endif
