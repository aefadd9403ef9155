/* Asking a child that answers, fails, crashes or hangs. The test is its own child. */
#include "support.h"

#include <signal.h>

#include "model/placement/child.h"

static int behave(const char *request)
{
    printf("a driver's chatter\n" CHILD_MARK "{\"n\": 1}\r\n");
    fflush(stdout);
    if (strstr(request, "refuse"))
        printf(CHILD_MARK "{\"ending\": \"no room\", \"status\": %d}\n", TRIT_E_NOMEM);
    if (strstr(request, "answer"))
        printf(CHILD_MARK "{\"ending\": \"\", \"status\": 0}\n");
    if (strstr(request, "crash")) {
        printf(CHILD_MARK "{\"n\":");
        fflush(stdout);
        signal(SIGABRT, SIG_DFL);
        abort();
    }
    while (strstr(request, "hang"))
        os_sleep(1);
    return strstr(request, "exit") != NULL;
}

/* Whatever happens, the answer and the chatter that came first are kept. */
static void expect(const char *behaviour, double seconds, int status, const char *words)
{
    char *program = os_program();
    json_t *request = json_put(json_object(), behaviour, json_true()), *answers = json_array();
    struct bytes others = {0};
    struct trit_error why = {0};
    assert_int_equal(child_ask(answers, &others, program, request, seconds, &why), status);
    assert_non_null(strstr(why.message, words));
    if (seconds > 1) { /* A busy machine may not start the child in less. */
        assert_int_equal(json_array_size(answers), 1);
        assert_int_equal(json_integer_value(json_object_get(json_array_get(answers, 0), "n")), 1);
        assert_true(span_starts_with(bytes_span(&others), "a driver's chatter\n"));
    }
    bytes_free(&others);
    json_decref(answers);
    json_decref(request);
    free(program);
}

static void test_every_ending_is_told(void **state)
{
    (void)state;
    skip_under_qemu();
    expect("answer", 60, 0, "");
    expect("answer, then crash", 60, 0, "");
    expect("refuse", 60, TRIT_E_NOMEM, "no room");
    expect("crash", 60, TRIT_E_IO, "it crashed (");
    expect("exit", 60, TRIT_E_IO, "it crashed (exit status 1)");
    expect("leave", 60, TRIT_E_IO, "it crashed (exit status 0)");
    expect("hang", 0.3, TRIT_E_IO, "it hung");
}

int main(int argc, char **argv)
{
    if (argc == 3 && !strcmp(argv[1], CHILD_OPTION))
        return behave(argv[2]);
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_every_ending_is_told)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
