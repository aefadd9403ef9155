/* Each byte is a token here, which makes a text look longer, and so more like a loop, than it does
 * with any real vocabulary. */
#include "unit.h"

#include "engine/sample/repetition.h"

/* How many tokens it takes for the text to be a loop; 0 if it never is. Frees the text. */
static size_t stops_at(struct bytes text)
{
    struct repetition loop = {0};
    size_t count = 0;
    for (size_t i = 0; !count && i < text.size; i++)
        if (repetition_add(&loop, (unsigned char)text.data[i], (struct span){text.data + i, 1}))
            count = i + 1;
    bytes_free(&text);
    return count;
}

static struct bytes repeat(const char *start, const char *unit, size_t size)
{
    struct bytes text = {0};
    bytes_puts(&text, start);
    while (text.size < size)
        bytes_puts(&text, unit);
    return text;
}

static void words_that_come_round_are_a_loop(void **state)
{
    (void)state;
    assert_int_equal(stops_at(repeat("", "Wait, that is wrong. ", 9000)), 1024);
    assert_int_equal(stops_at(repeat("Hello:", "让我再想一想。", 9000)), 6 + 1024);
    for (size_t size = 256; size <= 1025; size += size < 1024 ? 384 : 1) {
        struct bytes unit = {0};
        for (int step = 0; unit.size < size; step++)
            bytes_printf(&unit, "Then comes step %d. ", step);
        bytes_truncate(&unit, size);
        assert_int_equal(stops_at(repeat("", unit.data, 9000)), size <= 1024 ? 4 * size : 0);
        bytes_free(&unit);
    }
}

static void data_may_repeat_for_far_longer(void **state)
{
    (void)state;
    static const char *const units[] = {
        "0",      "142857", "0x00, ", "[0, 0, 1],\n",     "false, ",
        "| --- ", "─",      "AAAA",   "/4BA//+AQP//gED/",
    };
    for (size_t i = 0; i < COUNT_OF(units); i++)
        assert_int_equal(stops_at(repeat("", units[i], 9000)), 8192);
}

static void rows_that_differ_at_all_are_no_loop(void **state)
{
    (void)state;
    struct bytes table = {0}, code = {0};
    for (int i = 0; i < 500; i++) {
        bytes_printf(&table, "| %d | supported | not tested | none |\n", i / 10);
        bytes_printf(&code, "case %d:\n    return fail(err, \"unknown\");\n", i);
    }
    assert_int_equal(stops_at(table), 0);
    assert_int_equal(stops_at(code), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_that_come_round_are_a_loop),
        cmocka_unit_test(data_may_repeat_for_far_longer),
        cmocka_unit_test(rows_that_differ_at_all_are_no_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
