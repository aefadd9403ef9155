/* What the tree keeps, who goes first, and what happens when memory is short. */
#include "texts.h"

static struct texts *dense, *hybrid;

static int set_up(void **state)
{
    (void)state;
    dense = texts_new(DENSE, (struct trit_model_options){0});
    hybrid = texts_new(SMALL_HYBRID, (struct trit_model_options){0});
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    free(dense);
    free(hybrid);
    return 0;
}

static struct trit_session *submit(struct trit_model *model, const int32_t *tokens, size_t count)
{
    struct trit_session *s = open_session(model);
    struct trit_error err;
    check(session_submit_prompt(s, &(struct trit_prompt){.tokens = tokens, .count = count}, &err),
          &err);
    return s;
}

static size_t await(struct trit_session *s)
{
    struct trit_error err;
    size_t reused = 0;
    check(session_await(s, NULL, &reused, &err), &err);
    return reused;
}

static bool is_complete(void *user, uint64_t done, uint64_t total)
{
    (void)user;
    return !done ? total > 0 : done == total;
}

/* The work must be over already, since a held engine would never end it. */
static void expect_over(struct trit_session *s)
{
    assert_int_equal(session_await(s, &(struct trit_progress){is_complete, NULL}, NULL, NULL), 0);
}

static uint64_t bytes_for(struct trit_model *model, size_t tokens)
{
    const struct model *m = engine_weights(model);
    return memory_plan_sequence(&m->plan, tokens);
}

static void test_paths_share_their_pages(void **state)
{
    (void)state;
    struct trit_model *model = open_model(DENSE, dense->options);
    for (size_t count = 10; count <= 150; count += 10)
        assert_int_equal(ask(model, dense, 0, count), count - 10);
    assert_int_equal(engine_stats(model).cached_bytes, bytes_for(model, 150));
    assert_int_equal(ask(model, dense, 1, 128), FORKS[1]);
    assert_int_equal(engine_stats(model).cached_bytes, bytes_for(model, 150) + bytes_for(model, 1));
    assert_int_equal(engine_stats(model).cached_tokens, 150 + 128 - FORKS[1]);
    trit_model_close(model);
}

static void test_a_prefix_that_many_want_is_computed_once(void **state)
{
    (void)state;
    struct trit_model *model = open_model(SMALL_HYBRID, hybrid->options);
    struct trit_session *sessions[TEXTS];
    size_t distinct = 0;
    engine_hold(model, true);
    for (size_t i = 0; i < TEXTS; i++) {
        sessions[i] = submit(model, hybrid->tokens[i], LENGTH);
        distinct += LENGTH - FORKS[i];
    }
    engine_hold(model, false);
    for (size_t i = 0; i < TEXTS; i++) {
        assert_int_equal(await(sessions[i]), FORKS[i]);
        assert_true(has_cold_logits(hybrid, i, sessions[i]));
        trit_session_free(sessions[i]);
    }
    assert_int_equal(engine_stats(model).rows, distinct);
    trit_model_close(model);
}

static void test_a_long_prompt_lets_a_stream_and_a_short_prompt_through(void **state)
{
    (void)state;
    struct trit_model *model = open_model(DENSE, (struct trit_model_options){.batch = 16});
    struct trit_session *stream = submit(model, dense->tokens[0], 1);
    await(stream);
    engine_hold(model, true);
    struct trit_session *slow = submit(model, dense->tokens[4], LENGTH);
    struct trit_session *quick = submit(model, dense->tokens[0] + 1, 8);
    for (size_t i = 1; i < 6; i++) {
        assert_int_equal(session_submit_tokens(stream, dense->tokens[0] + i, 1, NULL, NULL), 0);
        engine_step(model);
        await(stream);
        assert_int_equal(engine_stats(model).passes, i + 1);
    }
    assert_int_equal(engine_stats(model).running, 1);
    expect_over(quick);
    engine_hold(model, false);
    await(slow);
    assert_true(has_cold_logits(dense, 4, slow) && has_cold_logits(dense, 0, stream));
    trit_session_free(stream);
    trit_session_free(slow);
    trit_session_free(quick);
    trit_model_close(model);
}

/* Each pass ends one prompt, and there is always another with a better match. */
static void test_a_prompt_without_a_match_gets_its_turn(void **state)
{
    (void)state;
    enum { RIVALS = 60 };
    struct trit_model *model = open_model(DENSE, (struct trit_model_options){.parallel = 1});
    struct trit_session *rivals[RIVALS];
    ask(model, dense, 0, 40);
    engine_hold(model, true);
    struct trit_session *stranger = submit(model, dense->tokens[0] + 1, 4);
    for (size_t i = 0; i < RIVALS; i++)
        rivals[i] = submit(model, dense->tokens[0], 41 + i);
    for (size_t i = 0; i < RIVALS * 2 / 3; i++)
        engine_step(model);
    expect_over(stranger);
    assert_in_range(engine_stats(model).waiting, 1, RIVALS - 1);
    trit_session_free(stranger);
    for (size_t i = 0; i < RIVALS; i++)
        trit_session_free(rivals[i]);
    trit_model_close(model);
}

