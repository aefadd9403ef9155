/* cmocka, with the headers that it expects before it. */
#ifndef TRIT_TESTS_UNIT_H
#define TRIT_TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#undef fail /* the name belongs to base/error.h; tests use fail_msg */
#undef fail_msg
#define fail_msg(...)              \
    do {                           \
        print_error(__VA_ARGS__);  \
        print_error("\n");         \
        _fail(__FILE__, __LINE__); \
    } while (0)

/* TRIT_TEST_ONLY is a pattern, with * and ?, for the names of the tests to run. */
__attribute__((constructor)) static void choose_tests(void)
{
    if (getenv("TRIT_TEST_ONLY"))
        cmocka_set_test_filter(getenv("TRIT_TEST_ONLY"));
}

/* Under QEMU, the system cannot start a test's own program again as a child. */
static inline void skip_under_qemu(void)
{
#ifdef TEST_UNDER_QEMU
    skip();
#endif
}

/* Where the tests of whole models run them. */
static inline const char *test_device(void)
{
    const char *device = getenv("TRIT_TEST_DEVICE");
    return device ? device : "cpu";
}

#endif
