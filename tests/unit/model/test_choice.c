/* What "auto" makes of timings, which are made up here, and what an 8 GB card holds of the 27B. */
#include "support.h"

#include "model/placement/ranking.h"

/* A layer has 7 Mi weights, and so has the head. */
static const struct model_shape SHAPE = {.layers = 9,
                                         .vocabulary = 7168,
                                         .embd = 1024,
                                         .ff = 1024,
                                         .heads = 8,
                                         .kv_heads = 8,
                                         .head_dim = 128};

/* It reads 111 tokens a second and writes 10, so the request takes 4.608 + 12.8 = 17.408 s. */
static const struct layer_times CPU = {.decode = 0.01, .prefill = 0.001};

static const struct device CARD = {"cuda:0", .model = "Card"}, CHIP = {"vulkan:1", .model = "Chip"};

static struct candidate faster_by(const struct device *d, double decode, double prefill)
{
    return (struct candidate){d, SHAPE.layers,
                              .times = {.decode = CPU.decode / decode, CPU.prefill / prefill}};
}

static const struct device *winner(const struct candidate *candidates, size_t count,
                                   const struct layer_times *cpu, const char *words)
{
    struct bytes why = {0};
    const struct candidate *best = rank_candidates(candidates, count, cpu, &SHAPE, &why);
    if (!strstr(bytes_span(&why).data, words))
        fail_msg("\"%s\" lacks \"%s\"", bytes_span(&why).data, words);
    bytes_free(&why);
    return best ? best->device : NULL;
}

static void test_the_fastest_wins_and_all_rates_are_told(void **state)
{
    (void)state;
    const struct candidate both[] = {faster_by(&CHIP, 2, 3), faster_by(&CARD, 10, 50)};
    assert_ptr_equal(winner(both, 2, &CPU,
                            "auto chose Card (cuda:0), which should read and write about 5556 and "
                            "100 tokens a second, against 333 and 20 on Chip (vulkan:1), against "
                            "111 and 10 on the CPU"),
                     &CARD);
}

static void test_the_cpu_is_left_only_for_a_tenth(void **state)
{
    (void)state;
    const struct candidate near = faster_by(&CHIP, 1.09, 1.09), far = faster_by(&CHIP, 1.11, 1.11);
    assert_null(
        winner(&near, 1, &CPU, "auto chose the CPU, which should read and write about 111"));
    assert_ptr_equal(winner(&far, 1, &CPU, "auto chose Chip"), &CHIP);
}

/* The limit is 17.408 / 1.1 = 15.83 s. */
static void test_the_prompt_and_the_reply_both_count(void **state)
{
    (void)state;
    const struct candidate reads = faster_by(&CHIP, 0.9, 4);    /* 1.15 + 14.22 s */
    const struct candidate lags = faster_by(&CHIP, 0.8, 100);   /* 0.05 + 16 s */
    const struct candidate writes = faster_by(&CHIP, 2, 0.5);   /* 9.22 + 6.4 s */
    const struct candidate stalls = faster_by(&CHIP, 50, 0.25); /* 18.4 + 0.26 s */
    assert_non_null(winner(&reads, 1, &CPU, ""));
    assert_null(winner(&lags, 1, &CPU, ""));
    assert_non_null(winner(&writes, 1, &CPU, ""));
    assert_null(winner(&stalls, 1, &CPU, ""));
}

static void test_a_split_and_a_slow_link_count(void **state)
{
    (void)state;
    struct candidate both[] = {faster_by(&CARD, 100, 100), faster_by(&CHIP, 2, 2)};
    both[0].layers = 2; /* Seven layers take the CPU 7 and 70 ms. */
    assert_ptr_equal(winner(both, 2, &CPU, "against 142 and 14 on Card"), &CHIP);
    both[0].layers = 6;
    assert_ptr_equal(winner(both, 2, &CPU, ""), &CARD);
    both[0].times.round_trip = 0.05;
    assert_ptr_equal(winner(both, 2, &CPU, ""), &CHIP);
}

static void test_a_device_that_failed_is_passed_over(void **state)
{
    (void)state;
    struct candidate both[] = {faster_by(&CARD, 100, 100), faster_by(&CHIP, 2, 2)};
    error_set(&both[0].fault, TRIT_E_IO, "it crashed");
    assert_ptr_equal(winner(both, 2, &CPU, "on the CPU; not Card (cuda:0): it crashed"), &CHIP);
    assert_ptr_equal(winner(both, 2, NULL, "tokens a second; not Card"), &CHIP);
    assert_null(winner(both, 1, NULL, "auto chose the CPU; not Card (cuda:0): it crashed"));
}

static void test_only_a_whole_model_on_a_fast_card_ends_the_search(void **state)
{
    (void)state;
    const struct device card = {.memory.own = true};
    struct candidate fast = faster_by(&card, 3.1, 3.1), split = faster_by(&card, 100, 100);
    const struct candidate slow = faster_by(&card, 2.9, 2.9), chip = faster_by(&CHIP, 100, 100);
    split.layers--;
    assert_true(is_clear_winner(&fast, &CPU, &SHAPE));
    assert_false(is_clear_winner(&fast, NULL, &SHAPE));
    assert_false(is_clear_winner(&slow, &CPU, &SHAPE));
    assert_false(is_clear_winner(&split, &CPU, &SHAPE));
    assert_false(is_clear_winner(&chip, &CPU, &SHAPE));
    error_set(&fast.fault, TRIT_E_IO, "it crashed");
    assert_false(is_clear_winner(&fast, &CPU, &SHAPE));
}

/* The shape is that of tests/data/shapes.json. A desktop leaves about 7.5 of the card's 8 GiB. */
static size_t layers_on_8_gb(enum packing packing, enum trit_kv_type kv)
{
    const struct model_shape shape = {64,  248320, 5120, 17408, 24,   4,
                                      256, 16,     48,   128,   1024, packing};
    const struct trit_model_options options = {.context = 65536, .key_type = kv, .value_type = kv};
    struct checkpoint *c = NULL;
    check(random_model_open(&c, &shape, &err));
    if (!c)
        abort();
    const size_t layers =
        memory_plan_place(c, &options, &(struct gpu_memory){.bytes = (uint64_t)7680 << 20})
            .gpu_layers;
    assert_int_equal(c->parameters + shape.vocabulary * shape.embd, 26895998464);
    random_model_close(c);
    print_message("%s: %zu layers\n", packing_info(packing)->name, layers);
    return layers;
}

static void test_what_an_8_gb_card_holds_of_the_27b(void **state)
{
    (void)state;
    assert_in_range(layers_on_8_gb(PACK_PQ2_0, TRIT_KV_F16), 64 * 55 / 100, 64 * 65 / 100);
    assert_in_range(layers_on_8_gb(PACK_PTQ1_0, TRIT_KV_Q4_0), 60, 64);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_fastest_wins_and_all_rates_are_told),
        cmocka_unit_test(test_the_cpu_is_left_only_for_a_tenth),
        cmocka_unit_test(test_the_prompt_and_the_reply_both_count),
        cmocka_unit_test(test_a_split_and_a_slow_link_count),
        cmocka_unit_test(test_a_device_that_failed_is_passed_over),
        cmocka_unit_test(test_only_a_whole_model_on_a_fast_card_ends_the_search),
        cmocka_unit_test(test_what_an_8_gb_card_holds_of_the_27b),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
