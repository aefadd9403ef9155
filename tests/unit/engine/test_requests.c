/* Requests on the engine's thread: what they share, and that none changes or holds up another. */
#include "replies.h"

#include <stdatomic.h>

#include "engine/model.h"
#include "scratch.h"

enum { STREAMS = 64, CONTEXT = 1024 };

static int32_t text[CONTEXT];

static int set_up(void **state)
{
    uint64_t seed = 3;
    (void)state;
    for (size_t i = 0; i < CONTEXT; i++)
        text[i] = (int32_t)random_below(&seed, 250);
    return 0;
}

static const struct trit_model_options PLAIN = {.speculation = TRIT_SPEC_OFF, .threads = 2};

static uint64_t bytes_for(struct trit_model *model, size_t tokens)
{
    return memory_plan_sequence(&engine_weights(model)->plan, tokens);
}

/* Nobody reads until all have been submitted, and then only one request at a time. */
static void many_streams_share_each_pass_and_say_what_they_would_alone(void **state)
{
    (void)state;
    enum { TOKENS = 24 };
    struct trit_model *model = open_model(SMALL_HYBRID, PLAIN);
    struct engine_request *requests[STREAMS];
    struct heard *heard = calloc(STREAMS, sizeof *heard);
    assert_non_null(heard);
    engine_hold(model, true);
    for (size_t i = 0; i < STREAMS; i++)
        requests[i] = post(model, submission_for(text + i, 2, TOKENS, i));
    engine_hold(model, false);
    for (size_t i = 0; i < STREAMS; i++)
        hear_out(&heard[i], requests[i]);
    const struct engine_stats stats = engine_stats(model);
    assert_true(stats.segments >= 60 * stats.passes);
    for (size_t i = 0; i < STREAMS; i++) {
        const struct engine_submission s = submission_for(text + i, 2, TOKENS, i);
        expect_plain_replies(model, &s, &heard[i]);
    }
    free(heard);
    trit_model_close(model);
}

static void choices_run_together_from_one_prefill(void **state)
{
    (void)state;
    for (int no_cache = 0; no_cache < 2; no_cache++) {
        struct trit_model *model = open_model(SMALL_HYBRID, PLAIN);
        struct engine_submission s = submission_for(text, 70, 10, 5);
        s.n_choices = 3;
        s.no_cache = no_cache;
        const struct heard h = request_alone(model, s);
        assert_int_equal(engine_stats(model).passes, 1 + 9);
        assert_int_equal(engine_stats(model).rows, 70 + 3 * 9);
        assert_int_equal(h.counts.computed_tokens, 70);
        assert_int_equal(h.counts.output_tokens, 3 * 10);
        assert_int_equal(h.counts.decoded_tokens, 3 * 9);
        assert_memory_not_equal(h.choices[0].ids, h.choices[1].ids, 10 * sizeof(int32_t));
        expect_plain_replies(model, &s, &h);
        trit_model_close(model);
    }
}

static void drafts_for_many_streams_change_no_reply(void **state)
{
    (void)state;
    struct trit_model *model =
        open_model(SMALL_HYBRID, (struct trit_model_options){.drafts_min = 3, .threads = 2});
    struct engine_submission s = submission_for(text, 50, 40, 1);
    const struct logit_bias few[] = {{'a', 20}, {'b', 20}}; /* The n-grams are often right. */
    s.options.sampling.biases = few;
    s.options.sampling.n_biases = COUNT_OF(few);
    s.n_choices = MOST_CHOICES;
    struct heard h = request_alone(model, s);
    assert_true(h.counts.drafted > 0);
    expect_plain_replies(model, &s, &h);
    trit_model_close(model);

    model = open_model(
        SMALL_HYBRID, (struct trit_model_options){.speculation = TRIT_SPEC_NGRAM, .drafts_min = 3});
    h = request_alone(model, s);
    assert_in_range(h.counts.accepted, 1, h.counts.drafted - 1);
    assert_true(engine_stats(model).passes < 40);
    expect_plain_replies(model, &s, &h);
    trit_model_close(model);
}

