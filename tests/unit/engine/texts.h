/* Texts that share prefixes, and the logits that a cold run alone gives each of their tokens. */
#ifndef TRIT_TESTS_TEXTS_H
#define TRIT_TESTS_TEXTS_H

#include "unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/engine.h"

#define DENSE "dense-1bit-Q1_0.gguf"
#define HYBRID "rotated-v2-PQ2_0.gguf" /* both have an MTP head */
#define SMALL_HYBRID "mtp-F16.gguf"

enum { VOCABULARY = 293, TEXTS = 5, LENGTH = 160 };

struct texts {
    const char *file;
    struct trit_model_options options;
    size_t length; /* of each */
    int32_t tokens[TEXTS][LENGTH];
    float logits[TEXTS][LENGTH][VOCABULARY];
};

static inline void check(int rc, const struct trit_error *err)
{
    if (rc)
        fail_msg("%s", err->message);
}

static inline size_t random_below(uint64_t *seed, size_t bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(*seed >> 33) % bound;
}

struct fixture_path {
    char text[1024];
};

static inline struct fixture_path fixture_path(const char *name)
{
    struct fixture_path path;
    assert_non_null(getenv("TRIT_FIXTURES"));
    snprintf(path.text, sizeof path.text, "%s/%s", getenv("TRIT_FIXTURES"), name);
    return path;
}

static inline struct trit_model *open_model(const char *file, struct trit_model_options options)
{
    struct trit_model *model = NULL;
    struct trit_error err;
    options.device = test_device();
    options.context = options.context ? options.context : LENGTH;
    check(trit_model_open(&model, fixture_path(file).text, &options, &err), &err);
    return model;
}

static inline struct trit_session *open_session(struct trit_model *model)
{
    struct trit_session *session = NULL;
    struct trit_error err;
    check(trit_session_new(&session, model, &err), &err);
    return session;
}

/* Text i leaves text i - 1 at FORKS[i]: inside a page, at the edge of one, and early. */
static const size_t FORKS[TEXTS] = {0, 100, 64, 21, 129};

/* Of the options, those that change the bits carry over to the models of a test. Lengths and places
 * are divided by `scale`. */
static inline struct texts *texts_scaled(const char *file, struct trit_model_options options,
                                         size_t scale)
{
    struct texts *t = calloc(1, sizeof *t);
    struct trit_error err;
    uint64_t seed = 1;
    assert_non_null(t);
    t->file = file;
    t->options = options;
    t->length = LENGTH / scale;
    options.speculation = TRIT_SPEC_OFF;
    struct trit_model *model = open_model(file, options);
    for (size_t i = 0; i < TEXTS; i++) {
        const size_t fork = FORKS[i] / scale, head = 40 / scale, period = 17 / scale;
        for (size_t j = 0; j < t->length; j++) /* the ends repeat, for the n-gram drafter */
            t->tokens[i][j] = j < fork                  ? t->tokens[i - 1][j]
                              : j == fork               ? (int32_t)(250 + i)
                              : j > head && j % 23 != 0 ? t->tokens[i][j - period]
                                                        : (int32_t)random_below(&seed, 250);
        struct trit_session *session = open_session(model);
        check(trit_session_append(session, t->tokens[i], t->length, t->logits[i][0], &err), &err);
        trit_session_free(session);
    }
    trit_model_close(model);
    return t;
}

static inline struct texts *texts_new(const char *file, struct trit_model_options options)
{
    return texts_scaled(file, options, 1);
}

static inline bool has_cold_logits(const struct texts *t, size_t text, const struct trit_session *s)
{
    const float *logits = trit_session_logits(s);
    const void *cold = t->logits[text][trit_session_length(s) - 1];
    return logits && !memcmp((const void *)logits, cold, VOCABULARY * sizeof *logits);
}

/* In a session of its own. Returns the tokens reused. */
static inline size_t ask(struct trit_model *model, const struct texts *t, size_t text, size_t count)
{
    struct trit_session *s = open_session(model);
    struct trit_prompt prompt = {.tokens = t->tokens[text], .count = count};
    struct trit_error err;
    size_t reused = 0;
    check(trit_session_prefill(s, &prompt, &reused, &err), &err);
    assert_true(has_cold_logits(t, text, s));
    trit_session_free(s);
    return reused;
}

static inline size_t evict(struct trit_model *model, const struct texts *t, size_t text,
                           size_t count)
{
    struct trit_error err;
    size_t freed = 0;
    check(trit_cache_evict(model, &(struct trit_prompt){.tokens = t->tokens[text], .count = count},
                           &freed, &err),
          &err);
    return freed;
}

#endif
