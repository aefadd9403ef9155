/* What the Vulkan driver does with devices unlike lavapipe, which is made to answer as they would.
 */
#include "drivers.h"
#include "model/support.h"

#include <dlfcn.h>

#include "compute/check/check.h"
#include "compute/gpu/vulkan/vulkan.h"

static struct api real;
static struct {
    bool fast_dot_product;
    VkDeviceSize budget, usage;
} card;

static VKAPI_ATTR void VKAPI_CALL describe_card(VkPhysicalDevice device,
                                                VkPhysicalDeviceProperties *properties)
{
    real.GetPhysicalDeviceProperties(device, properties);
    properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
}

static VKAPI_ATTR void VKAPI_CALL describe_dot_products(VkPhysicalDevice device,
                                                        VkPhysicalDeviceProperties2 *properties)
{
    real.GetPhysicalDeviceProperties2(device, properties);
    VkPhysicalDeviceShaderIntegerDotProductPropertiesKHR *dot = properties->pNext;
    if (dot->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES_KHR)
        dot->integerDotProduct4x8BitPackedSignedAccelerated = card.fast_dot_product;
}

static VKAPI_ATTR void VKAPI_CALL describe_budget(VkPhysicalDevice device,
                                                  VkPhysicalDeviceMemoryProperties2 *properties)
{
    VkPhysicalDeviceMemoryBudgetPropertiesEXT *budget = properties->pNext;
    properties->pNext = NULL;
    real.GetPhysicalDeviceMemoryProperties2(device, properties);
    if (budget) {
        budget->heapBudget[0] = card.budget;
        budget->heapUsage[0] = card.usage;
    } else {
        properties->memoryProperties.memoryHeaps[0].size = card.budget;
    }
}

static void test_emulated_dot_products_get_a_notice(void **state)
{
    (void)state;
    for (int fast = 0; fast <= 1; fast++) {
        struct vulkan v = {0};
        check(api_open(&v.vk, &err));
        real = v.vk;
        card.fast_dot_product = fast;
        v.vk.GetPhysicalDeviceProperties = describe_card;
        v.vk.GetPhysicalDeviceProperties2 = describe_dot_products;
        check(vulkan_open_device(&v, &(struct gpu_options){.api = GPU_VULKAN}, &err));
        assert_int_equal(v.gpu.backend.notice == NULL, fast);
        vulkan_driver.close(&v.gpu);
    }
}

static struct backend *open_with_budget(bool has_budget)
{
    struct backend *b = open_gpu(false);
    struct vulkan *v = vulkan_of(gpu_of(b));
    real = v->vk;
    v->vk.GetPhysicalDeviceMemoryProperties2 = describe_budget;
    v->has_budget = has_budget;
    return b;
}

static void test_a_block_past_the_budget_is_refused(void **state)
{
    (void)state;
    struct backend *b = open_with_budget(true);
    card.budget = (VkDeviceSize)4 * BLOCK_BYTES;
    card.usage = card.budget - BLOCK_BYTES + 1;
    assert_null(b->buffer_new(b, BLOCK_BYTES));
    card.usage = card.budget + 1; /* as when another program has grown */
    assert_null(b->buffer_new(b, BLOCK_BYTES));
    card.usage = card.budget - BLOCK_BYTES;
    assert_non_null(b->buffer_new(b, BLOCK_BYTES));
    check(b->finish(b, &err));
    b->free(b);
}

static void test_without_a_budget_blocks_stay_within_the_heap(void **state)
{
    (void)state;
    struct backend *b = open_with_budget(false);
    card.budget = vulkan_of(gpu_of(b))->allocated[0] + BLOCK_BYTES;
    struct buffer *last = b->buffer_new(b, BLOCK_BYTES);
    assert_non_null(last);
    assert_null(b->buffer_new(b, BLOCK_BYTES));
    b->buffer_free(b, last);
    assert_int_equal(gpu_facts(b)->taken, gpu_of(b)->blocks->bytes);
    assert_non_null(b->buffer_new(b, BLOCK_BYTES));
    b->free(b);
}

static void test_submissions_settle_at_a_tenth_of_a_second(void **state)
{
    (void)state;
    static const double rates[] = {5e9, 7e10, 4e13};
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        double most = VULKAN_FIRST_WORK;
        for (int n = 0; n < 6; n++) {
            assert_true(most / rates[i] < 2);
            most = vulkan_next_work(most, most, most / rates[i]);
        }
        assert_float_equal(most / rates[i], 0.1, 1e-6);
    }
}

