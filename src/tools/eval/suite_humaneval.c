/* The humaneval suite, from the file of OpenAI's HumanEval or EvalPlus's HumanEval+. */
#include <ctype.h>

#include "tools/eval/assets.h"
#include "tools/eval/lines.h"
#include "tools/eval/suite.h"

#define ABOUT "The problems of a HumanEval or HumanEval+ file; one try each."
#define TASK                                                                                     \
    "Complete this Python function. Reply with the whole function in one Python code block.\n\n" \
    "```python\n%s%s```"

enum { SECONDS = 10, PLUS_SECONDS = 120 }; /* HumanEval+ has a thousand inputs, some of them huge */

static int check_problem(const json_t *problem, bool plus, struct trit_error *err)
{
    const char *const keys[] = {"task_id", "prompt", "entry_point",
                                plus ? "canonical_solution" : "test"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (!span_at(problem, keys[i]).size)
            return fail(err, TRIT_E_FORMAT, "not a HumanEval problem: it has no \"%s\"", keys[i]);
    for (const char *c = text_at(problem, "entry_point"); *c; c++)
        if (!isalnum((unsigned char)*c) && *c != '_')
            return fail(err, TRIT_E_FORMAT, "\"entry_point\" is not the name of a function");
    return 0;
}

/* Python gets the very line, whose integers are too long for Jansson. A string as JSON writes it
 * means the same to Python. */
static json_t *plus_tests(const char *function, struct span line)
{
    struct bytes tests = {0};
    json_t *literal = string_of(line);
    bytes_printf(&tests, "%s\n\ncheck_as_humaneval_plus(%s, ", eval_asset("plus.py").data,
                 function);
    dump_json(&tests, literal);
    bytes_puts(&tests, ")\n");
    json_decref(literal);
    return string_take(&tests);
}

static int add_problem(void *suite, json_t *problem, struct span line, struct trit_error *err)
{
    bool plus = json_object_get(problem, "plus_input");
    int rc = check_problem(problem, plus, err);
    if (rc)
        return rc;
    const char *function = text_at(problem, "entry_point");
    struct span prompt = span_at(problem, "prompt");
    const char *newline = prompt.size && prompt.data[prompt.size - 1] == '\n' ? "" : "\n";
    json_t *tests = plus ? plus_tests(function, line)
                         : json_sprintf("%s\n\ncheck(%s)\n", text_at(problem, "test"), function);
    /* HumanEval+ also comes in the original format, with its inputs written into the tests. */
    bool large = plus || json_string_length(tests) > 1 << 14;
    json_t *python = json_pack("{ss+ so sb si}", "prelude", prompt.data, newline, "tests", tests,
                               "extract", true, "seconds", large ? PLUS_SECONDS : SECONDS);
    return suite_add(suite,
                     json_pack("{ss ss so s{so}}", "id", text_at(problem, "task_id"), "group",
                               plus ? "HumanEval+" : "HumanEval", "prompt",
                               json_sprintf(TASK, prompt.data, newline), "expect", "python",
                               python),
                     err);
}

int suite_make_humaneval(struct suite *s, const struct suite_options *o, struct trit_error *err)
{
    if (!o->problems)
        return fail(err, TRIT_E_ARGUMENT,
                    "humaneval: needs --problems FILE, such as the HumanEval.jsonl.gz of Python's "
                    "human-eval package");
    struct bytes text = {0};
    int rc = suite_add(s, suite_header("humaneval", ABOUT), err);
    if (!rc)
        rc = lines_read(o->problems, SUITE_MAX_BYTES, &text, err);
    if (!rc)
        rc = lines_each(bytes_span(&text), o->problems, JSON_DECODE_INT_AS_REAL, add_problem, s,
                        err);
    bytes_free(&text);
    return rc;
}
