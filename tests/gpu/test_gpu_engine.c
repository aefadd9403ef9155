/* The prefix cache and speculation leave a GPU's bits alone. This is the case that is small enough
 * for the sanitizers; test_interleaving has the larger ones. */
#include "drivers.h"
#include "engine/texts.h"

enum { COUNT = 26, PROMPT = 10, PERIOD = 4 };

static const char MODEL[] = "mtp-F16.gguf";
static const struct trit_model_options OPTIONS = {
    .key_type = TRIT_KV_Q8_0, .value_type = TRIT_KV_Q4_0, .drafts_min = 3};

/* A text that repeats but for one token, so that n-grams are first right and then wrong. */
static int run_cold(void **state)
{
    struct texts *t = *state = calloc(1, sizeof *t);
    struct trit_model_options options = OPTIONS;
    struct trit_error err;
    if (!t)
        return -1;
    for (size_t i = 0; i < COUNT; i++)
        t->tokens[0][i] = i == COUNT - 5 ? 99 : (int32_t)(7 + i % PERIOD);
    options.speculation = TRIT_SPEC_OFF;
    struct trit_model *model = open_model(MODEL, options);
    struct trit_session *s = open_session(model);
    check(trit_session_append(s, t->tokens[0], COUNT, t->logits[0][0], &err), &err);
    trit_session_free(s);
    trit_model_close(model);
    return 0;
}

static int free_texts(void **state)
{
    free(*state);
    return 0;
}

static void test_cached_and_drafted_tokens_have_the_bits_of_a_cold_run(void **state)
{
    const struct texts *t = *state;
    struct trit_error err;
    struct trit_model *model = open_model(MODEL, OPTIONS);
    assert_string_not_equal(trit_model_info(model)->device, "CPU");
    assert_int_equal(ask(model, t, 0, PROMPT - 3), 0);

    struct trit_session *s = open_session(model);
    const struct trit_prompt prompt = {.tokens = t->tokens[0], .count = PROMPT};
    size_t reused = 0;
    check(trit_session_prefill(s, &prompt, &reused, &err), &err);
    assert_int_equal(reused, PROMPT - 3);
    for (size_t at = PROMPT; at < COUNT - 2; at++) {
        check(trit_session_append(s, t->tokens[0] + at, 1, NULL, &err), &err);
        assert_true(has_cold_logits(t, 0, s));
    }
    const struct draft_counts counts = session_drafts(s);
    print_message("%s: %zu of %zu drafts\n", trit_model_info(model)->speculation,
                  (size_t)counts.accepted, (size_t)counts.drafted);
    assert_true(counts.accepted && counts.accepted < counts.drafted);
    trit_session_free(s);
    assert_true(ask(model, t, 0, COUNT) >= PROMPT);
    trit_model_close(model);
}

static void test_a_lost_device_fails_the_requests(void **state)
{
    const struct texts *t = *state;
    struct trit_model *model = open_model(MODEL, OPTIONS);
    ask(model, t, 0, 2);
    lose_device(engine_weights(model)->backend);
    for (size_t count = 4; count > 2; count--) {
        struct trit_session *s = open_session(model);
        struct trit_error err = {0};
        const struct trit_prompt prompt = {.tokens = t->tokens[0], .count = count};
        assert_int_equal(trit_session_prefill(s, &prompt, NULL, &err), TRIT_E_IO);
        assert_says(&err, "the device was lost");
        trit_session_free(s);
    }
    trit_model_close(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_cached_and_drafted_tokens_have_the_bits_of_a_cold_run),
        cmocka_unit_test(test_a_lost_device_fails_the_requests),
    };
    return cmocka_run_group_tests(tests, run_cold, free_texts);
}
