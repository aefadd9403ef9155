/* The variants of the shaders give the plain ones' bits, and tuning drops one that does not. The
 * argument is a mask of those to test, which the device must offer. */
#include "drivers.h"
#include "model/support.h"

#include "compute/check/trial.h"
#include "compute/gpu/vulkan/vulkan.h"

static const struct tuning_size SMALL = {.rows = 64, .tokens = 129, .repeats = 1};
static unsigned expected;
static struct api real;

static struct bytes results_of(struct backend *b, const struct check *c)
{
    struct trial t = {.b = b, .chunk = c->rows};
    if (c->kind == CHECK_PRODUCT)
        try_product(&t, &c->product, c->rows);
    else
        try_attention(&t, &c->attention, c->rows);
    assert_true(!t.rc && t.results.size);
    check(b->finish(b, &err));
    return t.results;
}

static void test_variants_change_no_bit(void **state)
{
    (void)state;
    const struct check checks[] = {
        {"PQ2_0", CHECK_PRODUCT, 70,
         .product = {PACK_PQ2_0, PACK_PQ2_0, 2048, 70, true, .rotation = 1024}},
        {"attention", CHECK_ATTENTION, 3,
         .attention = {4,
                       1,
                       128,
                       {TRIT_KV_Q8_0, TRIT_KV_Q8_0},
                       .past = 254,
                       .start = 250,
                       .projected = true,
                       .packing = PACK_PQ2_0,
                       .rotation = 512}},
        {"Q1_0", CHECK_PRODUCT, 70, .product = {PACK_Q1_0, PACK_F16, 384, 70, true, .rotation = 8}},
        {"PTQ1_0", CHECK_PRODUCT, 70,
         .product = {PACK_PTQ1_0, PACK_Q8_0, 384, 70, true, .rotation = 128}},
    };
    struct backend *b = open_gpu(false);
    gpu_of(b)->variants &= expected;
    for (size_t i = 0; i < (getenv("TRIT_TEST_FULL") ? COUNT_OF(checks) : 1); i++) {
        struct bytes varied = results_of(b, &checks[i]);
        assert_int_equal(gpu_of(b)->variants, expected); /* All are offered, and have compiled. */
        gpu_of(b)->variants = 0;
        struct bytes plain = results_of(b, &checks[i]);
        gpu_of(b)->variants = expected;
        if (plain.size != varied.size || memcmp(plain.data, varied.data, plain.size) != 0)
            fail_msg("the variants change the results of %s", checks[i].name);
        bytes_free(&plain);
        bytes_free(&varied);
    }
    b->free(b);
}

static struct gpu *faulty;

static VKAPI_ATTR void VKAPI_CALL skip_with_subgroups(VkCommandBuffer commands, uint32_t x,
                                                      uint32_t y, uint32_t z)
{
    if (!(faulty->variants >> VARIANT_SUBGROUPS & 1))
        real.CmdDispatch(commands, x, y, z);
}

static VKAPI_ATTR VkResult VKAPI_CALL refuse_full_subgroups(VkDevice device, VkPipelineCache cache,
                                                            uint32_t count,
                                                            const VkComputePipelineCreateInfo *info,
                                                            const VkAllocationCallbacks *allocator,
                                                            VkPipeline *out)
{
    return info->stage.flags
               ? VK_ERROR_UNKNOWN
               : real.CreateComputePipelines(device, cache, count, info, allocator, out);
}

static void test_tuning_drops_a_broken_variant(void **state)
{
    (void)state;
    for (int compiles = 0; compiles <= 1; compiles++) {
        struct backend *b = open_gpu(false);
        struct vulkan *v = vulkan_of(faulty = gpu_of(b));
        real = v->vk;
        if (compiles)
            v->vk.CmdDispatch = skip_with_subgroups;
        else
            v->vk.CreateComputePipelines = refuse_full_subgroups;
        const uint64_t taken = faulty->facts.taken;
        check(gpu_tune(faulty, SMALL, &err));
        print_message("%s\n", faulty->facts.variants);
        assert_false(faulty->variants >> VARIANT_SUBGROUPS & 1);
        assert_non_null(strstr(faulty->facts.variants, compiles
                                                           ? "Subgroups: dropped, as it computes"
                                                           : "Subgroups: dropped, as it does not"));
        assert_null(strstr(faulty->facts.variants, "Dot products: dropped"));
        assert_int_equal(faulty->facts.taken, taken);
        b->free(b);
    }
}

int main(int argc, char **argv)
{
    expected = argc > 1 ? (unsigned)strtoul(argv[1], NULL, 0) : 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_variants_change_no_bit),
        cmocka_unit_test(test_tuning_drops_a_broken_variant),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
