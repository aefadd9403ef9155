/* DRY, top-n-sigma, typical and XTC, and picking among a row's best tokens. The oracle sorts the
 * row and follows each filter's published description in double precision. */
#include "unit.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "../text/vocabulary.h"
#include "engine/sample/dry.h"

enum { CONTEXT = 400, DRAWS = 6000 };

static struct tokenizer *tokenizer;

static int set_up(void **state)
{
    (void)state;
    return tokenizer_build(&tokenizer, read_vocabulary, NULL, NULL);
}

static int tear_down(void **state)
{
    (void)state;
    tokenizer_free(tokenizer);
    return 0;
}

static size_t random_below(uint64_t *state, size_t limit)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(*state >> 33) % limit;
}

static struct sampler *make(const struct sampling *settings)
{
    struct sampler *s = NULL;
    assert_int_equal(sampler_new(&s, settings, tokenizer, N_TOKENS, CONTEXT, NULL), 0);
    return s;
}

/* The filters */

struct entry {
    double key, logit, p;
    int32_t token;
};

static int by_key(const void *a, const void *b)
{
    double x = ((const struct entry *)a)->key, y = ((const struct entry *)b)->key;
    return (x > y) - (x < y);
}

static void sort_and_softmax(struct entry *e, size_t n, double temperature)
{
    for (size_t i = 0; i < n; i++)
        e[i].key = -e[i].logit;
    qsort(e, n, sizeof *e, by_key);
    double total = 0;
    for (size_t i = 0; i < n; i++)
        total += e[i].p = temperature > 0 ? exp((e[i].logit - e[0].logit) / temperature) : !i;
    for (size_t i = 0; i < n; i++)
        e[i].p /= total;
}

static size_t count_to_mass(const struct entry *e, size_t n, double mass)
{
    size_t kept = 1;
    for (double sum = e[0].p; kept < n && sum < mass; kept++)
        sum += e[kept].p;
    return kept;
}

static size_t within_sigmas(const struct entry *e, size_t n, double sigmas)
{
    double mean = 0, variance = 0;
    for (size_t i = 0; i < n; i++)
        mean += e[i].logit / (double)n;
    for (size_t i = 0; i < n; i++)
        variance += pow(e[i].logit - mean, 2) / (double)n;
    while (e[n - 1].logit < e[0].logit - sigmas * sqrt(variance))
        n--;
    return n;
}

static size_t typical(struct entry *e, size_t n, double mass)
{
    double entropy = 0;
    sort_and_softmax(e, n, 1);
    for (size_t i = 0; i < n; i++)
        entropy -= e[i].p * log(e[i].p);
    for (size_t i = 0; i < n; i++)
        e[i].key = fabs(-log(e[i].p) - entropy);
    qsort(e, n, sizeof *e, by_key);
    return count_to_mass(e, n, mass);
}

static void add_chances(struct entry *e, size_t n, double temperature, double share, double *out)
{
    sort_and_softmax(e, n, temperature);
    for (size_t i = 0; i < n; i++)
        out[e[i].token] += share * e[i].p;
}

static void expected_chances(const struct sampling *s, const float *logits, double *out)
{
    struct entry e[N_TOKENS];
    size_t n = 0;
    for (int32_t i = 0; i < N_TOKENS; i++)
        if (isfinite(logits[i]))
            e[n++] = (struct entry){.logit = logits[i], .token = i};
    sort_and_softmax(e, n, 1);
    n = s->top_n_sigma > 0 ? within_sigmas(e, n, s->top_n_sigma) : n;
    n = s->top_k ? min_size(n, (size_t)s->top_k) : n;
    n = s->typical_p < 1 ? typical(e, n, s->typical_p) : n;
    sort_and_softmax(e, n, 1);
    n = count_to_mass(e, n, s->top_p);
    while (e[n - 1].p < s->min_p * e[0].p)
        n--;
    sort_and_softmax(e, n, 1);
    size_t dropped = 0;
    while (dropped + 1 < n && e[dropped + 1].p >= s->xtc_threshold)
        dropped++;
    double chance = fmin(s->xtc_probability, 1);
    add_chances(e, n, s->temperature, 1 - chance, out);
    add_chances(e + dropped, n - dropped, s->temperature, chance, out);
}

