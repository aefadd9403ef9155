/* Every kernel against the scalar CPU kernels, and against itself in batches of other sizes. */
#include "drivers.h"
#include "model/support.h"

#include "compute/check/check.h"

static struct backend *open_scalar(void)
{
    struct backend *b = NULL;
    check(backend_open_cpu(&b, NULL, "scalar", &err));
    return b;
}

static void run_checks(struct backend *gpu, const struct check *checks, size_t count)
{
    struct backend *cpu = open_scalar();
    size_t failures = 0;
    for (size_t i = 0; i < count; i++) {
        struct trit_error err = {0};
        double error = 0;
        failures += check_run(&checks[i], gpu, cpu, &error, &err) != 0;
        print_message("%-32s %.1e %s\n", checks[i].name, error, err.message);
    }
    cpu->free(cpu);
    gpu->free(gpu);
    assert_int_equal(failures, 0);
}

static void test_kernels_match_the_cpu(void **state)
{
    (void)state;
    size_t count = 0;
    const struct check *checks = check_list(&count);
    run_checks(open_gpu(false), checks, count);
}

static void test_products_without_optional_features(void **state)
{
    (void)state;
    size_t count = 0;
    const struct check *checks = check_list(&count);
    struct backend *gpu = open_gpu(true);
    assert_string_equal(gpu->kernels, tested_options().api == GPU_CUDA ? "cuda" : "vulkan-2");
    run_checks(gpu, checks, getenv("TRIT_TEST_FULL") ? 4 : 1);
}

/* With room for the partial results of one span, three spans take three waves; a row alone has room
 * for all at once. */
static void test_waves_of_attention_change_no_bit(void **state)
{
    (void)state;
    const struct check c = {"attention in waves", CHECK_ATTENTION, 9,
                            .attention = {10, 2, 128, .past = 508, .start = 200, .qwen = true,
                                          .projected = true, .packing = PACK_F32}};
    struct backend *gpu = open_gpu(false);
    check(gpu->reserve(gpu, &(struct workload){.rows = 12, .heads = 10, .head_dim = 128}, &err));
    struct gpu *g = gpu_of(gpu);
    g->partial_bytes = sizeof(float[2][12][10]) * (128 + (g->tiles.wide_partials ? 8 : 2));
    g->tiles.sweep_queries = 0; /* a sweep needs no waves */
    run_checks(gpu, &c, 1);
}

static void test_more_rows_than_a_dispatch_takes(void **state)
{
    (void)state;
    struct backend *gpu = open_gpu(false);
    if (gpu_facts(gpu)->software && !getenv("TRIT_TEST_FULL")) {
        gpu->free(gpu);
        skip();
    }
    const struct check checks[] = {
        {"long products", CHECK_PRODUCT, RUN_ROWS + 70,
         .product = {PACK_Q1_0, PACK_Q8_0, 128, 9, .normed = false}},
        {"a matrix larger than a binding", CHECK_PRODUCT, 1, /* which is 128 MiB on lavapipe */
         .product = {PACK_F32, PACK_Q1_0, 1024, 33000, .normed = false}},
        {"the widest rotation", CHECK_PRODUCT, 2,
         .product = {PACK_F32, PACK_F32, 8192, 9, true, MAX_ROTATION_BLOCK, ACTIVATION_NONE}},
        {"a long delta rule", CHECK_DELTA, RUN_ROWS + 9, .delta = {1, 2, 32, .grouped = false}},
        {"the widest delta rule", CHECK_DELTA, 9,
         .delta = {1, 1, gpu_of(gpu)->tiles.delta_dim, .grouped = false}},
        {"the narrowest attention", CHECK_ATTENTION, 70, .attention = {3, 1, 8, .past = 1000}},
        {"attention before a wide rotation", CHECK_ATTENTION, 3,
         .attention = {16,
                       2,
                       128,
                       {TRIT_KV_Q8_0, TRIT_KV_Q8_0},
                       .past = 254,
                       .start = 240,
                       .projected = true,
                       .packing = PACK_F32,
                       .rotation = 2048}},
        {"heads across runs of columns", CHECK_ATTENTION, 3,
         .attention = {15, 3, 72, .past = 254, .start = 240, .projected = true,
                       .packing = PACK_F32}},
    };
    run_checks(gpu, checks, COUNT_OF(checks));
}

