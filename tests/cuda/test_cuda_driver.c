/* The CUDA driver's graphs, and what it makes of a card or a library that fails. */
#include "drivers.h"
#include "emulated.h"
#include "model/support.h"

#include <time.h>

#include "compute/gpu/cuda/card.h"
#include "model/placement/choice.h"

/* The linker puts this in the place of the system's clock, so that a test can make each reading a
 * minute later than the last. */
int hurried_time(clockid_t clock, struct timespec *now) __asm__("__wrap_clock_gettime");
int real_time(clockid_t clock, struct timespec *now) __asm__("__real_clock_gettime");

static time_t hurry, gained;

int hurried_time(clockid_t clock, struct timespec *now)
{
    const int rc = real_time(clock, now);
    now->tv_sec += gained += hurry;
    return rc;
}

/* Passes a word along `length` places, each copy waiting for the one before, and returns what
 * arrives. Chains of one length differ only in their parameters. */
static uint32_t relay(struct backend *b, struct buffer *buffer, size_t first, size_t length,
                      uint32_t word)
{
    b->write(b, buffer, first * sizeof word, &word, sizeof word);
    for (size_t at = first; at < first + length; at++)
        b->copy(b, buffer, (at + 1) * sizeof word, buffer, at * sizeof word, sizeof word);
    word = 0;
    b->read(b, &word, buffer, (first + length) * sizeof word, sizeof word);
    check(b->finish(b, &err));
    return word;
}

static struct buffer *new_track(struct backend *b)
{
    struct buffer *buffer = b->buffer_new(b, sizeof(uint32_t[8 * MAX_LAUNCHES]));
    assert_non_null(buffer);
    check(b->finish(b, &err));
    return buffer;
}

static void test_a_replayed_graph_takes_new_parameters(void **state)
{
    (void)state;
    for (int plain = 0; plain < 2; plain++) {
        struct backend *b = open_gpu(plain);
        struct buffer *buffer = new_track(b);
        for (uint32_t round = 0; round < 5; round++) {
            const uint64_t before = gpu_facts(b)->replayed;
            assert_int_equal(relay(b, buffer, 20 * round, 10, 100 + round), 100 + round);
            assert_int_equal(gpu_facts(b)->replayed > before, round && !plain);
        }
        b->free(b);
    }
}

static void test_only_parameters_that_changed_are_set_again(void **state)
{
    (void)state;
    const struct emulator_counts before = emulator_counts();
    struct backend *b = open_gpu(false);
    struct buffer *buffer = new_track(b);
    for (uint32_t word = 1; word < 5; word++)
        assert_int_equal(relay(b, buffer, 0, 10, word), word);
    assert_int_equal(emulator_counts().nodes_patched, before.nodes_patched);
    assert_int_equal(relay(b, buffer, 20, 10, 5), 5);
    assert_in_range(emulator_counts().nodes_patched - before.nodes_patched, 10, 12);
    assert_int_equal(emulator_counts().graphs_built - before.graphs_built, 1);
    b->free(b);
}

/* The long relay is cut into chains that are alike, so one graph is set again while it is queued.
 */
static void test_more_graphs_than_are_kept_and_more_launches_than_one_holds(void **state)
{
    (void)state;
    struct backend *b = open_gpu(false);
    struct buffer *buffer = new_track(b);
    for (uint32_t i = 0; i < 2 * (MAX_GRAPHS + 4); i++)
        assert_int_equal(relay(b, buffer, i, 4 + i / 2, i + 1), i + 1);
    assert_int_equal(relay(b, buffer, 0, 4, 500), 500);
    const uint64_t before = gpu_facts(b)->replayed;
    assert_int_equal(relay(b, buffer, 0, 5 * MAX_LAUNCHES, 501), 501);
    assert_true(gpu_facts(b)->replayed - before >= 2 * MAX_LAUNCHES);
    b->free(b);
}

/* "auto" runs in this process here, as it does for a library that names no probe program, or one
 * that is missing. Its reasons must hold the words. */
static void expect_choice(const struct checkpoint *c, const char *program, const char *words)
{
    const struct trit_model_options options = {.gpu_layers = 99, .probe_program = program};
    struct device_choice choice;
    check(device_choose(&choice, c, &options, NULL, &err));
    if (!strstr(choice.why, words) || !*choice.why != !*words)
        fail_msg("\"%s\" is not \"%s\"", choice.why, words);
    assert_int_equal(choice.gpu.memory.bytes, 0);
    assert_int_equal(emulator_counts().objects, 0);
}