static void draws_follow_the_filters_in_order(void **state)
{
    (void)state;
    static const struct sampling CASES[] = {
        /* temperature, top-k, top-p, min-p, typical-p, top-n-sigma; XTC's probability, threshold */
        {1, 0, 1, 0, 0.3F, 0, 0, 0, .repeat_penalty = 1},
        {2, 30, 1, 0, 0.8F, 0, 0, 0, .repeat_penalty = 1},
        {1, 0, 0.7F, 0.3F, 0.4F, 0, 0, 0, .repeat_penalty = 1},
        {1, 0, 1, 0, 0, 0, 0, 0, .repeat_penalty = 1},
        {0, 0, 1, 0, 0.2F, 0, 0, 0, .repeat_penalty = 1},
        {3, 0, 1, 0, 1, 2.5F, 0, 0, .repeat_penalty = 1},
        {3, 9, 0.9F, 0, 1, 1.7F, 0, 0, .repeat_penalty = 1},
        {1, 0, 1, 0, 2, -1, 0, 0, .repeat_penalty = 1},
        {1, 0, 1, 0.02F, 1, 0, 0.5F, 0.05F, .repeat_penalty = 1},
        {0, 40, 0.95F, 0.05F, 1, 0, 1, 0.08F, .repeat_penalty = 1},
        {1, 5, 1, 0, 1, 0, 7, 0, .repeat_penalty = 1},
        {1, 0, 1, 0, 1, 0, 1, 0.6F, .repeat_penalty = 1},
        {1.5F, 50, 0.9F, 0.01F, 0.9F, 4, 0.3F, 0.1F, .repeat_penalty = 1},
    };
    float logits[N_TOKENS];
    for (int rank = 0; rank < N_TOKENS; rank++)
        logits[rank * 97 % N_TOKENS] = rank % 7 == 6 ? -INFINITY : 3 - 1.3F * logf((float)rank + 1);
    for (size_t c = 0; c < COUNT_OF(CASES); c++) {
        double chances[N_TOKENS] = {0}, counts[N_TOKENS] = {0};
        expected_chances(&CASES[c], logits, chances);
        struct sampler *s = make(&CASES[c]);
        for (size_t position = 0; position < DRAWS; position++)
            counts[sampler_pick(s, logits, position)]++;
        sampler_free(s);
        for (size_t i = 0; i < N_TOKENS; i++) {
            double mean = DRAWS * chances[i];
            if (fabs(counts[i] - mean) > (mean > 0 ? 4.5 * sqrt(mean) + 2 : 0))
                fail_msg("case %zu: token %zu came %.0f times, not %.1f", c, i, counts[i], mean);
        }
    }
}

/* DRY. The histories are strings, since each byte is the token of that number. */

static bool breaker_ends_at(const struct sampling *s, const char *text, size_t end)
{
    for (size_t i = 0; i < s->n_dry_breakers; i++) {
        size_t size = strlen(s->dry_breakers[i]);
        if (size <= end && !memcmp(text + end - size, s->dry_breakers[i], size))
            return true;
    }
    return false;
}

static double expected_penalty(const struct sampling *s, const char *text, size_t n, char next)
{
    size_t first = s->dry_last_n < 0 ? 0 : n - min_size(n, (size_t)s->dry_last_n);
    double penalty = 0;
    for (size_t at = first + 1; at < n && !breaker_ends_at(s, &next, 1); at++) {
        size_t length = 0;
        while (length < at - first && text[at - 1 - length] == text[n - 1 - length] &&
               !breaker_ends_at(s, text, n - length))
            length++;
        double excess = (double)length - s->dry_allowed_length;
        if (text[at] == next && excess >= 0)
            penalty = fmax(penalty, s->dry_multiplier * pow(s->dry_base, excess));
    }
    return penalty;
}

static void dry_penalises_what_would_extend_a_repeat(void **state)
{
    (void)state;
    static const char *const BREAKERS[] = {":", "cb"};
    static const int WINDOWS[] = {-1, 5, 16, 64};
    size_t penalised = 0;
    for (uint64_t seed = 0; seed < 48; seed++) {
        struct sampling s = {.dry_multiplier = 0.8F,
                             1.75F,
                             (int)(seed % 4),
                             WINDOWS[seed / 4 % 4],
                             BREAKERS,
                             seed % 3};
        struct dry *d = dry_new(&s, tokenizer, N_TOKENS, CONTEXT);
        char text[150];
        uint64_t random = seed;
        for (size_t n = 1; n <= sizeof text; n++) {
            text[n - 1] = "aaaaabbbbc:"[random_below(&random, 11)];
            dry_accept(d, text[n - 1]);
            const struct logit_bias *list;
            double found[N_TOKENS] = {0};
            for (size_t i = dry_penalties(d, &list); i-- > 0;)
                found[list[i].token] -= list[i].bias;
            for (const char *next = "abc:d"; *next; next++) {
                double expected = expected_penalty(&s, text, n, *next);
                assert_true(fabs(found[(int)*next] - expected) <= 1e-6 * expected);
                penalised += expected > 0;
            }
        }
        dry_free(d);
    }
    assert_true(penalised > 1000);
}