/* For lavapipe's sake the shaders keep some loops rolled, which a GPU's do not. */
static void test_the_delta_rule_as_a_gpu_compiles_it(void **state)
{
    (void)state;
    if (!getenv("TRIT_TEST_FULL") || tested_options().api != GPU_VULKAN)
        skip();
    const struct check c = {"the unrolled delta rule", CHECK_DELTA, 1,
                            .delta = {1, 2, 128, .grouped = false}};
    struct backend *gpu = open_gpu(false);
    gpu_of(gpu)->facts.software = false;
    run_checks(gpu, &c, 1);
}

/* CUDA chooses its kernels by how much of the card the work fills. These checks take the kernels
 * for large work whole, and those for small work when their batches are cut. */
static void test_work_that_fills_the_device(void **state)
{
    (void)state;
    if (tested_options().api != GPU_CUDA)
        skip();
    const struct check checks[] = {
        {"tiles of Q8_0", CHECK_PRODUCT, 70,
         .product = {PACK_Q8_0, PACK_Q8_0, 416, 300, .normed = false}},
        {"tiles of Q4_1", CHECK_PRODUCT, 70,
         .product = {PACK_Q4_1, PACK_Q4_1, 416, 300, .normed = false}},
        {"tiles of Q4_0", CHECK_PRODUCT, 70,
         .product = {PACK_Q4_0, PACK_Q4_0, 416, 300, .normed = false}},
        {"tiles of Q5_1", CHECK_PRODUCT, 70,
         .product = {PACK_Q5_1, PACK_Q5_0, 416, 300, .normed = false}},
        {"tiles of Q5_K", CHECK_PRODUCT, 70,
         .product = {PACK_Q5_K, PACK_Q5_K, 2304, 300, .normed = false}},
        {"tiles of Q2_K and Q3_K", CHECK_PRODUCT, 130,
         .product = {PACK_Q2_K, PACK_Q3_K, 256, 70, .normed = false}},
        {"tiles of PQ2_0", CHECK_PRODUCT, 130,
         .product = {PACK_PQ2_0, PACK_PQ2_0, 2176, 300, .normed = false}},
        {"attention of many rows", CHECK_ATTENTION, 70,
         .attention = {12, 2, 256, {TRIT_KV_Q8_0, TRIT_KV_Q4_0}, .past = 500, .qwen = true}},
        {"attention of a few rows", CHECK_ATTENTION, 4, .attention = {12, 2, 128, .past = 300}},
    };
    run_checks(open_gpu(false), checks, COUNT_OF(checks));
}

/* What a large card does at depth, with few queries and with many. */
static void test_spans_that_are_folded_before_they_are_merged(void **state)
{
    (void)state;
    if (tested_options().api != GPU_CUDA)
        skip();
    const struct check checks[] = {
        {"a deep fold", CHECK_ATTENTION, 3, .attention = {10, 2, 64, .past = 3000}},
        {"a wide fold", CHECK_ATTENTION, 40, .attention = {24, 2, 128, .past = 600}},
    };
    struct backend *gpu = open_gpu(false);
    gpu_of(gpu)->tiles.sweep_queries = 0;
    gpu_of(gpu)->tiles.merge_spans = 2;
    run_checks(gpu, checks, COUNT_OF(checks));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_kernels_match_the_cpu),
        cmocka_unit_test(test_products_without_optional_features),
        cmocka_unit_test(test_waves_of_attention_change_no_bit),
        cmocka_unit_test(test_more_rows_than_a_dispatch_takes),
        cmocka_unit_test(test_work_that_fills_the_device),
        cmocka_unit_test(test_spans_that_are_folded_before_they_are_merged),
        cmocka_unit_test(test_the_delta_rule_as_a_gpu_compiles_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
