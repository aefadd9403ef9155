/* GBNF grammars. The oracles are the C library's regular expressions, utf8proc and a counter. */
#include "matching.h"

#include <regex.h>
#include <stdio.h>
#include <utf8proc.h>

static struct grammar *compile_gbnf(const char *text)
{
    struct grammar *g = NULL;
    int rc = grammar_for_gbnf(&g, span_of(text), &err);
    assert_int_equal(rc, g ? 0 : TRIT_E_ARGUMENT);
    return g;
}

/* Tries every text of up to six letters from "abc". */
static void check_against(const char *gbnf, const char *pattern)
{
    regex_t regex;
    assert_int_equal(regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB), 0);
    struct grammar *g = compile_gbnf(gbnf);
    struct matcher *m = start(g);
    for (unsigned number = 0; number < 1093; number++) {
        char text[9] = {0}, *end = text;
        for (unsigned rest = number; rest; rest = (rest - 1) / 3)
            *end++ = (char)('a' + (rest - 1) % 3);
        *end = '!'; /* Each grammar ends with this mark, so that one matcher serves for all. */
        if (matcher_allows_text(m, span_of(text)) == (regexec(&regex, text, 0, NULL, 0) != 0))
            fail_msg("%s on %s", gbnf, text);
    }
    assert_true(walk(g, false, 4));
    matcher_free(m);
    grammar_free(g);
    regfree(&regex);
}

