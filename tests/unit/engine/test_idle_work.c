/* Prompts that are computed or loaded ahead: they change no bit, and cost a request nothing. */
#include "replies.h"

#include "base/os/os.h"
#include "engine/model.h"
#include "scratch.h"

/* Text 1 leaves text 0 after 100 tokens, text 2 after 64, and text 3 after 21. */
enum { ORIGIN = 110, NEXT = 150 };

struct subject {
    struct texts *texts;
    struct trit_model *model;
    struct scratch folder;
};

static void reopen(struct subject *s, struct trit_model_options options)
{
    trit_model_close(s->model);
    s->model = open_model(s->texts->file, options);
}

static int set_up(void **state)
{
    struct subject *s = calloc(1, sizeof *s);
    assert_non_null(s);
    s->texts = texts_new(*state, (struct trit_model_options){0});
    s->folder = scratch_new();
    reopen(s, (struct trit_model_options){0});
    *state = s;
    return 0;
}

static int tear_down(void **state)
{
    struct subject *s = *state;
    trit_model_close(s->model);
    scratch_free(&s->folder);
    free(s->texts);
    free(s);
    return 0;
}

static struct trit_prompt prompt_of(const struct subject *s, size_t text, size_t count)
{
    return (struct trit_prompt){.tokens = s->texts->tokens[text], .count = count};
}

/* Answers a prompt of text 0, and leaves the engine held. */
static struct engine_request *answer(struct subject *s)
{
    struct engine_submission first = submission_for(s->texts->tokens[0], ORIGIN, 1, 0);
    first.prompt.stable = FORKS[1];
    struct engine_request *request = post(s->model, first);
    for (struct heard h = {0}; !h.ended;)
        hear(&h, engine_request_wait(request, INFINITY));
    engine_hold(s->model, true);
    return request;
}

static void expect_text_1(struct subject *s, struct engine_request *request)
{
    const struct trit_prompt next = prompt_of(s, 1, NEXT);
    engine_request_compute_ahead(request, &next);
    engine_request_free(request);
}

static void run_one_pass_ahead(struct subject *s)
{
    while (!engine_stats(s->model).idle_tokens)
        engine_step(s->model);
}

static void wait_until_idle(struct subject *s)
{
    engine_hold(s->model, false);
    while (engine_stats(s->model).idle_jobs)
        thread_yield();
}

static void test_the_next_prompt_is_computed_ahead(void **state)
{
    struct subject *s = *state;
    expect_text_1(s, answer(s));
    wait_until_idle(s);
    assert_int_equal(engine_stats(s->model).idle_tokens, NEXT - FORKS[1]);
    assert_int_equal(ask(s->model, s->texts, 1, LENGTH), NEXT);
}

static void test_a_request_runs_alone_and_the_work_goes_on_after_it(void **state)
{
    struct subject *s = *state;
    expect_text_1(s, answer(s));
    run_one_pass_ahead(s);
    const struct engine_stats before = engine_stats(s->model);
    assert_in_range(before.idle_tokens, 1, 16);
    assert_int_equal(before.running, 0);

    struct heard h = {0};
    struct engine_request *other = post(s->model, submission_for(s->texts->tokens[3], 40, 3, 0));
    for (; !h.ended; hear_so_far(&h, other))
        engine_step(s->model);
    engine_request_free(other);
    assert_int_equal(engine_stats(s->model).idle_tokens, before.idle_tokens);

    wait_until_idle(s);
    assert_int_equal(engine_stats(s->model).idle_tokens, NEXT - FORKS[1]);
    assert_int_equal(ask(s->model, s->texts, 1, LENGTH), NEXT);
}

static void test_an_early_follow_up_takes_what_there_is(void **state)
{
    struct subject *s = *state;
    expect_text_1(s, answer(s));
    run_one_pass_ahead(s);
    const size_t done = engine_stats(s->model).idle_tokens;
    struct engine_request *next = post(s->model, submission_for(s->texts->tokens[1], 120, 1, 0));
    struct heard h = {0};
    engine_hold(s->model, false);
    hear_out(&h, next);
    assert_int_equal(h.counts.reused_tokens, FORKS[1] + done);
    assert_int_equal(engine_stats(s->model).idle_jobs, 0);
}

static void run_held(struct subject *s, const int32_t *tokens, size_t count)
{
    struct engine_submission submission = submission_for(tokens, count, 1, 0);
    struct engine_request *request = post(s->model, submission);
    for (struct heard h = {0}; !h.ended; hear_so_far(&h, request))
        engine_step(s->model);
    engine_request_free(request);
}

/* The reply is quoted by a new conversation, as for a title, and then by one that goes on. */
static void test_a_subagents_reply_is_not_followed_up(void **state)
{
    enum { PARENT = 30, REPLY = 120 };
    struct subject *s = *state;
    int32_t parent[PARENT + NEXT - REPLY] = {1, 2, 3};
    memcpy(parent + PARENT, s->texts->tokens[1] + REPLY, (NEXT - REPLY) * sizeof *parent);
    request_alone(s->model, submission_for(parent, PARENT, 1, 0));

    struct engine_request *request = answer(s);
    struct trit_prompt next = prompt_of(s, 1, NEXT);
    next.marks = &(size_t){REPLY};
    next.n_marks = 1;
    engine_request_compute_ahead(request, &next);
    engine_request_free(request);
    run_held(s, parent + 1, COUNT_OF(parent) - 1);
    assert_int_equal(engine_stats(s->model).idle_jobs, 1);
    run_held(s, parent, COUNT_OF(parent));
    assert_int_equal(engine_stats(s->model).idle_jobs, 0);
}

