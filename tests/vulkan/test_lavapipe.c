/* What holds only for Vulkan on a software rasteriser. tests/gpu has the rest. */
#include "drivers.h"

static void test_auto_skips_a_software_rasteriser(void **state)
{
    (void)state;
    struct backend *b = NULL;
    struct trit_error why = {0};
    const struct gpu_options options = {GPU_VULKAN, .choice = GPU_BEST_HARDWARE};
    assert_int_equal(backend_open_gpu(&b, &options, &why), TRIT_E_NOT_FOUND);
    assert_says(&why, "only devices are software rasterisers");
    struct gpu_listing listing;
    assert_int_equal(gpu_survey(&listing, &options, NULL), TRIT_E_NOT_FOUND);
    assert_int_equal(listing.count, 1);
}

static void test_the_devices_are_counted(void **state)
{
    (void)state;
    struct backend *b = NULL;
    struct trit_error why = {0};
    const struct gpu_options options = {GPU_VULKAN, GPU_NUMBERED, .number = 1};
    assert_int_equal(backend_open_gpu(&b, &options, &why), TRIT_E_NOT_FOUND);
    assert_says(&why, "no device 1; the last is vulkan:0");
    struct gpu_listing listing;
    assert_int_equal(gpu_survey(&listing, &options, NULL), TRIT_E_NOT_FOUND);
    assert_int_equal(listing.count, 1);
}

/* Two fills of one buffer with no barrier between, which the layers must report: otherwise their
 * silence in the other tests means nothing. */
static int provoke_layers(void)
{
    struct gpu *g = gpu_of(open_gpu(false));
    const struct transfer fill = {.to = {g->bounce->block, g->bounce->offset}, .bytes = 4};
    gpu_transfer(g, fill.to, fill.from, fill.bytes);
    g->driver->copy(g, &fill);
    g->backend.free(&g->backend);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc > 1 && !strcmp(argv[1], "hazard"))
        return provoke_layers();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_auto_skips_a_software_rasteriser),
        cmocka_unit_test(test_the_devices_are_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
