/* The back end's memory, its failures, and what is asked of it before it runs a model. */
#include "drivers.h"
#include "model/support.h"

#include <ctype.h>
#include <pthread.h>

#include "compute/check/trial.h"
#include "model/placement/choice.h"

static const struct device_needs SMALL = {
    .bytes = 1 << 20,
    .tokens = 64,
    .kernels = {.products[PACK_Q1_0].width = 1024, .packing = PACK_Q1_0, .head_dim = 128}};

/* Random transfers, some overlapping and some larger than a staging block, against memmove. */
static void test_transfers_happen_in_order(void **state)
{
    (void)state;
    enum { SIZE = UPLOAD_BYTES + 4099 };
    struct backend *b = open_gpu(false);
    struct buffer *buffer = b->buffer_new(b, SIZE);
    uint8_t *want = malloc(SIZE), *got = malloc(SIZE);
    if (!buffer || !want || !got)
        abort();
    uint32_t random = 0;
    for (size_t i = 0; i < SIZE; i++)
        want[i] = (uint8_t)(i % 251);
    b->write(b, buffer, 0, want, SIZE);
    for (size_t i = 0; i < 400; i++) {
        const size_t range = i < 16 ? 3 * BOUNCE_BYTES : 40, bytes = random_word(&random) % range;
        const size_t to = random_word(&random) % range, from = random_word(&random) % range;
        if (i % 7 == 6) {
            b->copy(b, buffer, to, NULL, 0, bytes);
            memset(want + to, 0, bytes);
        } else if (i % 3 == 2) {
            memmove(want + to, want + SIZE - bytes - i, bytes);
            b->write(b, buffer, to, want + to, bytes);
        } else {
            b->copy(b, buffer, to, buffer, from, bytes);
            memmove(want + to, want + from, bytes);
        }
        if (i % 20 == 0) {
            b->read(b, got, buffer, 1, 80);
            assert_memory_equal(got, want + 1, 80);
        }
    }
    b->read(b, got, buffer, 0, SIZE);
    assert_true(!memcmp(got, want, SIZE));
    check(b->finish(b, &err));
    free(want);
    free(got);
    b->free(b);
}

/* More buffers than one block holds. */
static void test_buffers_start_zeroed_and_give_memory_back(void **state)
{
    (void)state;
    enum { COUNT = 300, BYTES = 300000 };
    static struct buffer *buffers[COUNT];
    struct backend *b = open_gpu(false);
    const uint64_t before = gpu_facts(b)->taken;
    for (uint32_t i = 0; i < COUNT; i++) {
        assert_non_null(buffers[i] = b->buffer_new(b, BYTES));
        b->write(b, buffers[i], BYTES - sizeof i, &i, sizeof i);
    }
    assert_in_range(gpu_facts(b)->taken, COUNT * BYTES, COUNT * BYTES + BLOCK_BYTES);
    for (uint32_t i = 1, word = 0; i < COUNT; i += 49) {
        b->buffer_free(b, buffers[i]);
        buffers[i] = b->buffer_new(b, BYTES);
        b->read(b, &word, buffers[i], BYTES - sizeof word, sizeof word);
        assert_int_equal(word, 0);
        b->read(b, &word, buffers[i + 1], BYTES - sizeof word, sizeof word);
        assert_int_equal(word, i + 1);
    }
    assert_null(b->buffer_new(b, 2 * gpu_facts(b)->memory));
    for (size_t i = 0; i < COUNT; i++)
        b->buffer_free(b, buffers[i * 7 % COUNT]);
    check(b->finish(b, &err));
    assert_int_equal(gpu_facts(b)->taken, before);

    struct buffer *large = b->buffer_new(b, BLOCK_BYTES);
    check(b->finish(b, &err));
    assert_int_equal(gpu_facts(b)->taken, before + BLOCK_BYTES);
    b->buffer_free(b, large); /* while idle */
    assert_int_equal(gpu_facts(b)->taken, before);
    b->free(b);
}

static void test_a_lost_device_fails_every_call(void **state)
{
    (void)state;
    struct backend *b = open_gpu(false), *cpu = NULL;
    check(backend_open_cpu(&cpu, NULL, NULL, &err));
    lose_device(b);
    size_t count = 0;
    const struct check *checks = check_list(&count);
    assert_non_null(b->buffer_new(b, 1));
    assert_int_equal(b->finish(b, NULL), TRIT_E_IO);
    for (size_t i = 0; i < count; i++) {
        struct trit_error err = {0};
        assert_int_equal(check_run(&checks[i], b, cpu, NULL, &err), TRIT_E_IO);
        assert_says(&err, "the device was lost");
    }
    b->free(b);
    cpu->free(cpu);
}

