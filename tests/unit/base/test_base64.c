/* Base64 against the vectors of RFC 4648. */
#include "unit.h"

#include "base/base64.h"

static void test_both_ways(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"", ""},
        {"f", "Zg=="},
        {"fo", "Zm8="},
        {"foo", "Zm9v"},
        {"foob", "Zm9vYg=="},
        {"fooba", "Zm9vYmE="},
        {"foobar", "Zm9vYmFy"},
        {"\xfb\xff\xfe", "+//+"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        struct bytes text = {0}, data = {0};
        base64_encode(&text, span_of(pairs[i][0]));
        assert_true(span_equals(bytes_span(&text), pairs[i][1]));
        assert_true(base64_decode(&data, span_of(pairs[i][1])));
        assert_true(span_equals(bytes_span(&data), pairs[i][0]));
        bytes_free(&text);
        bytes_free(&data);
    }
}

static void test_only_white_space_may_come_between(void **state)
{
    (void)state;
    struct bytes data = {0};
    assert_true(base64_decode(&data, span_of("Zm9v\r\nYg==\n")));
    assert_string_equal(data.data, "foob");
    static const char *const bad[] = {"Zg", "Z===", "Zg==Zg==", "Zm9*", "Zm9v="};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(base64_decode(&data, span_of(bad[i])));
    bytes_free(&data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_both_ways),
        cmocka_unit_test(test_only_white_space_may_come_between),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
