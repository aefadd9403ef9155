/* The oracle is the textbook method: sort all tokens, and filter them in double precision. */
#include "unit.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/sample/sampler.h"

enum { VOCABULARY = 333, CONTEXT = 100, DRAWS = 20000 };

static const struct sampling PLAIN = {
    .temperature = 1, .typical_p = 1, .top_p = 1, .repeat_penalty = 1};
static const int32_t HISTORY[] = {0, 0, 97, 194, 97, 0, 291, 97, 236};

/* Distinct, scattered, and falling from 3 as fast as a language model's: 0, 97, 194, 291, 55... */
static void fill_logits(float *logits)
{
    for (int rank = 0; rank < VOCABULARY; rank++)
        logits[rank * 97 % VOCABULARY] = 3 - 1.3F * logf((float)rank + 1);
}

static struct sampler *make(const struct sampling *settings)
{
    struct sampler *s = NULL;
    assert_int_equal(sampler_new(&s, settings, NULL, VOCABULARY, CONTEXT, NULL), 0);
    return s;
}

struct candidate {
    double logit;
    int32_t token;
};

static int by_falling_logit(const void *a, const void *b)
{
    double x = ((const struct candidate *)a)->logit, y = ((const struct candidate *)b)->logit;
    return (x < y) - (x > y);
}

static double adjusted(const struct sampling *p, double logit, int32_t token)
{
    for (size_t i = 0; i < p->n_biases; i++)
        logit += p->biases[i].token == token ? p->biases[i].bias : 0;
    double uses = 0;
    for (size_t back = 0; back < min_size(COUNT_OF(HISTORY), (size_t)p->penalty_last_n); back++)
        uses += HISTORY[COUNT_OF(HISTORY) - 1 - back] == token;
    if (uses == 0)
        return logit;
    logit = logit <= 0 ? logit * p->repeat_penalty : logit / p->repeat_penalty;
    return logit - uses * p->frequency_penalty - p->presence_penalty;
}

static double softmax_sum(const struct candidate *c, size_t count, double temperature)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += exp(c[i].logit / temperature);
    return sum;
}

static void expected_chances(const struct sampling *p, const float *logits, double *chances)
{
    struct candidate c[VOCABULARY];
    for (int32_t i = 0; i < VOCABULARY; i++)
        c[i] = (struct candidate){adjusted(p, logits[i], i), i};
    qsort(c, VOCABULARY, sizeof *c, by_falling_logit);

    size_t k = p->top_k ? min_size((size_t)p->top_k, VOCABULARY) : VOCABULARY, count = 1;
    while (count < k && softmax_sum(c, count, 1) < p->top_p * softmax_sum(c, k, 1) &&
           exp(c[count].logit - c[0].logit) >= p->min_p)
        count++;
    double total = softmax_sum(c, count, p->temperature);
    for (size_t i = 0; i < VOCABULARY; i++)
        chances[c[i].token] = i < count ? exp(c[i].logit / p->temperature) / total : 0;
}

static void check_distribution(const struct sampling *settings, size_t index)
{
    float logits[VOCABULARY];
    double chances[VOCABULARY], counts[VOCABULARY] = {0};
    fill_logits(logits);
    expected_chances(settings, logits, chances);
    struct sampler *s = make(settings);
    for (size_t i = 0; i < COUNT_OF(HISTORY); i++)
        sampler_accept(s, HISTORY[i]);
    for (size_t position = 0; position < DRAWS; position++)
        counts[sampler_pick(s, logits, position)]++;
    sampler_free(s);

    for (size_t i = 0; i < VOCABULARY; i++) {
        double mean = DRAWS * chances[i], allowed = mean > 0 ? 4.5 * sqrt(mean) + 2 : 0;
        if (fabs(counts[i] - mean) > allowed)
            fail_msg("case %zu: token %zu came %.0f times, not %.1f", index, i, counts[i], mean);
    }
}

