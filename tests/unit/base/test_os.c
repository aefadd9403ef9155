/* What os.h promises, on the system that runs the tests. */
#include "unit.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/os/os.h"

static void test_the_peak_outlasts_the_memory(void **state)
{
    (void)state;
    enum { SIZE = 96 << 20 };
    const uint64_t before = os_peak_memory();
    volatile char *block = malloc(SIZE);
    assert_non_null(block);
    for (size_t i = 0; i < SIZE; i += 1024)
        block[i] = 1;
    free((void *)block);
    os_trim_memory();
    assert_in_range(os_peak_memory() - before, SIZE / 2, 2 * (uint64_t)SIZE);
}

static void test_random_bytes_differ(void **state)
{
    (void)state;
    uint8_t first[256] = {0}, second[256] = {0};
    assert_false(os_random(first, sizeof first, NULL));
    assert_false(os_random(second, sizeof second, NULL));
    assert_memory_not_equal(first + 240, second + 240, 16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_peak_outlasts_the_memory),
        cmocka_unit_test(test_random_bytes_differ),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