/* The penalties are 4, 7, 12.25, 21.4, 37.5 and 65.7, of which the last outweighs the bias. */
static void dry_breaks_a_run_unless_the_token_holds_a_breaker(void **state)
{
    (void)state;
    static const float LOGITS[N_TOKENS];
    const int32_t tokens[] = {tokenizer_find(tokenizer, "abc"), tokenizer_find(tokenizer, "\n  ")};
    for (size_t i = 0; i < COUNT_OF(tokens); i++) {
        struct sampling settings = sampling_defaults();
        settings.temperature = 0;
        settings.dry_multiplier = 4;
        settings.dry_base = 0;
        settings.biases = &(struct logit_bias){tokens[i], 60};
        settings.n_biases = 1;
        struct sampler *s = make(&settings);
        size_t run = 0;
        for (; run < 30 && sampler_pick(s, LOGITS, run) == tokens[i]; run++)
            sampler_accept(s, tokens[i]);
        assert_int_equal(run, i ? 30 : 8);
        sampler_free(s);
    }
}

/* Candidates */

static int32_t pick_among_best(struct sampler *s, const float *logits, size_t position)
{
    struct sampler_needs needs = sampler_needs(s);
    struct entry e[N_TOKENS];
    for (int32_t i = 0; i < N_TOKENS; i++)
        e[i] = (struct entry){.key = -logits[i], .token = i};
    qsort(e, N_TOKENS, sizeof *e, by_key);
    int32_t tokens[SAMPLER_MAX_TOP];
    float top[SAMPLER_MAX_TOP], named[SAMPLER_MAX_NAMED];
    for (size_t i = 0; i < needs.n_top; i++) {
        tokens[i] = e[needs.n_top - 1 - i].token;
        top[i] = logits[tokens[i]];
    }
    for (size_t i = 0; i < needs.n_named; i++)
        named[i] = logits[needs.named[i]];
    return sampler_pick_among(s, &(struct sampler_candidates){tokens, top, needs.n_top, named},
                              position);
}

static struct sampling random_settings(uint64_t *random)
{
    static const struct logit_bias BIASES[] = {{7, 9}, {200, -INFINITY}, {300, 4}, {7, -1}};
    struct sampling s = sampling_defaults();
    s.temperature = (float)random_below(random, 3);
    s.top_k = (int)random_below(random, 45);
    s.top_p = random_below(random, 2) ? 1 : 0.9F;
    s.min_p = random_below(random, 2) ? 0 : 0.05F;
    s.typical_p = random_below(random, 4) ? 1 : 0.7F;
    s.top_n_sigma = random_below(random, 10) ? 0 : 1;
    s.xtc_probability = random_below(random, 4) ? 0 : 0.5F;
    s.presence_penalty = random_below(random, 2) ? 0 : (float)random_below(random, 8) - 2;
    s.dry_multiplier = random_below(random, 2) ? 0 : (float)random_below(random, 8) - 2;
    s.dry_allowed_length = 0;
    s.biases = BIASES;
    s.n_biases = random_below(random, COUNT_OF(BIASES) + 1);
    return s;
}

static void a_pick_among_candidates_is_that_of_the_row(void **state)
{
    (void)state;
    size_t picked = 0, refused = 0;
    for (uint64_t seed = 0; seed < 200; seed++) {
        uint64_t random = seed;
        struct sampling settings = random_settings(&random);
        struct sampler *s = make(&settings);
        for (size_t i = seed % 5 ? 3 : 400; i > 0; i--)
            sampler_forbid(s, (int32_t)random_below(&random, N_TOKENS));
        for (size_t position = 0; position < 20; position++) {
            float logits[N_TOKENS];
            size_t levels = seed % 3 ? 100000 : 12; /* With few levels there are many ties. */
            for (size_t i = 0; i < N_TOKENS; i++)
                logits[i] = 10 * (float)random_below(&random, levels) / (float)levels - 5;
            int32_t token = pick_among_best(s, logits, position);
            int32_t expected = sampler_pick(s, logits, position);
            if (token != SAMPLER_NEEDS_ROW)
                assert_int_equal(token, expected);
            picked += token != SAMPLER_NEEDS_ROW;
            refused += token == SAMPLER_NEEDS_ROW && sampler_needs(s).n_top;
            sampler_accept(s, expected);
        }
        sampler_free(s);
    }
    assert_true(picked > 2000 && refused > 50);
}

static void the_default_settings_need_few_candidates(void **state)
{
    (void)state;
    struct sampling settings = sampling_defaults();
    struct sampler *s = make(&settings);
    assert_in_range(sampler_needs(s).n_top, 41, 64);
    assert_int_equal(sampler_needs(s).n_named, 0);
    sampler_free(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(draws_follow_the_filters_in_order),
        cmocka_unit_test(dry_penalises_what_would_extend_a_repeat),
        cmocka_unit_test(dry_breaks_a_run_unless_the_token_holds_a_breaker),
        cmocka_unit_test(a_pick_among_candidates_is_that_of_the_row),
        cmocka_unit_test(the_default_settings_need_few_candidates),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