static void test_transfers_and_small_work_leave_the_pace_alone(void **state)
{
    (void)state;
    assert_true(vulkan_next_work(1e12, 0, 5) == 1e12);
    assert_true(vulkan_next_work(1e12, 1e9, 0.01) == 1e12);
    assert_true(vulkan_next_work(1e12, 1e9, 60) == 1e12 / 4);
}

static double most_work, largest_work;

/* It notes the work of a submission, and keeps the limit from following the rate. */
static void submit_at_a_fixed_pace(struct gpu *g)
{
    largest_work = fmax(largest_work, g->recording.work);
    vulkan_submit(g);
    g->most_work = most_work;
}

static void run_check(const struct check *c, struct backend *b)
{
    struct backend *cpu = NULL;
    check(backend_open_cpu(&cpu, NULL, "scalar", &err));
    check(check_run(c, b, cpu, NULL, &err));
    cpu->free(cpu);
}

/* Each limit is less than the check's largest dispatch, and more than one row of its workgroups.
 * The attention also needs its table after the cut. */
static void test_no_submission_passes_the_limit(void **state)
{
    (void)state;
    static const struct {
        struct check check;
        double most_work;
    } cases[] = {
        {{"split products", CHECK_PRODUCT, 3,
          .product = {PACK_Q1_0, PACK_Q1_0, 128, 200, .normed = false}},
         5e4},
        {{"split attention", CHECK_ATTENTION, 2, .attention = {6, 2, 128, .past = 600}}, 8e6},
    };
    struct gpu_driver paced = vulkan_driver;
    paced.submit = submit_at_a_fixed_pace;
    struct backend *b = open_gpu(false);
    gpu_of(b)->driver = &paced;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        gpu_of(b)->most_work = most_work = cases[i].most_work;
        largest_work = 0;
        run_check(&cases[i].check, b);
        assert_in_range(largest_work, most_work / 2, most_work);
    }
    b->free(b);
}

/* Each dispatch norms one number into the next, so all must run in order with their own parameters.
 */
static void test_a_long_submission_starts_before_it_is_complete(void **state)
{
    (void)state;
    enum { DISPATCHES = 150 };
    float x[DISPATCHES + 1] = {3};
    struct backend *b = open_gpu(false);
    struct buffer *chain = b->buffer_new(b, sizeof x);
    b->write(b, chain, 0, x, sizeof x);
    for (size_t i = 0; i < DISPATCHES; i++) {
        const struct normalization op = {{chain, i, 1, 1}, {chain, i + 1, 1, 1}, .weights = chain};
        b->normalize(b, &op, 1);
    }
    assert_int_equal(vulkan_of(gpu_of(b))->progress.parts_sent, PARTS - 1);
    b->read(b, x, chain, 0, sizeof x);
    assert_true(fabsf(x[DISPATCHES] - 3) < 1e-4F);
    b->free(b);
}

/* For lavapipe's sake the shaders keep loops rolled and few loads in flight. The product's width
 * takes two rounds of staging, and its batches reach the variants for one token and for more. */
static void test_the_shaders_as_a_gpu_compiles_them(void **state)
{
    (void)state;
    static const struct check checks[] = {
        {"unrolled products", CHECK_PRODUCT, 3,
         .product = {PACK_Q4_0, PACK_Q4_0, 2400, 33, .normed = false}},
        {"unrolled attention", CHECK_ATTENTION, 2,
         .attention = {2, 1, 72, .past = 130, .start = 9}},
    };
    struct backend *b = open_gpu(false);
    gpu_of(b)->facts.software = false;
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        run_check(&checks[i], b);
    b->free(b);
}

/* NVIDIA's driver fails when it has been loaded and unloaded some thirty times. */
static void test_the_driver_stays_loaded_after_a_back_end_closes(void **state)
{
    (void)state;
    struct backend *b = open_gpu(false);
    b->free(b);
    assert_non_null(dlopen("libvulkan_lvp.so", RTLD_NOW | RTLD_NOLOAD));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_driver_stays_loaded_after_a_back_end_closes),
        cmocka_unit_test(test_emulated_dot_products_get_a_notice),
        cmocka_unit_test(test_a_block_past_the_budget_is_refused),
        cmocka_unit_test(test_without_a_budget_blocks_stay_within_the_heap),
        cmocka_unit_test(test_submissions_settle_at_a_tenth_of_a_second),
        cmocka_unit_test(test_transfers_and_small_work_leave_the_pace_alone),
        cmocka_unit_test(test_no_submission_passes_the_limit),
        cmocka_unit_test(test_a_long_submission_starts_before_it_is_complete),
        cmocka_unit_test(test_the_shaders_as_a_gpu_compiles_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