static void queued_prompts_are_not_matched_on_every_pass(void **state)
{
    (void)state;
    struct trit_model_options options = PLAIN;
    options.parallel = 1;
    struct trit_model *model = open_model(DENSE, options);
    struct engine_request *queued[STREAMS];
    engine_hold(model, true);
    struct engine_request *stream = post(model, submission_for(text, 4, 100, 0));
    engine_step(model);
    const uint64_t before = engine_stats(model).matches;
    for (size_t i = 0; i < STREAMS; i++)
        queued[i] = post(model, submission_for(text + i, 40, 1, 0));
    for (size_t i = 0; i < 50; i++)
        assert_true(engine_step(model));
    assert_int_equal(engine_stats(model).waiting, STREAMS);
    assert_int_equal(engine_stats(model).matches - before, STREAMS);
    for (size_t i = 0; i < STREAMS; i++)
        engine_request_free(queued[i]);
    engine_request_free(stream);
    trit_model_close(model);
}

static void a_paused_request_holds_up_no_other(void **state)
{
    (void)state;
    struct trit_model_options options = PLAIN;
    options.parallel = 2;
    options.context = CONTEXT;
    struct trit_model *model = open_model(SMALL_HYBRID, options);
    const struct engine_submission slow = submission_for(text, 4, 300, 0);
    const struct engine_submission other = submission_for(text + 1, 4, 20, 1);
    struct engine_request *unread = post(model, slow);
    while (engine_step(model))
        continue;
    assert_in_range(engine_stats(model).passes, 250, 260);
    struct heard h = request_alone(model, other);
    assert_int_equal(engine_stats(model).running, 1); /* It has kept its place, */
    engine_limit_memory(model, bytes_for(model, 304));
    request_alone(model, other);
    assert_int_equal(engine_stats(model).set_aside, 1); /* but it cannot keep its memory. */
    expect_plain_replies(model, &other, &h);
    h = (struct heard){0};
    hear_out(&h, unread);
    expect_plain_replies(model, &slow, &h);
    trit_model_close(model);
}

static void a_request_that_pauses_leaves_its_memory_to_one_that_was_waiting(void **state)
{
    (void)state;
    struct trit_model_options options = PLAIN;
    options.context = CONTEXT;
    struct trit_model *model = open_model(DENSE, options);
    struct heard h = {0};
    engine_limit_memory(model, bytes_for(model, 320));
    engine_hold(model, true);
    struct engine_request *unread = post(model, submission_for(text, 20, 300, 0));
    engine_step(model);
    struct engine_request *waiting = post(model, submission_for(text + 1, 260, 1, 1));
    engine_step(model);
    assert_int_equal(engine_stats(model).waiting, 1);
    while (engine_step(model))
        continue;
    hear_so_far(&h, waiting);
    assert_true(h.ended && !h.rc);
    engine_request_free(unread);
    engine_request_free(waiting);
    trit_model_close(model);
}

/* Their logits are in the cache, so their prompts are done as soon as they are admitted. */
static void prompts_that_need_no_pass_still_wait_for_a_place(void **state)
{
    (void)state;
    struct trit_model_options options = PLAIN;
    options.parallel = 1;
    struct trit_model *model = open_model(SMALL_HYBRID, options);
    const struct engine_submission s = submission_for(text, 20, 5, 0);
    struct engine_request *requests[3];
    request_alone(model, s);
    engine_hold(model, true);
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        requests[i] = post(model, s);
    while (engine_step(model))
        assert_in_range(engine_stats(model).running, 0, 1);
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        struct heard h = {0};
        hear_so_far(&h, requests[i]);
        assert_true(h.ended);
        assert_int_equal(h.counts.reused_tokens, 20);
        engine_request_free(requests[i]);
    }
    trit_model_close(model);
}

/* A job that keeps the cache's file thread busy until it is opened. */
struct gate {
    struct file_job job;
    struct monitor monitor;
    bool open;
};

static void wait_at_gate(void *user)
{
    struct gate *gate = user;
    monitor_enter(&gate->monitor);
    while (!gate->open)
        monitor_wait(&gate->monitor, INFINITY);
    monitor_leave(&gate->monitor);
}

static void pass_gate(void *user)
{
    (void)user;
}

static void post_gate(struct loop *l, void *user)
{
    struct gate *gate = user;
    gate->job = (struct file_job){.run = wait_at_gate, .done = pass_gate, .user = gate};
    cache_post(l->engine.cache, &gate->job);
}

static void open_gate(struct gate *gate)
{
    monitor_enter(&gate->monitor);
    gate->open = true;
    monitor_notify(&gate->monitor);
    monitor_leave(&gate->monitor);
}

