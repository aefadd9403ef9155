/* The prefix cache and speculation leave a GPU's bits alone. This is the case that is small enough
 * for the sanitizers; test_interleaving has the larger ones. */
#include "drivers.h"
#include "engine/replies.h"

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

/* The back end's calls that read logits back, and what has gone through them. */
static struct {
    struct backend real;
    size_t rows, selections, largest_selection;
} reads;

static void count_read(struct backend *b, void *to, const struct buffer *from, size_t offset,
                       size_t bytes)
{
    reads.rows++;
    reads.real.read(b, to, from, offset, bytes);
}

static void count_rows(struct backend *b, float *const *to, struct rows from, size_t n_rows)
{
    reads.rows += n_rows;
    reads.real.read_rows(b, to, from, n_rows);
}

static void count_selections(struct backend *b, struct rows x, const struct selection *s, size_t n)
{
    for (size_t i = 0; i < n; i++, reads.selections++)
        reads.largest_selection = max_size(
            reads.largest_selection, s[i].k * sizeof *s->top + s[i].n_named * sizeof *s->values);
    reads.real.select(b, x, s, n);
}

/* Returns the whole rows that the reply took, besides the one that ends the prompt. */
static size_t rows_read_for(struct trit_model *model, const struct engine_submission *s)
{
    reads.rows = reads.selections = 0;
    const struct heard h = request_alone(model, *s);
    const size_t rows = reads.rows - 1;
    expect_plain_replies(model, s, &h);
    return rows;
}

/* The fixture's rows are small, so it is the count of whole rows that matters: the size of a
 * selection does not depend on the vocabulary. */
static void test_default_sampling_reads_back_only_the_likeliest(void **state)
{
    enum { TOKENS = 5 };
    const struct texts *t = *state;
    struct trit_model *model =
        open_model(MODEL, (struct trit_model_options){.speculation = TRIT_SPEC_OFF});
    struct backend *b = engine_weights(model)->backend;
    reads.real = *b;
    b->read = count_read;
    b->read_rows = count_rows;
    b->select = count_selections;
    struct engine_submission s = submission_for(t->tokens[0], 2, TOKENS, 7);
    s.no_cache = true;
    assert_int_equal(rows_read_for(model, &s), 0);
    assert_int_equal(reads.selections, TOKENS - 1);
    assert_in_range(reads.largest_selection, 1, 16 << 10);

    s.options.logprobs = true;
    assert_int_equal(rows_read_for(model, &s), TOKENS - 1);
    assert_int_equal(reads.selections, 0);

    /* The biases rule out nearly every token, so the selection does not decide. */
    struct logit_bias biases[VOCABULARY - 60];
    for (size_t i = 0; i < COUNT_OF(biases); i++)
        biases[i] = (struct logit_bias){(int32_t)i, -INFINITY};
    s.options.logprobs = false;
    s.options.sampling.biases = biases;
    s.options.sampling.n_biases = COUNT_OF(biases);
    assert_int_equal(rows_read_for(model, &s), TOKENS - 1);
    assert_int_equal(reads.selections, TOKENS - 1);
    trit_model_close(model);
}

static void test_a_lost_device_fails_the_requests(void **state)
{
    const struct texts *t = *state;
    struct trit_model *model = open_model(MODEL, OPTIONS);
    ask(model, t, 0, 2);
    assert_false(engine_device_lost(model));
    lose_device(engine_weights(model)->backend);
    for (size_t count = 4; count > 2; count--) {
        struct trit_session *s = open_session(model);
        struct trit_error err = {0};
        const struct trit_prompt prompt = {.tokens = t->tokens[0], .count = count};
        assert_int_equal(trit_session_prefill(s, &prompt, NULL, &err), TRIT_E_IO);
        assert_says(&err, "the device was lost");
        assert_true(engine_device_lost(model));
        trit_session_free(s);
    }
    trit_model_close(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_cached_and_drafted_tokens_have_the_bits_of_a_cold_run),
        cmocka_unit_test(test_default_sampling_reads_back_only_the_likeliest),
        cmocka_unit_test(test_a_lost_device_fails_the_requests),
    };
    return cmocka_run_group_tests(tests, run_cold, free_texts);
}
