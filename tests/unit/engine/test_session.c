/* What a session reuses, and that reuse gives the bits of a cold run. */
#include "unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/engine.h"
#include "engine/request.h"

enum { VOCABULARY = 293, CONTEXT = 200 };

struct subject {
    struct trit_model *model;
    struct trit_session *session;
    int32_t tokens[CONTEXT + 1];
};

static void open_subject(struct subject *s, const char *file)
{
    char path[1024];
    struct trit_error err;
    assert_non_null(getenv("TRIT_FIXTURES"));
    snprintf(path, sizeof path, "%s/%s", getenv("TRIT_FIXTURES"), file);
    struct trit_model_options options = {.context = CONTEXT, .batch = 16};
    if (trit_model_open(&s->model, path, &options, &err) ||
        trit_session_new(&s->session, s->model, &err))
        fail_msg("%s", err.message);
    for (int32_t i = 0; i <= CONTEXT; i++)
        s->tokens[i] = i * i % 280;
}

static void close_subject(struct subject *s)
{
    trit_session_free(s->session);
    trit_model_close(s->model);
}

/* Returns the tokens reused. */
static size_t prefill(struct subject *s, size_t count, size_t stable)
{
    struct trit_session *cold = NULL;
    size_t reused = 0;
    struct trit_prompt prompt = {.tokens = s->tokens, .count = count, .stable = stable};
    assert_int_equal(trit_session_prefill(s->session, &prompt, &reused, NULL), 0);
    assert_int_equal(trit_session_length(s->session), count);
    assert_int_equal(trit_session_new(&cold, s->model, NULL), 0);
    assert_int_equal(trit_session_append(cold, s->tokens, count, NULL, NULL), 0);
    assert_memory_equal(trit_session_logits(s->session), trit_session_logits(cold),
                        VOCABULARY * sizeof(float));
    trit_session_free(cold);
    return reused;
}

static void test_dense_reuses_to_the_token(void **state)
{
    (void)state;
    struct subject s;
    open_subject(&s, "dense-1bit-Q1_0.gguf");
    assert_int_equal(prefill(&s, 70, 0), 0);
    assert_int_equal(prefill(&s, 70, 0), 70);
    assert_int_equal(prefill(&s, 90, 0), 70);
    assert_int_equal(prefill(&s, 80, 0), 79);
    s.tokens[33]++;
    assert_int_equal(prefill(&s, 80, 0), 33);
    close_subject(&s);
}

static void test_hybrid_reuses_to_its_checkpoints(void **state)
{
    (void)state;
    struct subject s;
    open_subject(&s, "hybrid-1bit-Q1_0.gguf");
    assert_int_equal(prefill(&s, 40, 37), 0);
    assert_int_equal(prefill(&s, 50, 0), 40);
    s.tokens[45]++; /* the end of the first prompt is the last checkpoint before this */
    assert_int_equal(prefill(&s, 70, 70), 40);
    assert_int_equal(trit_session_append(s.session, s.tokens, 5, NULL, NULL), 0);
    assert_int_equal(prefill(&s, 70, 70), 70); /* its logits were kept too */
    assert_int_equal(prefill(&s, 80, 0), 70);
    s.tokens[20]++; /* a branch shows only when a prompt takes it, so the next one gains */
    assert_int_equal(prefill(&s, 80, 0), 0);
    s.tokens[20]++;
    assert_int_equal(prefill(&s, 80, 0), 20);
    s.tokens[20] -= 2;
    assert_int_equal(prefill(&s, 81, 0), 80);
    close_subject(&s);
}

static bool stop_early(void *user, uint64_t done, uint64_t total)
{
    (void)user, (void)total;
    return done < 32;
}

static void test_failures_keep_what_was_computed(void **state)
{
    (void)state;
    struct subject s;
    open_subject(&s, "hybrid-1bit-Q1_0.gguf");
    struct trit_prompt prompt = {.tokens = s.tokens, .count = 60, .progress = {stop_early, NULL}};
    assert_int_equal(trit_session_prefill(s.session, &prompt, NULL, NULL), TRIT_E_CANCELLED);
    assert_null(trit_session_logits(s.session));
    prompt.count = CONTEXT + 1;
    assert_int_equal(trit_session_prefill(s.session, &prompt, NULL, NULL), TRIT_E_CONTEXT);
    assert_int_equal(trit_session_append(s.session, (int32_t[]){1, VOCABULARY}, 2, NULL, NULL),
                     TRIT_E_ARGUMENT);
    const size_t held = trit_session_length(s.session); /* The engine ran on meanwhile. */
    assert_in_range(held, 32, 60);
    assert_int_equal(prefill(&s, CONTEXT, 0), held);
    assert_int_equal(trit_session_append(s.session, s.tokens, 1, NULL, NULL), TRIT_E_CONTEXT);
    close_subject(&s);
}

#ifdef __SANITIZE_ADDRESS__
/* From the sanitizer's interface, whose header GCC does not install. */
int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t),
                                              void (*)(const volatile void *));

static _Atomic size_t allocations;

static void count_allocation(const volatile void *p, size_t size)
{
    (void)p, (void)size;
    allocations++;
}

static void ignore_free(const volatile void *p)
{
    (void)p;
}

static void test_decoding_allocates_nothing_within_a_page(void **state)
{
    (void)state;
    struct subject s;
    struct engine_request *request;
    struct engine_submission submission = engine_submission_defaults();
    size_t counts[40], tokens = 0;
    assert_true(__sanitizer_install_malloc_and_free_hooks(count_allocation, ignore_free));
    open_subject(&s, "rotated-v2-PTQ1_0.gguf");
    submission.prompt = (struct trit_prompt){.tokens = s.tokens, .count = 4};
    submission.options.ignore_eos = true;
    submission.max_drafts = 0;
    engine_hold(s.model, true);
    assert_int_equal(engine_submit(&request, s.model, &submission, NULL), 0);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        engine_step(s.model);
        for (const struct engine_event *e; (e = engine_request_poll(request));)
            tokens += e->kind == ENGINE_TOKEN;
        counts[i] = allocations;
    }
    assert_int_equal(tokens, COUNT_OF(counts));
    assert_true(counts[0] > 0);
    assert_int_equal(counts[39], counts[5]); /* the text's buffers exist by then */
    engine_request_free(request);
    close_subject(&s);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_dense_reuses_to_the_token),
        cmocka_unit_test(test_hybrid_reuses_to_its_checkpoints),
        cmocka_unit_test(test_failures_keep_what_was_computed),
#ifdef __SANITIZE_ADDRESS__
        cmocka_unit_test(test_decoding_allocates_nothing_within_a_page),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