static void stream_beside_a_waiting_image(size_t batch)
{
    static const uint8_t black[3 * VISION_UNIT * VISION_UNIT];
    const struct fixture_path tower = fixture_path("vision/mmproj-Q8_0.gguf");
    struct trit_model *model = open_model(
        "chat/tiny.gguf", (struct trit_model_options){.mmproj = tower.text, .batch = batch});
    struct engine_submission s = submission_for(text, 4, 2, 0);
    struct gate gate = {.monitor = MONITOR_INIT};
    struct heard h = {0}, streamed = {0};
    s.prompt.images = &(struct trit_image){black, VISION_UNIT, VISION_UNIT, 1};
    s.prompt.n_images = 1;
    loop_call(engine_loop(model), post_gate, &gate);
    engine_hold(model, true);
    struct engine_request *looking = post(model, s);
    struct engine_request *stream = post(model, submission_for(text, 4, 30, 1));
    while (engine_step(model))
        continue;
    hear_so_far(&streamed, stream);
    assert_int_equal(streamed.counts.output_tokens, 30);
    engine_request_free(stream);
    engine_hold(model, false);
    assert_int_equal(engine_stats(model).images_encoded, 0);
    open_gate(&gate);
    hear_out(&h, looking);
    assert_int_equal(h.counts.output_tokens, 2);
    assert_int_equal(engine_stats(model).images_encoded, 1);
    trit_model_close(model);
    monitor_destroy(&gate.monitor);
}

static void reading_the_tower_holds_up_no_stream(void **state)
{
    (void)state;
    stream_beside_a_waiting_image(0);
    stream_beside_a_waiting_image(1);
}

static void a_disk_restore_holds_up_no_stream(void **state)
{
    (void)state;
    const struct scratch folder = scratch_new();
    struct trit_model_options options = PLAIN;
    options.cache_dir = folder.path;
    const struct engine_submission saved = submission_for(text, 130, 3, 0);
    const struct engine_submission stream = submission_for(text + 1, 4, 30, 1);
    struct trit_model *model = open_model(SMALL_HYBRID, options);
    request_alone(model, saved);
    trit_model_close(model);

    struct gate gate = {.monitor = MONITOR_INIT};
    struct heard restored = {0};
    model = open_model(SMALL_HYBRID, options);
    loop_call(engine_loop(model), post_gate, &gate);
    struct engine_request *restoring = post(model, saved);
    const struct heard h = request_alone(model, stream);
    hear_so_far(&restored, restoring);
    assert_int_equal(restored.progress, 0);
    open_gate(&gate);
    hear_out(&restored, restoring);
    assert_int_equal(restored.counts.reused_tokens, 130);
    expect_plain_replies(model, &stream, &h);
    expect_plain_replies(model, &saved, &restored);
    trit_model_close(model);
    monitor_destroy(&gate.monitor);
    scratch_free(&folder);
}

static void an_uncached_request_neither_reads_nor_stores(void **state)
{
    (void)state;
    struct trit_model *model = open_model(DENSE, PLAIN);
    struct engine_submission s = submission_for(text, 40, 3, 0), private = s;
    private.no_cache = true;
    request_alone(model, private);
    assert_int_equal(engine_stats(model).bytes, 0);
    assert_int_equal(request_alone(model, s).counts.reused_tokens, 0);
    assert_int_equal(request_alone(model, s).counts.reused_tokens, 39);
    assert_int_equal(request_alone(model, private).counts.reused_tokens, 0);
    trit_model_close(model);
}

/* Two requests with one prompt arrive together. Returns the tokens that the second reused. */
static size_t shared_in_flight(const char *salt, bool first_uncached)
{
    struct trit_model *model = open_model(SMALL_HYBRID, PLAIN);
    struct engine_submission first = submission_for(text, 60, 1, 0), second = first;
    struct heard h[2] = {0};
    first.no_cache = first_uncached;
    assert_int_equal(tenant_make(&second.tenant, span_of(""), span_of(salt), NULL), 0);
    engine_hold(model, true);
    struct engine_request *requests[] = {post(model, first), post(model, second)};
    engine_hold(model, false);
    hear_out(&h[0], requests[0]);
    hear_out(&h[1], requests[1]);
    /* One that shares nothing does not wait either. */
    assert_true(h[1].counts.reused_tokens || engine_stats(model).passes == 1);
    trit_model_close(model);
    return h[1].counts.reused_tokens;
}

