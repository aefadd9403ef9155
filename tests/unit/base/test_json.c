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
    assert_int_equal(json_parse(span_of("[1000000000000000000000000000000]"), 0, &value, NULL), 0);
    assert_true(json_real_value(json_array_get(value, 0)) == 1e30);
    json_decref(value);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_as_jansson_does),
        cmocka_unit_test(takes_huge_integers_as_reals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