static void test_eviction_on_command_keeps_siblings(void **state)
{
    (void)state;
    for (struct texts *t = dense; t; t = t == dense ? hybrid : NULL) {
        struct trit_model *model = open_model(t->file, t->options);
        ask(model, t, 0, 120);
        ask(model, t, 1, 110);
        ask(model, t, 1, 130);
        struct trit_session *holder = submit(model, t->tokens[1], 131);
        await(holder);
        assert_int_equal(evict(model, t, 2, 70), 0);
        assert_int_equal(evict(model, t, 1, 105), 131 - FORKS[1]);
        trit_session_free(holder); /* which must not put it back */
        assert_int_equal(ask(model, t, 0, 121), 120);
        assert_int_equal(ask(model, t, 1, 131), FORKS[1]);
        trit_model_close(model);
    }
}

static void test_the_budget_drops_the_checkpoints_that_save_least(void **state)
{
    (void)state;
    struct trit_model *model = open_model(SMALL_HYBRID, hybrid->options);
    const uint64_t checkpoint = bytes_for(model, 0) + VOCABULARY * sizeof(float);
    const uint64_t budget = bytes_for(model, LENGTH) + 3 * checkpoint;
    trit_model_close(model);
    model = open_model(SMALL_HYBRID, (struct trit_model_options){.cache_ram = budget,
                                                                 .speculation = TRIT_SPEC_OFF});
    ask(model, hybrid, 0, FORKS[1]); /* the oldest, and the one that others share */
    for (size_t count = FORKS[1] + 2; count < 120; count += 2) {
        assert_int_equal(ask(model, hybrid, 0, count), count - 2);
        assert_true(engine_stats(model).cached_bytes <= budget);
    }
    assert_in_range(engine_stats(model).checkpoints, 3, 5);
    assert_int_equal(ask(model, hybrid, 1, LENGTH), FORKS[1]);
    trit_model_close(model);
}

static void test_a_session_is_set_aside_and_resumed(void **state)
{
    (void)state;
    struct trit_model *model = open_model(SMALL_HYBRID, hybrid->options);
    const uint64_t limit = bytes_for(model, 128);
    struct trit_error err;
    engine_limit_memory(model, limit);
    struct trit_session *s[] = {submit(model, hybrid->tokens[0], 60),
                                submit(model, hybrid->tokens[3], 60)};
    await(s[0]);
    await(s[1]);
    for (size_t i = 0; i < 16; i++) {
        const size_t text = i % 2 * 3;
        check(trit_session_append(s[i % 2], hybrid->tokens[text] + 60 + i / 2, 1, NULL, &err),
              &err);
        assert_true(has_cold_logits(hybrid, text, s[i % 2]));
        assert_true(engine_stats(model).bytes <= limit);
    }
    assert_true(engine_stats(model).set_aside >= 16);

    assert_int_equal(trit_session_append(s[0], hybrid->tokens[0] + 68, 61, NULL, &err),
                     TRIT_E_NOMEM);
    assert_non_null(strstr(err.message, "129 tokens need"));
    check(trit_session_append(s[0], hybrid->tokens[0] + 68, 60, NULL, &err), &err);
    assert_true(has_cold_logits(hybrid, 0, s[0]));
    trit_session_free(s[0]);
    trit_session_free(s[1]);
    trit_model_close(model);
}

static struct {
    struct buffer *(*buffer_new)(struct backend *b, size_t bytes);
    const struct page_pool *pool;
    uint64_t bytes;
} device;

static struct buffer *small_buffer_new(struct backend *b, size_t bytes)
{
    return device.pool->bytes + bytes > device.bytes ? NULL : device.buffer_new(b, bytes);
}

static void test_a_full_device_costs_the_cache_before_a_request(void **state)
{
    (void)state;
    struct trit_model *model = open_model(SMALL_HYBRID, hybrid->options);
    struct model *m = engine_weights(model);
    device.buffer_new = m->backend->buffer_new;
    device.pool = &m->pool;
    device.bytes = bytes_for(model, 128);
    m->backend->buffer_new = small_buffer_new;
    for (size_t text = 0; text < TEXTS; text++)
        ask(model, hybrid, text, 128);
    struct trit_session *s = submit(model, hybrid->tokens[0], LENGTH);
    assert_int_equal(session_await(s, NULL, NULL, NULL), TRIT_E_NOMEM);
    ask(model, hybrid, 0, 128);
    trit_session_free(s);
    trit_model_close(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_paths_share_their_pages),
        cmocka_unit_test(test_a_prefix_that_many_want_is_computed_once),
        cmocka_unit_test(test_a_long_prompt_lets_a_stream_and_a_short_prompt_through),
        cmocka_unit_test(test_a_prompt_without_a_match_gets_its_turn),
        cmocka_unit_test(test_eviction_on_command_keeps_siblings),
        cmocka_unit_test(test_the_budget_drops_the_checkpoints_that_save_least),
        cmocka_unit_test(test_a_session_is_set_aside_and_resumed),
        cmocka_unit_test(test_a_full_device_costs_the_cache_before_a_request),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