static void test_nothing_runs_while_it_is_suspended(void **state)
{
    struct subject *s = *state;
    expect_text_1(s, answer(s));
    run_one_pass_ahead(s);
    engine_suspend_idle_work(s->model, true);
    assert_false(engine_step(s->model));
    engine_suspend_idle_work(s->model, false);
    wait_until_idle(s);
    assert_int_equal(ask(s->model, s->texts, 1, LENGTH), NEXT);
}

static void test_closing_keeps_what_there_is_and_waits_for_no_more(void **state)
{
    struct subject *s = *state;
    const struct trit_model_options options = {.cache_dir = s->folder.path};
    reopen(s, options);
    expect_text_1(s, answer(s));
    run_one_pass_ahead(s);
    const size_t done = engine_stats(s->model).idle_tokens;
    reopen(s, options);
    assert_in_range(ask(s->model, s->texts, 1, LENGTH), FORKS[1], FORKS[1] + done);
}

static void test_an_eviction_ends_it_whenever_it_comes(void **state)
{
    struct subject *s = *state;
    for (int moment = 0; moment < 2; moment++) {
        reopen(s, (struct trit_model_options){0});
        struct engine_request *request = answer(s);
        if (moment == 0)
            evict(s->model, s->texts, 0, ORIGIN);
        expect_text_1(s, request);
        if (moment == 1) {
            run_one_pass_ahead(s);
            evict(s->model, s->texts, 0, ORIGIN);
        }
        wait_until_idle(s);
        assert_in_range(ask(s->model, s->texts, 1, LENGTH), 0, FORKS[1]);
    }
}

/* Either limit is just what the two conversations hold. */
static void test_it_takes_nothing_from_a_live_conversation(void **state)
{
    struct subject *s = *state;
    uint64_t bytes = 0;
    enum { MEASURING, CACHE_BUDGET, MEMORY_LIMIT, LIMITS };
    for (int limit = MEASURING; limit < LIMITS; limit++) {
        reopen(s, (struct trit_model_options){.cache_ram = limit == CACHE_BUDGET ? bytes : 0});
        ask(s->model, s->texts, 3, 80);
        struct engine_request *request = answer(s);
        bytes = engine_stats(s->model).cached_bytes;
        if (limit == MEMORY_LIMIT)
            engine_limit_memory(s->model, bytes + 8192); /* The job itself takes a little. */
        expect_text_1(s, request);
        wait_until_idle(s);
        engine_limit_memory(s->model, UINT64_MAX);
        assert_true(limit == MEASURING || engine_stats(s->model).cached_bytes <= bytes);
        assert_int_equal(ask(s->model, s->texts, 3, 81), 80);
    }
}

/* The limit is just what the request needs, so it cannot run while the job keeps its tokens. */
static void test_a_request_that_needs_all_the_memory_gets_it(void **state)
{
    struct subject *s = *state;
    expect_text_1(s, answer(s));
    engine_limit_memory(
        s->model, memory_plan_sequence(&engine_loop(s->model)->engine.model->plan, LENGTH - 1));
    static const int32_t other[LENGTH - 1];
    struct engine_request *request = post(s->model, submission_for(other, COUNT_OF(other), 1, 0));
    struct heard h = {0};
    while (engine_step(s->model))
        continue;
    hear_so_far(&h, request);
    engine_request_free(request);
    assert_true(h.ended && !h.rc);
}

static void test_an_expected_prompt_is_loaded_with_each_checkpoint(void **state)
{
    struct subject *s = *state;
    const struct trit_model_options options = {.cache_dir = s->folder.path};
    reopen(s, options);
    ask(s->model, s->texts, 0, FORKS[2]);
    ask(s->model, s->texts, 0, 140);
    reopen(s, options);

    struct trit_error err;
    size_t cached;
    const struct trit_prompt expected = prompt_of(s, 0, NEXT);
    check(engine_prefetch(s->model, &(struct tenant){{{1}}}, &expected, &cached, &err), &err);
    assert_int_equal(cached, 0);
    check(engine_prefetch(s->model, &(struct tenant){0}, &expected, &cached, &err), &err);
    assert_int_equal(cached, 140);
    wait_until_idle(s);
    const struct engine_stats loaded = engine_stats(s->model);
    assert_int_equal(loaded.restored_tokens, 140);
    assert_int_equal(loaded.passes + loaded.unsaved, 0);

    assert_int_equal(ask(s->model, s->texts, 2, 90), FORKS[2]);
    assert_int_equal(ask(s->model, s->texts, 0, NEXT), 140);
    assert_int_equal(engine_stats(s->model).restored_tokens, 140);
}

#define ON(test, file) cmocka_unit_test_prestate_setup_teardown(test, set_up, tear_down, file)
#define ON_BOTH(test) ON(test, DENSE), ON(test, SMALL_HYBRID)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(test_the_next_prompt_is_computed_ahead),
        ON_BOTH(test_a_request_runs_alone_and_the_work_goes_on_after_it),
        ON_BOTH(test_an_early_follow_up_takes_what_there_is),
        ON_BOTH(test_a_subagents_reply_is_not_followed_up),
        ON(test_nothing_runs_while_it_is_suspended, DENSE),
        ON_BOTH(test_closing_keeps_what_there_is_and_waits_for_no_more),
        ON_BOTH(test_an_eviction_ends_it_whenever_it_comes),
        ON_BOTH(test_it_takes_nothing_from_a_live_conversation),
        ON_BOTH(test_a_request_that_needs_all_the_memory_gets_it),
        ON_BOTH(test_an_expected_prompt_is_loaded_with_each_checkpoint),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