/* Tells whether the device passes the self-check. If not, the reason must hold the words. */
static bool passes(struct backend *gpu, const struct device_needs *needs, const char *words)
{
    struct trit_error reason = {0};
    const bool passed = !device_self_check(gpu, &needs->kernels, &reason);
    assert_says(&reason, words);
    gpu->free(gpu);
    return passed;
}

static void project_without_bias(struct backend *b, const struct projection *op, size_t n_rows)
{
    struct projection wrong = *op;
    const struct linear first = {.matrix = op->products[0].weights->matrix};
    wrong.products[0].weights = &first;
    gpu_project(b, &wrong, n_rows);
}

static void test_only_a_device_that_is_right_passes(void **state)
{
    (void)state;
    struct device_needs odd = SMALL;
    odd.kernels.rotation_block = 2 * MAX_ROTATION_BLOCK;
    struct backend *faulty = open_gpu(false), *idle = open_gpu(false);
    faulty->project = project_without_bias;
    skip_kernels(idle);
    assert_false(passes(faulty, &SMALL, "it computes wrongly: the check of products differs"));
    assert_false(passes(idle, &SMALL, "it computes wrongly"));
    assert_false(passes(open_gpu(false), &odd, "rotates blocks of 8192"));
    assert_true(passes(open_gpu(false), &SMALL, ""));
}

/* The driver's name, as in "cuda", and a suffix. */
static struct test_path device_named(const char *suffix)
{
    struct test_path name;
    snprintf(name.text, sizeof name.text, "%.*s%s", (int)strcspn(test_device(), ":"), test_device(),
             suffix);
    return name;
}

static struct gpu_memory survey(const char *name)
{
    struct device_choice choice;
    check(device_choose(&choice, NULL, &(struct trit_model_options){.device = name}, NULL, &err));
    return choice.gpu.memory;
}

static void test_a_survey_finds_the_device_that_would_be_opened(void **state)
{
    (void)state;
    assert_int_equal(survey("cpu").bytes, 0);
    assert_int_equal(survey(device_named(":99").text).bytes, 0);
    assert_int_equal(survey(device_named(":").text).bytes, 0);
    const struct gpu_memory gpu = survey(test_device());
    struct backend *b = open_gpu(false);
    assert_int_equal(gpu.bytes, gpu_facts(b)->memory);
    assert_true(gpu.named);
    assert_int_equal(gpu.own, !strcmp(gpu_facts(b)->type, "discrete GPU"));
    b->free(b);
}

static void test_a_named_device_is_never_replaced(void **state)
{
    (void)state;
    static const struct {
        const char *suffix, *words;
        int rc;
    } cases[] = {
        {":0", "quantised KV or --device cpu", TRIT_E_NOMEM},
        {":99", "no device 99; the last is ", TRIT_E_NOT_FOUND},
        {":", "unknown", TRIT_E_ARGUMENT},
        {":-1", "unknown", TRIT_E_ARGUMENT},
        {"0", "unknown", TRIT_E_ARGUMENT},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct backend *b = NULL;
        struct trit_error err = {0};
        struct test_path name = device_named(cases[i].suffix);
        name.text[0] = (char)toupper(name.text[0]);
        assert_int_equal(device_open(&b, name.text, NULL,
                                     &(struct device_needs){.bytes = UINT64_MAX}, NULL, &err),
                         cases[i].rc);
        assert_says(&err, cases[i].words);
    }
}

struct thread_work {
    struct backend *b;
    struct buffer *buffer;
    uint32_t word;
};

static void *read_and_replace(void *argument)
{
    struct thread_work *e = argument;
    e->b->read(e->b, &e->word, e->buffer, 0, sizeof e->word);
    e->buffer = e->b->buffer_new(e->b, BLOCK_BYTES);
    e->word++;
    if (e->buffer)
        e->b->write(e->b, e->buffer, 0, &e->word, sizeof e->word);
    return NULL;
}

/* Each thread waits for what the one before recorded, and takes a new block. */
static void test_any_thread_may_use_the_device(void **state)
{
    (void)state;
    struct thread_work e = {.b = open_gpu(false)};
    assert_non_null(e.buffer = e.b->buffer_new(e.b, sizeof e.word));
    for (uint32_t i = 1; i <= 2; i++) {
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, read_and_replace, &e), 0);
        assert_int_equal(pthread_join(thread, NULL), 0);
        assert_non_null(e.buffer);
        assert_int_equal(e.word, i);
    }
    check(e.b->finish(e.b, &err));
    e.b->free(e.b);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_transfers_happen_in_order),
        cmocka_unit_test(test_buffers_start_zeroed_and_give_memory_back),
        cmocka_unit_test(test_a_lost_device_fails_every_call),
        cmocka_unit_test(test_only_a_device_that_is_right_passes),
        cmocka_unit_test(test_a_survey_finds_the_device_that_would_be_opened),
        cmocka_unit_test(test_a_named_device_is_never_replaced),
        cmocka_unit_test(test_any_thread_may_use_the_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