static void only_a_tenants_own_prompts_are_waited_for(void **state)
{
    (void)state;
    assert_int_equal(shared_in_flight("", false), 59);
    assert_int_equal(shared_in_flight("other", false), 0);
    assert_int_equal(shared_in_flight("", true), 0);
}

static void a_prompt_that_repeats_a_running_reply_is_not_kept_waiting(void **state)
{
    (void)state;
    struct trit_model *model = open_model(SMALL_HYBRID, PLAIN);
    struct heard first = {0}, second = {0};
    int32_t longer[42] = {0};
    engine_hold(model, true);
    struct engine_request *stream = post(model, submission_for(text, 20, 100, 0));
    for (size_t i = 0; i < 20; i++)
        engine_step(model);
    hear_so_far(&first, stream);
    memcpy(longer, text, 20 * sizeof *text);
    memcpy(longer + 20, first.choices[0].ids, 20 * sizeof *text);
    struct engine_request *follower = post(model, submission_for(longer, COUNT_OF(longer), 1, 0));
    engine_step(model);
    hear_so_far(&second, follower);
    assert_true(second.ended);
    assert_int_equal(second.counts.reused_tokens, 39);
    engine_request_free(stream);
    engine_request_free(follower);
    trit_model_close(model);
}

static void choices_take_turns_in_memory_that_holds_one(void **state)
{
    (void)state;
    struct trit_model *model = open_model(SMALL_HYBRID, PLAIN);
    struct engine_submission s = submission_for(text, 60, 20, 2);
    s.n_choices = 3;
    engine_limit_memory(model, bytes_for(model, 80));
    const struct heard h = request_alone(model, s);
    assert_true(engine_stats(model).set_aside >= 2);
    expect_plain_replies(model, &s, &h);
    trit_model_close(model);
}

static void a_reply_waits_for_promised_memory_and_otherwise_ends(void **state)
{
    (void)state;
    struct trit_model *model = open_model(DENSE, PLAIN);
    const struct engine_submission s = submission_for(text, 60, 20, 2);
    engine_limit_memory(model, bytes_for(model, 64));
    struct heard h = request_alone(model, s);
    assert_int_equal(h.results[0].finish, FINISH_CONTEXT_FULL);
    assert_int_equal(h.choices[0].count, 5);
    assert_int_equal(request_alone(model, submission_for(text, 65, 1, 0)).rc, TRIT_E_NOMEM);

    h = (struct heard){0};
    engine_promise_memory(model, UINT64_MAX);
    struct engine_request *request = post(model, s);
    while (engine_step(model))
        continue;
    hear_so_far(&h, request);
    assert_int_equal(h.choices[0].count, 5);
    assert_false(h.finished);
    engine_limit_memory(model, bytes_for(model, 80));
    hear_out(&h, request);
    expect_plain_replies(model, &s, &h);
    trit_model_close(model);
}

static void count_wake(void *user)
{
    ++*(atomic_size_t *)user;
}

static void an_owner_is_woken_once_and_may_cancel_at_any_point(void **state)
{
    (void)state;
    struct trit_model *model = open_model(DENSE, PLAIN);
    struct engine_submission s = submission_for(text, 10, 50, 0);
    struct heard h = {0};
    atomic_size_t wakes = 0;
    s.n_choices = 2;
    s.wake = count_wake;
    s.user = &wakes;
    engine_hold(model, true);
    struct engine_request *request = post(model, s);
    engine_request_cancel(request);
    hear_out(&h, request);
    assert_int_equal(h.rc, TRIT_E_CANCELLED);

    h = (struct heard){0};
    wakes = 0;
    request = post(model, s);
    for (size_t i = 0; i < 3; i++)
        engine_step(model);
    assert_int_equal(wakes, 1);
    hear_so_far(&h, request);
    engine_step(model);
    assert_int_equal(wakes, 2);
    engine_request_cancel(request);
    hear_out(&h, request);
    assert_int_equal(h.rc, 0);
    assert_int_equal(h.counts.output_tokens, 2 * 4);
    assert_int_equal(h.results[1].finish, FINISH_CANCELLED);
    assert_int_equal(engine_stats(model).running, 0);
    trit_model_close(model);
}

