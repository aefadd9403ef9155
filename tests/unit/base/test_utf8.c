#include "unit.h"

#include <string.h>

#include "base/utf8.h"

#define BAD "\xef\xbf\xbd"

static struct span span(const char *text)
{
    return (struct span){text, strlen(text)};
}

static size_t encode(uint32_t code, size_t size, char *out)
{
    for (size_t i = size - 1; i; i--, code >>= 6)
        out[i] = (char)(0x80 | (code & 0x3f));
    out[0] = (char)(size == 1 ? code : 0xff00U >> size | code);
    return size;
}

static void only_shortest_forms_of_scalar_values_are_valid(void **state)
{
    (void)state;
    static const uint32_t ends[] = {0, 0x80, 0x800, 0x10000, 0x200000};
    for (size_t size = 1; size <= 4; size++) {
        for (uint32_t code = 0; code < ends[size]; code++) {
            char text[4];
            bool valid = code >= ends[size - 1] && code <= 0x10ffff && code >> 11 != 0xd800 >> 11;
            if (utf8_valid_prefix((struct span){text, encode(code, size, text)}) != valid * size)
                fail_msg("U+%04X in %zu bytes", code, size);
        }
    }
}

static void the_error_gives_the_offset(void **state)
{
    (void)state;
    struct trit_error err;
    assert_int_equal(utf8_check((struct span){"a\0é", 4}, "prompt", &err), 0);
    assert_int_equal(utf8_check(span("é caf\xe9 au lait"), "prompt", &err), TRIT_E_ARGUMENT);
    assert_non_null(strstr(err.message, "prompt: invalid UTF-8 at byte 6 (0xe9)"));
}

static void only_a_character_that_can_still_be_completed_is_cut(void **state)
{
    (void)state;
    static const size_t whole[] = {0, 1, 1, 3, 3, 3, 6, 6, 6, 6, 10};
    for (size_t size = 0; size < COUNT_OF(whole); size++)
        assert_int_equal(utf8_whole_prefix((struct span){"aé漢😀", size}), whole[size]);
    assert_int_equal(utf8_whole_prefix(span("a\x80")), 2);
    assert_int_equal(utf8_whole_prefix(span("a\xff")), 2);
    assert_int_equal(utf8_whole_prefix(span("\xed\xa0")), 2);
    assert_int_equal(utf8_whole_prefix(span("\xe6\xe6")), 1);
}

/* Expected: Python's bytes.decode(errors="replace"). */
static void repair_replaces_each_broken_character_once(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"x\xf1\x80\x80\xe1\x80\xc2y\x80z\x80\xbfw", "x" BAD BAD BAD "y" BAD "z" BAD BAD "w"},
        {"\xc0\xaf\xe0\x80\xbf", BAD BAD BAD BAD BAD},
        {"\xed\xa0\x80é", BAD BAD BAD "é"},
        {"é\xf0\x9f\x98", "é" BAD},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct bytes out = {0};
        utf8_append_repaired(&out, span(cases[i][0]));
        assert_string_equal(out.data, cases[i][1]);
        bytes_free(&out);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_shortest_forms_of_scalar_values_are_valid),
        cmocka_unit_test(the_error_gives_the_offset),
        cmocka_unit_test(only_a_character_that_can_still_be_completed_is_cut),
        cmocka_unit_test(repair_replaces_each_broken_character_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