static void draws_follow_the_filtered_distribution(void **state)
{
    (void)state;
    static const struct logit_bias biases[] = {{332, 6}, {194, -INFINITY}, {97, 1}, {97, 0.5F}};
    static const struct sampling cases[] = {
        /* temperature, top-k, top-p, min-p, typical-p; penalties: repeat, presence, frequency,
           window */
        {1, 0, 1, 0, 1, .repeat_penalty = 1},
        {0.5F, 0, 1, 0, 1, .repeat_penalty = 1},
        {2, 3, 1, 0, 1, .repeat_penalty = 1},
        {2, 40, 1, 0, 1, .repeat_penalty = 1},
        {1, 1000, 0.9F, 0, 1, .repeat_penalty = 1},
        {5, 0, 0.6F, 0, 1, .repeat_penalty = 1},
        {2, 0, 1, 0.03F, 1, .repeat_penalty = 1},
        {1.5F, 20, 0.85F, 0.02F, 1, .repeat_penalty = 1},
        {1.5F, 0, 0.7F, 0.1F, 1, .repeat_penalty = 1},
        {1, 0, 1, 0, 1, .repeat_penalty = 1.8F, 0, 0, 64, .seed = 1},
        {1, 12, 0.9F, 0, 1, .repeat_penalty = 1.2F, 0.4F, 0.3F, -1, .seed = 2},
        {1, 0, 1, 0, 1, .repeat_penalty = 1, -1, 0.5F, 3, .seed = 3},
        {1, 0, 1, 0, 1, .repeat_penalty = 2, 1, 1, 0, .seed = 4},
        {1, 10, 1, 0, 1, .repeat_penalty = 1.5F, 0, 0, 5, .biases = biases, COUNT_OF(biases), 5},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        check_distribution(&cases[i], i);
}

static void the_draw_depends_only_on_seed_and_position(void **state)
{
    (void)state;
    enum { COUNT = 200 };
    float logits[VOCABULARY];
    fill_logits(logits);
    struct sampling settings = PLAIN;
    struct sampler *a = make(&settings), *b = make(&settings);
    settings.seed = 1;
    struct sampler *other = make(&settings);
    int32_t picks[COUNT + 1];
    for (size_t i = 0; i <= COUNT; i++)
        picks[i] = sampler_pick(a, logits, i);
    size_t same = 0, shifted = 0;
    for (size_t i = COUNT; i--;) {
        assert_int_equal(sampler_pick(b, logits, i), picks[i]);
        same += sampler_pick(other, logits, i) == picks[i];
        shifted += sampler_pick(other, logits, i) == picks[i + 1];
    }
    assert_true(same < COUNT / 4 && shifted < COUNT / 4); /* chance makes 12% agree */
    sampler_free(a);
    sampler_free(b);
    sampler_free(other);
}

/* Every way of sampling must give `expected` when tokens 5 and 332 have these logits. */
static void check_extreme(float others, float at_5, float at_332, int32_t expected)
{
    static const struct sampling cases[] = {
        {0, 0, 1, 0, 1, .repeat_penalty = 1},
        {1, 0, 1, 0, 1, .repeat_penalty = 1},
        {1, 1, 1, 0, 1, .repeat_penalty = 1},
        {9, 0, 0, 0, 1, .repeat_penalty = 1},
        {9, 0, 1, 1, 1, .repeat_penalty = 1},
        {1e-45F, 0, 1, 0, .repeat_penalty = 1},
        {0.8F, 40, 0.9F, 0.05F, 1, .repeat_penalty = 1},
        {FLT_MAX, 0, 0.9F, 0, .repeat_penalty = 1},
    };
    float logits[VOCABULARY];
    for (size_t i = 0; i < VOCABULARY; i++)
        logits[i] = i == 5 ? at_5 : i == 332 ? at_332 : others;
    logits[70] = INFINITY;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct sampler *s = make(&cases[i]);
        sampler_forbid(s, 70);
        for (size_t position = 0; position < 50; position++)
            assert_int_equal(sampler_pick(s, logits, position), expected);
        sampler_free(s);
    }
}

static void extreme_logits_are_safe(void **state)
{
    (void)state;
    check_extreme(0, 100, NAN, 5);
    check_extreme(NAN, -INFINITY, -1e30F, 332);
    check_extreme(-INFINITY, -FLT_MAX, NAN, 5);
    check_extreme(-FLT_MAX, 0, FLT_MAX, 332);
    check_extreme(1, NAN, INFINITY, 332);
    check_extreme(NAN, -INFINITY, NAN, -1);
}

