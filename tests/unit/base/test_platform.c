/* What platform.h promises, on the system that runs the tests. */
#include "unit.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/platform.h"

static void test_a_nameless_file_appears_only_when_named(void **state)
{
    (void)state;
    char folder[] = "/tmp/trit-platform-XXXXXX";
    assert_non_null(mkdtemp(folder));
    char *path = path_join(folder, "named");
    const int fd = platform_create_nameless(folder);
    if (fd >= 0) {
        assert_int_equal(write(fd, "key 42\n", 7), 7);
        assert_int_equal(platform_name_file(fd, path), 0);
        assert_true(platform_name_file(fd, path) < 0 && errno == EEXIST);
        assert_true(file_read_entry(folder, "named", "key", 0) == 42);
        assert_false(close(fd) || unlink(path));
    }
    free(path);
    assert_false(rmdir(folder)); /* so it held nothing else */
    if (fd < 0)
        skip();
}

static void test_the_peak_outlasts_the_memory(void **state)
{
    (void)state;
    enum { SIZE = 96 << 20 };
    const uint64_t before = platform_peak_memory();
    volatile char *block = malloc(SIZE);
    assert_non_null(block);
    for (size_t i = 0; i < SIZE; i += 1024)
        block[i] = 1;
    free((void *)block);
    platform_trim_memory();
    assert_in_range(platform_peak_memory() - before, SIZE / 2, 2 * (uint64_t)SIZE);
}

static void test_random_bytes_differ(void **state)
{
    (void)state;
    uint8_t first[256] = {0}, second[256] = {0};
    assert_false(platform_random(first, sizeof first, NULL));
    assert_false(platform_random(second, sizeof second, NULL));
    assert_memory_not_equal(first + 240, second + 240, 16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_nameless_file_appears_only_when_named),
        cmocka_unit_test(test_the_peak_outlasts_the_memory),
        cmocka_unit_test(test_random_bytes_differ),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
