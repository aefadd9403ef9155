/* Jansson's own reading of each text is the oracle. */
#include "unit.h"

#include "base/json.h"

static void reads_as_jansson_does(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "{\"a\": [1, 2.5, \"x,\\\"y\\\\\"], \"b\": null}",
        " 7 ",
        "\"\"",
        "[]",
        "true",
        "",
        " ",
        "1, 2",
        "1], [2",
        "1]",
        "{} x",
        "{\"a\":",
        "\"open",
        "[1,]",
        "{\n\"a\" 1}",
        "1e999",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        json_error_t why;
        struct trit_error err;
        json_t *expected = json_loads(texts[i], JSON_DECODE_ANY, &why), *value;
        int rc = json_parse(span_of(texts[i]), 0, &value, &err);
        assert_int_equal(rc, expected ? 0 : TRIT_E_FORMAT);
        assert_true(expected ? json_equal(value, expected)
                             : !value && strstr(err.message, why.text));
        json_decref(expected);
        json_decref(value);
    }
}

static void takes_huge_integers_as_reals(void **state)
{
    (void)state;
    json_t *value;
    assert_int_equal(json_parse(span_of("[1000000000000000000000000000000, 7]"), 0, &value, NULL),
                     0);
    assert_true(json_real_value(json_array_get(value, 0)) == 1e30);
    assert_int_equal(json_integer_value(json_array_get(value, 1)), 7);
    json_decref(value);
}

static void check_printed(json_t *value, size_t flags, const char *expected)
{
    struct bytes text = {0};
    json_print(&text, value, flags);
    assert_string_equal(text.data, expected);
    assert_int_equal(text.size, strlen(expected));
    bytes_free(&text);
    json_decref(value);
}

static void keeps_every_digit_when_asked(void **state)
{
    (void)state;
    char endless[400] = "";
    memset(endless, '7', sizeof endless - 1);
    const char *const texts[] = {
        "9223372036854775808",
        "[-9223372036854775809,9223372036854775807,2.5,\"12345678901234567890123\"]",
        "{\"a\":{\"b\":[12345678901234567890123,1]},\"c\":\"{\\\"\\u00001\\\":2}\",\"\":"
        "\"\\u0000\"}",
        endless,
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        json_t *value;
        assert_int_equal(json_parse_exact(span_of(texts[i]), JSON_ALLOW_NUL, &value, NULL), 0);
        check_printed(value, JSON_COMPACT, texts[i]);
    }
    json_t *value;
    assert_int_equal(json_parse_exact(span_of("[100000000000000000000]"), 0, &value, NULL), 0);
    assert_true(json_real_value(json_approximate(json_array_get(value, 0))) == 1e20);
    check_printed(value, JSON_INDENT(1), "[\n 100000000000000000000\n]");
    assert_int_equal(json_parse_exact(span_of("{\"\\u00001\": 1.0}"), JSON_ALLOW_NUL, &value, NULL),
                     TRIT_E_FORMAT);
}

static void prints_a_verbatim_value_as_it_is(void **state)
{
    (void)state;
    json_t *value = json_pack("[oi]", json_verbatim(span_of("{\"a\\\\\":\n[1e999,\"}\\n\"]}")), 2);
    check_printed(value, JSON_COMPACT, "[{\"a\\\\\": [1e999,\"}\\n\"]},2]");
}

static void prints_a_string_that_reads_back(void **state)
{
    (void)state;
    char all[131] = {[128] = '\xc3', '\xa9', 'z'};
    for (char c = 1; c < 127; c++)
        all[(int)c] = c;
    struct bytes text = {0};
    json_print_string(&text, (struct span){all, sizeof all});
    json_t *value = json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    assert_int_equal(json_string_length(value), sizeof all);
    assert_memory_equal(json_string_value(value), all, sizeof all);
    json_decref(value);
    bytes_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_as_jansson_does),
        cmocka_unit_test(takes_huge_integers_as_reals),
        cmocka_unit_test(keeps_every_digit_when_asked),
        cmocka_unit_test(prints_a_verbatim_value_as_it_is),
        cmocka_unit_test(prints_a_string_that_reads_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