static void test_auto_takes_only_a_card_that_works_and_is_fast(void **state)
{
    (void)state;
    static const struct {
        const char *fault, *words;
    } cases[] = {
        {"", " on Emulated sm_90 (cuda:0)"},
        {"wrong_mma", "not Emulated sm_90 (cuda:0): it computes wrongly"},
        {"old_driver", "the driver supports version 12.4, and trit needs 13.0"},
        {"out_of_memory", "out of memory"},
        {"no_card", ""},
    };
    struct checkpoint *c = NULL;
    need_emulator();
    check(checkpoint_open(&c, fixture("dense-1bit-Q1_0.gguf").text, true, &err));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        setenv("TRIT_EMULATOR_FAULT", cases[i].fault, 1);
        expect_choice(c, NULL, cases[i].words);
    }
    unsetenv("TRIT_EMULATOR_FAULT");
    setenv("TRIT_EMULATOR_ARCH", "70", 1);
    expect_choice(c, NULL, "the card is sm_70, and trit needs sm_75 or later");
    expect_choice(c, "/no/such/trit", "the card is sm_70");
    checkpoint_close(c);
}

/* A server makes room on its card only when it loads the next model. */
static void test_a_card_that_other_models_fill_is_still_chosen(void **state)
{
    (void)state;
    struct checkpoint *c = NULL;
    struct device card;
    struct device_choice choice;
    need_emulator();
    check(checkpoint_open(&c, fixture("dense-1bit-Q1_0.gguf").text, true, &err));
    device_describe(&card, &(struct gpu_options){GPU_CUDA, .choice = GPU_BEST});
    setenv("TRIT_EMULATOR_FAULT", "out_of_memory", 1);
    check(device_choose(&choice, c, &(struct trit_model_options){0}, &card, &err));
    assert_string_equal(choice.gpu.name, "cuda:0");
    card.memory.bytes = 1 << 20;
    check(device_choose(&choice, c, &(struct trit_model_options){0}, &card, &err));
    assert_int_equal(choice.gpu.memory.bytes, 0);
    assert_non_null(strstr(choice.why, "and 1 are free"));
    checkpoint_close(c);
}

static void test_running_out_of_memory_is_not_the_end(void **state)
{
    (void)state;
    need_emulator();
    struct backend *b = open_gpu(false);
    setenv("TRIT_EMULATOR_FAULT", "out_of_memory", 1);
    assert_null(b->buffer_new(b, BLOCK_BYTES));
    unsetenv("TRIT_EMULATOR_FAULT");
    assert_non_null(b->buffer_new(b, BLOCK_BYTES));
    assert_int_equal(relay(b, new_track(b), 0, 2, 7), 7);
    b->free(b);
}

/* Returns the back end, whose wait has failed. */
static struct backend *wait_with_fault(const char *fault)
{
    struct backend *b = open_gpu(false);
    struct trit_error err = {0};
    assert_non_null(b->buffer_new(b, 1));
    setenv("TRIT_EMULATOR_FAULT", fault, 1);
    assert_int_equal(b->finish(b, &err), TRIT_E_IO);
    unsetenv("TRIT_EMULATOR_FAULT");
    assert_says(&err, "the device was lost");
    assert_says(&err, "restart the program");
    return b;
}

static void test_a_wait_for_a_card_that_hangs_ends(void **state)
{
    (void)state;
    need_emulator();
    hurry = 60;
    struct backend *b = wait_with_fault("hang");
    hurry = 0;
    b->free(b);
}

/* This must be the last test. */
static void test_an_illegal_address_ruins_the_process(void **state)
{
    (void)state;
    need_emulator();
    struct backend *b = wait_with_fault("illegal_address");
    b->free(b);
    struct trit_error err = {0};
    const struct gpu_options options = tested_options();
    assert_int_equal(backend_open_gpu(&b, &options, &err), TRIT_E_IO);
    assert_says(&err, "restart the program");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_replayed_graph_takes_new_parameters),
        cmocka_unit_test(test_only_parameters_that_changed_are_set_again),
        cmocka_unit_test(test_more_graphs_than_are_kept_and_more_launches_than_one_holds),
        emulated_test(test_auto_takes_only_a_card_that_works_and_is_fast),
        emulated_test(test_a_card_that_other_models_fill_is_still_chosen),
        emulated_test(test_running_out_of_memory_is_not_the_end),
        emulated_test(test_a_wait_for_a_card_that_hangs_ends),
        emulated_test(test_an_illegal_address_ruins_the_process),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
