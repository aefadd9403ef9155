#include "engine/sample/dry.h"

#include <assert.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"

struct dry {
    float multiplier, base;
    size_t allowed_length, window;
    const struct tokenizer *tokenizer;

    struct bytes breaker_text;
    struct span breakers[DRY_MAX_BREAKERS]; /* They point into `breaker_text`, and none is empty. */
    size_t n_breakers;
    bool ends_breaker[256]; /* It tells for each byte whether a breaker ends with it. */

    /* The latest tokens. There is room for two windows, so that they seldom have to move. */
    int32_t *tokens;
    size_t count;
    size_t unbroken; /* This many tokens follow the one in which the last breaker ended. */

    /* This is scratch for dry_penalties. */
    uint32_t *matches; /* It is indexed by the distance from the end. */
    /* Each token has one more than its longest repeat here, and 0 between calls. */
    uint32_t *longest;
    struct logit_bias *penalties;
};

bool dry_is_on(const struct sampling *settings)
{
    return settings->dry_multiplier != 0 && settings->dry_last_n;
}

static size_t window_size(const struct sampling *settings, size_t context)
{
    size_t last_n = settings->dry_last_n < 0 ? context : (size_t)settings->dry_last_n;
    return max_size(min_size(last_n, context), 1);
}

size_t dry_bytes(const struct sampling *settings, size_t vocabulary, size_t context)
{
    size_t each = 2 * sizeof(int32_t) + sizeof(uint32_t) + sizeof(struct logit_bias);
    return sizeof(struct dry) + settings->n_dry_breakers * 2 * DRY_MAX_BREAKER_SIZE +
           vocabulary * sizeof(uint32_t) + window_size(settings, context) * each;
}

static bool copy_breakers(struct dry *d, const struct sampling *settings)
{
    for (size_t i = 0; i < settings->n_dry_breakers; i++)
        bytes_puts(&d->breaker_text, settings->dry_breakers[i]);
    for (size_t i = 0, at = 0; !d->breaker_text.failed && i < settings->n_dry_breakers; i++) {
        size_t size = strlen(settings->dry_breakers[i]);
        if (!size)
            continue;
        d->breakers[d->n_breakers++] = (struct span){d->breaker_text.data + at, size};
        at += size;
        d->ends_breaker[(uint8_t)d->breaker_text.data[at - 1]] = true;
    }
    return !d->breaker_text.failed;
}

struct dry *dry_new(const struct sampling *settings, const struct tokenizer *tokenizer,
                    size_t vocabulary, size_t context)
{
    assert(tokenizer);
    struct dry *d = calloc(1, sizeof *d);
    if (!d)
        return NULL;
    d->multiplier = settings->dry_multiplier;
    d->base = settings->dry_base < 1 ? sampling_defaults().dry_base : settings->dry_base;
    d->allowed_length = (size_t)settings->dry_allowed_length;
    d->window = window_size(settings, context);
    d->tokenizer = tokenizer;
    d->tokens = calloc(2 * d->window, sizeof *d->tokens);
    d->matches = calloc(d->window, sizeof *d->matches);
    d->longest = calloc(vocabulary, sizeof *d->longest);
    d->penalties = calloc(d->window, sizeof *d->penalties);
    if (d->tokens && d->matches && d->longest && d->penalties && copy_breakers(d, settings))
        return d;
    dry_free(d);
    return NULL;
}

void dry_free(struct dry *d)
{
    if (!d)
        return;
    bytes_free(&d->breaker_text);
    free(d->tokens);
    free(d->matches);
    free(d->longest);
    free(d->penalties);
    free(d);
}

/* Breakers */

/* Whether the latest `n_before` tokens, followed by `text`, end with the breaker. */
static bool ends_with(const struct dry *d, size_t n_before, struct span text, struct span breaker)
{
    for (size_t back = 0; breaker.size;) {
        if (text.size) {
            if (text.data[--text.size] != breaker.data[--breaker.size])
                return false;
        } else if (back < n_before) {
            text = tokenizer_text(d->tokenizer, d->tokens[d->count - ++back]);
        } else {
            return false;
        }
    }
    return true;
}

/* Whether a breaker ends in the token. It may begin in the latest `n_before` tokens. */
static bool holds_breaker(const struct dry *d, size_t n_before, int32_t token)
{
    struct span text = tokenizer_text(d->tokenizer, token);
    for (; text.size; text.size--)
        for (size_t i = 0; d->ends_breaker[(uint8_t)text.data[text.size - 1]] && i < d->n_breakers;
             i++)
            if (ends_with(d, n_before, text, d->breakers[i]))
                return true;
    return false;
}

void dry_accept(struct dry *d, int32_t token)
{
    size_t n_before = min_size(min_size(d->count, d->window), DRY_MAX_BREAKER_SIZE);
    d->unbroken = holds_breaker(d, n_before, token) ? 0 : d->unbroken + 1;
    if (d->count == 2 * d->window) {
        d->count = d->window;
        memcpy(d->tokens, d->tokens + d->window, d->window * sizeof *d->tokens);
    }
    d->tokens[d->count++] = token;
}

/* Repeats */

/* Sets matches[k] to the length of the longest run that ends both the last `n` tokens and the same
 * without their last k. This is the Z algorithm, read backwards, and takes linear time. */
static void find_matches(struct dry *d, size_t n)
{
    const int32_t *last = d->tokens + d->count - 1;
    for (size_t k = 1, box = 0, box_end = 0; k < n; k++) {
        size_t length = k < box_end ? min_size(d->matches[k - box], box_end - k) : 0;
        while (k + length < n && *(last - length) == *(last - k - length))
            length++;
        d->matches[k] = (uint32_t)length;
        if (k + length > box_end) {
            box = k;
            box_end = k + length;
        }
    }
}

static float penalty_of(const struct dry *d, size_t length)
{
    double penalty = d->multiplier * pow(d->base, (double)(length - d->allowed_length));
    /* It stays finite, so that a token which a grammar demands can still be picked. */
    return (float)fmax(fmin(penalty, FLT_MAX / 4), -FLT_MAX / 4);
}

size_t dry_penalties(struct dry *d, const struct logit_bias **out)
{
    size_t n = min_size(d->count, d->window), count = 0;
    *out = d->penalties;
    if (n <= d->allowed_length || d->unbroken < d->allowed_length)
        return 0;
    find_matches(d, n);
    for (size_t k = 1; k < n; k++) {
        size_t length = min_size(d->matches[k], d->unbroken);
        int32_t next = d->tokens[d->count - k];
        if (length < d->allowed_length || length < d->longest[next])
            continue;
        if (!d->longest[next])
            d->penalties[count++].token = next;
        d->longest[next] = (uint32_t)length + 1;
    }
    for (struct logit_bias *p = d->penalties; p < d->penalties + count; p++) {
        p->bias = holds_breaker(d, 0, p->token) ? 0 : -penalty_of(d, d->longest[p->token] - 1);
        d->longest[p->token] = 0;
    }
    return count;
}