static void operators_mean_what_they_do_in_a_regular_expression(void **state)
{
    (void)state;
    static const char *const CASES[][2] = {
        {"root ::= (\"ab\" | \"c\" | ) \"!\"", "^(ab|c)?!$"},
        {"root ::= \"ab\"* [bc]+ \"a\"? \"!\"", "^(ab)*[bc]+a?!$"},
        {"root ::= \"a\"{2} [^a!]{ 1 , 2 } \"a\"{1,} \"!\"", "^a{2}[bc]{1,2}a+!$"},
        {"root ::= (\"a\"* \"b\"?)* \"c\"+? \"!\"", "^[ab]*c*!$"},
        {"root ::= x \"!\"\nx ::= \"a\" x | y\ny ::= \"b\" [\\x61\\u0063] x | \"\"",
         "^(a|b[ac])*!$"},
        {"root ::= (\"a\" never | \"b\") \"!\"\nnever ::= \"a\" never", "^b!$"},
        {"\xef\xbb\xbf# one\r\nroot ::=\r\n ( # two\r\n \"a\"\r\n | my-b ) \"!\" |\r\n \"c!\" # "
         "three\r\n"
         "\r\nmy-b ::= \"b\"{0} \"b\"",
         "^[abc]!$"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        check_against(CASES[i][0], CASES[i][1]);
}

static void an_answer_is_exactly_a_text_of_the_grammar(void **state)
{
    (void)state;
    struct grammar *g = compile_gbnf("root ::= \"yes\" | \"no\" | \"né\\n\" .");
    check(g, "yes", true);
    check(g, "né\n😀", true);
    check(g, "ye", false);
    check(g, " yes", false);
    check(g, "yes.", false);
    assert_int_equal(walk(g, false, 20), 20);
    grammar_free(g);
}

static void a_class_holds_its_code_points_and_no_others(void **state)
{
    (void)state;
    uint64_t random = 1;
    for (int round = 0; round < 20; round++) {
        int32_t low = 1 + (int32_t)random_below(&random, round % 2 ? 0x10000 : 0x900);
        int32_t high = low + (int32_t)random_below(&random, (size_t)0x10 << round % 17);
        char text[64];
        snprintf(text, sizeof text, "root ::= [%s\\U%08x-\\U%08x]", round % 3 ? "" : "^", low,
                 high);
        struct grammar *g = compile_gbnf(text);
        if (!g && low >= 0xd800 && high <= 0xdfff)
            continue;
        struct matcher *m = start(g);
        for (int32_t code = 0; code <= 0x10ffff;
             code += abs(code - low) < 99 || abs(code - high) < 99 ? 1 : 61) {
            uint8_t bytes[4];
            struct span character = {(char *)bytes, (size_t)utf8proc_encode_char(code, bytes)};
            bool inside = (code >= low && code <= high) == (round % 3 != 0);
            assert_int_equal(matcher_allows_text(m, character),
                             inside && code && utf8proc_codepoint_valid(code));
        }
        matcher_free(m);
        grammar_free(g);
    }
}

/* The text is long enough for the matcher's store to fill several times. */
static void brackets_stay_balanced_at_any_depth(void **state)
{
    (void)state;
    enum { LENGTH = 60000 };
    static char open[LENGTH];
    struct grammar *g = compile_gbnf("root ::= (\"(\" root \")\" | \"[\" root \"]\")*");
    struct matcher *m = start(g);
    uint64_t random = 0;
    for (size_t i = 0, depth = 0; i < LENGTH || depth; i++) {
        assert_int_equal(matcher_allows(m, ')'), depth && open[depth - 1] == ')');
        assert_int_equal(matcher_allows(m, ']'), depth && open[depth - 1] == ']');
        assert_int_equal(matcher_may_end(m), !depth);
        size_t choice = random_below(&random, 3);
        bool opens = i < LENGTH && (choice < 2 || !depth);
        if (opens)
            open[depth++] = ")]"[choice % 2];
        assert_int_equal(matcher_accept(m, opens ? "(["[choice % 2] : open[--depth], &err), 0);
    }
    assert_true(matcher_may_end(m));
    matcher_free(m);
    grammar_free(g);
}

static void check_refused(const char *text, const char *reason)
{
    if (compile_gbnf(text))
        fail_msg("not refused: %.80s", text);
    assert_holds(err.message, reason);
}

static void bad_grammars_are_refused_with_the_cause(void **state)
{
    (void)state;
    static const char *const CASES[][2] = {
        {"", "'root' is not defined"},
        {"root ::= other", "'other' is not defined"},
        {"root ::= root \"a\" | \"b\"", "'root' leads to left recursion"},
        {"root ::= \"a\"? x\nx ::= e root\ne ::= \"\"", "left recursion"},
        {"root ::= \"a\" root", "no text matches"},
        {"root ::= []", "no text matches"},
        {"root = \"a\"", "line 1: expected '::='"},
        {"\nroot ::= (\"a\"", "line 2: expected ')'"},
        {"root ::= \"a", "not closed"},
        {"root ::= \"\\q\"", "unknown escape"},
        {"root ::= \"\xff\"", "not UTF-8"},
        {"root ::= \"\\U00110000\"", "code point"},
        {"root ::= \"a\"{3,2}", "m at most n"},
        {"root ::= * \"a\"", "expected a string"},
        {"root ::= <[7]>", "tokens"},
        {"root ::= ((\"a\"{999}){999}){999}", "limit"},
        {"root ::= ((\"\"{999}){999}){99999999999}", "limit"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        check_refused(CASES[i][0], CASES[i][1]);
    static char text[300 << 10] = "root ::= ";
    memset(text + strlen(text), '(', 1000);
    check_refused(text, "nested past the limit");
    memset(text, ' ', sizeof text - 1);
    check_refused(text, "256 KiB");
}

static void a_grammar_with_too_many_readings_fails_by_name(void **state)
{
    (void)state;
    struct grammar *g = compile_gbnf("root ::= \"a\" root \"b\" | \"a\" root \"c\" | \"\"");
    struct matcher *m = start(g);
    int rc = 0;
    for (int i = 0; !rc && i < 40; i++)
        rc = matcher_accept(m, 'a', &err);
    assert_int_equal(rc, TRIT_E_ARGUMENT);
    assert_holds(err.message, "too many ways");
    matcher_free(m);
    grammar_free(g);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operators_mean_what_they_do_in_a_regular_expression),
        cmocka_unit_test(an_answer_is_exactly_a_text_of_the_grammar),
        cmocka_unit_test(a_class_holds_its_code_points_and_no_others),
        cmocka_unit_test(brackets_stay_balanced_at_any_depth),
        cmocka_unit_test(bad_grammars_are_refused_with_the_cause),
        cmocka_unit_test(a_grammar_with_too_many_readings_fails_by_name),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