static void settings_out_of_range_are_refused_by_name(void **state)
{
    (void)state;
    static const struct logit_bias outside = {VOCABULARY, 1}, no_number = {0, NAN};
    static const struct {
        struct sampling settings;
        const char *name;
    } cases[] = {
        {{.temperature = NAN, .repeat_penalty = 1}, "temperature"},
        {{.top_k = -1, .repeat_penalty = 1}, "top-k"},
        {{.top_p = 1.5F, .repeat_penalty = 1}, "top-p"},
        {{.min_p = -1, .repeat_penalty = 1}, "min-p"},
        {{.repeat_penalty = 0}, "repeat penalty"},
        {{.repeat_penalty = 1, .presence_penalty = INFINITY}, "presence penalty"},
        {{.repeat_penalty = 1, .penalty_last_n = -2}, "penalty window"},
        {{.repeat_penalty = 1, .biases = &outside, .n_biases = 1}, "logit bias: token 333"},
        {{.repeat_penalty = 1, .biases = &no_number, .n_biases = 1}, "logit bias"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct sampler *s;
        struct trit_error err;
        assert_int_equal(sampler_new(&s, &cases[i].settings, NULL, VOCABULARY, CONTEXT, &err),
                         TRIT_E_ARGUMENT);
        assert_ptr_equal(strstr(err.message, cases[i].name), err.message);
    }
}

static void a_gguf_overrides_only_what_it_holds(void **state)
{
    (void)state;
    const float temperature = 0.5F;
    const int32_t top_k = 20;
    struct gguf_value values[] = {
        {{"general.sampling.temp", 21}, GGUF_F32, 1, .data = (const uint8_t *)&temperature},
        {{"general.sampling.top_k", 22}, GGUF_I32, 1, .data = (const uint8_t *)&top_k},
    };
    struct checkpoint c = {.container = CONTAINER_GGUF, .gguf = {.values = values, .n_values = 2}};
    struct sampling s = sampling_defaults();
    assert_int_equal(sampling_from_checkpoint(&s, &c, NULL), 0);
    assert_true(s.temperature == 0.5F && s.top_k == 20 && s.top_p == 0.95F);
}

static int read_generation_config(struct sampling *s, const char *json, struct trit_error *err)
{
    char folder[] = "/tmp/trit-test-XXXXXX";
    assert_non_null(mkdtemp(folder));
    char *path = path_join(folder, "generation_config.json");
    FILE *file = json ? fopen(path, "w") : NULL;
    if (file) {
        fputs(json, file);
        fclose(file);
    }
    struct checkpoint c = {.container = CONTAINER_HF, .path = folder};
    int rc = sampling_from_checkpoint(s, &c, err);
    unlink(path);
    rmdir(folder);
    free(path);
    return rc;
}

static void a_folder_overrides_only_what_it_holds(void **state)
{
    (void)state;
    struct trit_error err;
    struct sampling s = sampling_defaults();
    assert_int_equal(read_generation_config(&s, NULL, &err), 0);
    const char *json =
        "{\"top_p\": 1, \"top_k\": -1, \"min_p\": null, \"repetition_penalty\": 1.5}";
    assert_int_equal(read_generation_config(&s, json, &err), 0);
    assert_true(s.top_p == 1 && s.top_k == 0 && s.min_p == 0.05F && s.repeat_penalty == 1.5F);
    assert_int_equal(read_generation_config(&s, "{\"top_p\": 7}", &err), TRIT_E_FORMAT);
    assert_non_null(strstr(err.message, "generation_config.json: top-p: 7 is out of range"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(draws_follow_the_filtered_distribution),
        cmocka_unit_test(the_draw_depends_only_on_seed_and_position),
        cmocka_unit_test(extreme_logits_are_safe),
        cmocka_unit_test(settings_out_of_range_are_refused_by_name),
        cmocka_unit_test(a_gguf_overrides_only_what_it_holds),
        cmocka_unit_test(a_folder_overrides_only_what_it_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