static void a_bad_submission_is_refused_at_once(void **state)
{
    (void)state;
    struct trit_model *model = open_model(DENSE, PLAIN);
    struct engine_submission s = submission_for(text, LENGTH + 1, 1, 0);
    struct engine_request *request = NULL;
    struct trit_error err;
    assert_int_equal(engine_submit(&request, model, &s, &err), TRIT_E_CONTEXT);
    s.prompt.count = 4;
    s.options.stop_token_ids = &(int32_t){VOCABULARY};
    s.options.n_stop_token_ids = 1;
    assert_int_equal(engine_submit(&request, model, &s, &err), TRIT_E_ARGUMENT);
    assert_non_null(strstr(err.message, "stop_token_ids"));
    trit_model_close(model);
}

/* Owners on several threads, which drop, cancel and finish requests as it pleases them. */

struct owner {
    struct trit_model *model;
    const struct tokens *plain; /* Choice i of every request says plain[i]. */
    uint64_t seed;
    size_t compared, wrong;
};

static void *own_requests(void *user)
{
    struct owner *o = user;
    for (size_t round = 0; round < 8; round++) {
        struct engine_submission s = submission_for(text, 60, 12, 0);
        struct logit_bias *lent = calloc(1, sizeof *lent); /* It changes nothing. */
        struct engine_request *request = NULL;
        struct heard h = {0};
        s.n_choices = 2;
        s.no_cache = !random_below(&o->seed, 4);
        s.options.sampling.biases = lent;
        s.options.sampling.n_biases = lent != NULL;
        o->wrong += engine_submit(&request, o->model, &s, NULL) != 0;
        for (size_t n = random_below(&o->seed, 50); request && n && !h.ended; n--) {
            hear(&h, engine_request_wait(request, INFINITY));
            if (!random_below(&o->seed, 40))
                engine_request_cancel(request);
        }
        engine_request_free(request);
        free(lent);
        o->wrong += h.rc && h.rc != TRIT_E_CANCELLED;
        for (size_t i = 0; i < 2; o->compared += h.choices[i++].count)
            o->wrong += memcmp(h.choices[i].ids, o->plain[i].ids,
                               h.choices[i].count * sizeof(int32_t)) != 0;
    }
    return NULL;
}

static void owners_may_leave_at_any_moment(void **state)
{
    (void)state;
    struct trit_model *model =
        open_model(SMALL_HYBRID, (struct trit_model_options){.threads = 2, .drafts_min = 2});
    const struct engine_submission s = submission_for(text, 60, 12, 0);
    const struct tokens plain[] = {plain_reply(model, &s, 0), plain_reply(model, &s, 1)};
    struct owner owners[4];
    struct thread threads[COUNT_OF(owners)];
    engine_limit_memory(model, 4 * bytes_for(model, 128));
    for (size_t i = 0; i < COUNT_OF(owners); i++) {
        owners[i] = (struct owner){.model = model, .plain = plain, .seed = i};
        assert_int_equal(thread_start(&threads[i], own_requests, &owners[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(owners); i++)
        thread_join(threads[i]);
    for (size_t i = 0; i < COUNT_OF(owners); i++)
        assert_true(owners[i].compared && !owners[i].wrong);
    assert_int_equal(trit_cache_evict(model, &(struct trit_prompt){0}, NULL, NULL), 0);
    assert_int_equal(engine_stats(model).bytes, 0);
    trit_model_close(model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_streams_share_each_pass_and_say_what_they_would_alone),
        cmocka_unit_test(choices_run_together_from_one_prefill),
        cmocka_unit_test(drafts_for_many_streams_change_no_reply),
        cmocka_unit_test(queued_prompts_are_not_matched_on_every_pass),
        cmocka_unit_test(a_paused_request_holds_up_no_other),
        cmocka_unit_test(a_request_that_pauses_leaves_its_memory_to_one_that_was_waiting),
        cmocka_unit_test(prompts_that_need_no_pass_still_wait_for_a_place),
        cmocka_unit_test(reading_the_tower_holds_up_no_stream),
        cmocka_unit_test(a_disk_restore_holds_up_no_stream),
        cmocka_unit_test(an_uncached_request_neither_reads_nor_stores),
        cmocka_unit_test(only_a_tenants_own_prompts_are_waited_for),
        cmocka_unit_test(a_prompt_that_repeats_a_running_reply_is_not_kept_waiting),
        cmocka_unit_test(choices_take_turns_in_memory_that_holds_one),
        cmocka_unit_test(a_reply_waits_for_promised_memory_and_otherwise_ends),
        cmocka_unit_test(an_owner_is_woken_once_and_may_cancel_at_any_point),
        cmocka_unit_test(a_bad_submission_is_refused_at_once),
        cmocka_unit_test(owners_may_leave_at_any_moment),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
