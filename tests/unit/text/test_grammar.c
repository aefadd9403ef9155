/* Constrained decoding on a small vocabulary. tests/e2e/test_structured_output.py validates what a
 * model then writes, and the marks in schemas.txt, with the jsonschema package. */
#include "unit.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "matching.h"

/* Schemas */

static void test_the_listed_schemas(void **state)
{
    (void)state;
    struct bytes file = {0};
    assert_int_equal(file_read_text(TEST_DATA "/schemas.txt", 1 << 20, &file, &err), 0);
    struct grammar *g = NULL;
    size_t walks = 0, ended = 0;
    char *rest = NULL;
    for (char *line = strtok_r(file.data, "\r\n", &rest); line;
         line = strtok_r(NULL, "\r\n", &rest)) {
        if (strchr("+-~", *line)) {
            check_exactly(g, line + 2, *line == '+');
        } else if (*line != '#') {
            grammar_free(g);
            g = compile(json_loads(line, JSON_DECODE_ANY, NULL), true);
            if (!g)
                fail_msg("%s: %s", line, err.message);
            ended += walk(g, true, 12);
            walks += 12;
        }
    }
    assert_true(ended > walks * 3 / 4);
    grammar_free(g);
    bytes_free(&file);
}

static void test_any_object(void **state)
{
    (void)state;
    struct grammar *g = NULL;
    assert_int_equal(grammar_for_object(&g, &err), 0);
    assert_null(grammar_warning(g));
    check(g, "{'a': [{'a': 1}], 'b': 'c'}", true);
    check(g, "[]", false);
    static const char *const NOT_UTF8[] = {
        "{'\x80': 1}",          "{'\xc0\xaf': 1}",          "{'\xe0\x9f\xbf': 1}",
        "{'': '\xed\xa0\x80'}", "{'': '\xf4\x90\x80\x80'}", "{'': '\xc3'}"};
    for (size_t i = 0; i < COUNT_OF(NOT_UTF8); i++)
        check(g, NOT_UTF8[i], false);
    check(g, "{'\xed\x9f\xbf\xee\x80\x80': '\xf4\x8f\xbf\xbf\xe0\xa0\x80'}", true);
    assert_true(walk(g, true, 30));
    grammar_free(g);
}

static void test_white_space_is_bounded(void **state)
{
    (void)state;
    struct grammar *g = compile(json_true(), true);
    check(g, "\n\n{\n    'a': [\n        1,\n\t\t2\n    ]\n}", true);
    static const char *const PADDED[] = {"\n\n\n1", "  1",        "1 ",        "[  1]",
                                         "[\n\n1]", "[\n     1]", "{'a':  1}", "{'a':\n1}"};
    for (size_t i = 0; i < COUNT_OF(PADDED); i++)
        check(g, PADDED[i], false);
    grammar_free(g);
}

static void test_nullable(void **state)
{
    (void)state;
    struct grammar *g = compile(parse("{'type': 'string', 'nullable': true}"), true);
    check(g, "null", true);
    check(g, "''", true);
    check(g, "1", false);
    grammar_free(g);
}

/* An inner array needs an object in it, so the last level that has room for one is the 63rd. */
static void test_depth_ends_where_a_value_still_fits(void **state)
{
    (void)state;
    struct grammar *g = compile(parse("{'type': 'array', 'minItems': 1, 'items': "
                                      "{'anyOf': [{'$ref': '#'}, {'type': 'object'}]}}"),
                                true);
    struct matcher *m = start(g);
    size_t depth = 0;
    while (depth < 100 && !matcher_accept(m, '[', &err))
        depth++;
    assert_int_equal(depth, 63);
    assert_true(matcher_allows_text(m, span_of("{\"a\": 1}]")));
    assert_false(matcher_allows_text(m, span_of("{\"a\": [")));
    matcher_free(m);
    grammar_free(g);
}

static void test_what_is_not_enforced_is_named(void **state)
{
    (void)state;
    static const char *const CASES[][2] = {
        {"{'not': {'const': 1}}", "'not'"},
        {"{'items': {'if': true, 'then': false}}", "'if', 'then'"},
        {"{'items': {'type': 'boolean'}, 'minItems': 3, 'uniqueItems': true}", "'uniqueItems'"},
        {"{'propertyNames': {'const': 'a'}, 'minProperties': 2}", "'minProperties'"},
        {"{'patternProperties': {'(a)\\\\1': {}}, 'additionalProperties': false}",
         "'patternProperties'"},
        {"{'maxlength': 3}", "'maxlength'"},
        {"{'maxLength': '3'}", "'maxLength'"},
        {"{'minItems': -1}", "'minItems'"},
        {"{'type': 'dict'}", "'type'"},
        {"{'required': [1]}", "'required'"},
        {"{'properties': {'a': 'string'}}", "no schema"},
        {"{'format': 'colour'}", "'format: colour'"},
        {"{'pattern': '(?<=a)b'}", "'pattern'"},
        {"{'pattern': '(a)\\\\1'}", "'pattern'"},
        {"{'pattern': '\\\\p{Script=Greek}'}", "'pattern'"},
        {"{'pattern': '[a'}", "'pattern'"},
        {"{'pattern': 'a)'}", "'pattern'"},
        {"{'pattern': 'a.{30}$'}", "'pattern'"},
        {"{'pattern': '(((){999}){999}){999}'}", "'pattern'"},
        {"{'multipleOf': 0}", "'multipleOf'"},
        {"{'oneOf': [{'type': 'integer'}, {'type': 'number'}]}", "'oneOf'"},
        {"{'oneOf': [{'const': 1}, {'enum': [2, 1.0]}]}", "'oneOf'"},
        {"{'type': 'object', 'oneOf': [{'properties': {'k': {'const': 1}}},"
         "{'properties': {'k': {'const': 2}}}]}",
         "'oneOf'"},
        {"{'enum': [[1]], 'minItems': 2}", "beside enum"},
        {"{'$ref': 'other.json'}", "'$ref'"},
        {"{'$ref': '#/$defs/absent'}", "'$ref'"},
        {"{'items': {'$id': 'inner', 'items': {'$ref': '#'}}}", "'$id'"},
        {"{'a\\r\\né': 1}", "'a???"
                            "?'"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        if (compile(parse(CASES[i][0]), true))
            fail_msg("strict, but not refused: %s", CASES[i][0]);
        assert_holds(err.message, CASES[i][1]);
        struct grammar *g = compile(parse(CASES[i][0]), false);
        assert_true(walk(g, true, 4));
        assert_holds(grammar_warning(g), CASES[i][1]);
        grammar_free(g);
    }
}

static void check_refused(json_t *schema, const char *reason)
{
    assert_null(compile(schema, false));
    assert_holds(err.message, reason);
}

static void test_schemas_without_a_value_are_refused(void **state)
{
    (void)state;
    static const char *const CASES[] = {
        "false",
        "{'enum': []}",
        "{'allOf': [{'type': 'null'}, {'type': 'string'}]}",
        "{'type': 'integer', 'minimum': 1.2, 'maximum': 1.8}",
        "{'type': 'number', 'minimum': 1e30}",
        "{'type': 'string', 'pattern': '^(aa)+$', 'minLength': 3, 'maxLength': 3}",
        "{'type': 'object', 'required': ['a'], 'additionalProperties': false}",
        "{'type': 'array', 'minItems': 1, 'items': {'$ref': '#'}}",
        "{'type': 'object', 'minProperties': 1, 'additionalProperties': {'$ref': '#'}}",
        "{'type': 'object', 'required': ['a', 'b'], 'maxProperties': 1}",
        "{'type': 'object', 'required': ['ab'], 'propertyNames': {'maxLength': 1}}",
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        check_refused(parse(CASES[i]), "no value satisfies it");
    check_refused(parse("[]"), "must be an object");
    check_refused(NULL, "must be an object");
}

/* {keyword: [member, member, ...]} */
static json_t *repeated(const char *keyword, const char *member, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, parse(member));
    return json_pack("{so}", keyword, list);
}

static void test_limits(void **state)
{
    (void)state;
    check_refused(repeated("allOf", "{}", 128), "128 subschemas");
    check_refused(repeated("anyOf", "{'type': 'string'}", 257), "256 alternatives");
    check_refused(repeated("allOf", "{'anyOf': [{'const': 1}, {'const': 1}]}", 40), "too large");

    json_t *deep = json_true();
    for (size_t i = 0; i < 65; i++)
        deep = json_pack("{sssiso}", "type", "array", "minItems", 1, "items", deep);
    check_refused(deep, "64 levels");

    struct grammar *g = compile(repeated("anyOf", "{'const': 'a'}", 5000), true);
    check(g, "'a'", true);
    grammar_free(g);
}

static void test_a_set_can_take_every_value_once(void **state)
{
    (void)state;
    enum { COUNT = 250 };
    struct grammar *g =
        compile(parse("{'type': 'array', 'uniqueItems': true, 'minItems': 200,"
                      "'items': {'type': 'integer', 'minimum': 0, 'maximum': 249}}"),
                true);
    struct matcher *m = start(g);
    for (int i = 0; i < COUNT; i++) {
        char text[16];
        snprintf(text, sizeof text, "%c%d", i ? ',' : '[', i * 7 % COUNT);
        assert_int_equal(matcher_accept_text(m, span_of(text), &err), 0);
    }
    assert_false(matcher_allows(m, ','));
    assert_true(matcher_allows(m, ']'));
    matcher_free(m);
    grammar_free(g);
}

static void test_properties_of_one_type_share_their_memory(void **state)
{
    (void)state;
    enum { COUNT = 30000 };
    json_t *properties = json_object();
    for (int i = 0; i < COUNT; i++) {
        char name[24];
        snprintf(name, sizeof name, "field_%d", i);
        json_object_set_new(properties, name, json_pack("{ssss}", "type", "string", "title", name));
    }
    json_t *schema = json_pack("{so}", "properties", properties);
    size_t bound = grammar_bytes_bound(schema);
    struct grammar *g = compile(schema, true);
    check(g, "{'field_29999': 'a'}", true);
    assert_in_range(grammar_bytes(g), COUNT * strlen("field_0"), min_size(bound, COUNT * 128));
    grammar_free(g);
}

/* Tool calls */

static struct grammar *compile_calls(bool xml, bool parallel)
{
    json_t *edit = parse("{'type': 'object', 'required': ['path', 'n'], 'properties': {"
                         "'path': {'type': 'string', 'minLength': 1, 'maxLength': 20},"
                         "'n': {'type': 'integer', 'maximum': 9}, 'mode': {'enum': ['a', 'a b']},"
                         "'id': {'type': 'string', 'pattern': '^a.{0,3}$'},"
                         "'tags': {'type': 'array', 'maxItems': 2, 'items': {'type': 'string'}}}}");
    json_t *impossible = parse("{'type': 'string'}");
    struct grammar_tool tools[] = {
        {"edit", edit, true}, {"ed", NULL, true}, {"odd", impossible, false}};
    struct grammar *g = NULL;
    assert_int_equal(
        grammar_for_calls(&g, &(struct grammar_calls){tools, 3, xml, parallel, false}, &err), 0);
    assert_holds(grammar_warning(g), "all those of 1 tool");
    json_decref(edit);
    json_decref(impossible);
    return g;
}

#define JSON_CALL(name, arguments) \
    "<tool_call>\n{'name': '" name "', 'arguments': " arguments "}\n</tool_call>"
#define XML_CALL(name, parameters) \
    "<tool_call>\n<function=" name ">\n" parameters "</function>\n</tool_call>"
#define PARAMETER(name, value) "<parameter=" name ">\n" value "\n</parameter>\n"
#define EDIT(path, more) XML_CALL("edit", PARAMETER("n", "1") more PARAMETER("path", path))

static void test_json_calls(void **state)
{
    (void)state;
    struct grammar *one = compile_calls(false, false), *many = compile_calls(false, true);
    check(one, JSON_CALL("edit", "{'n': 1, 'mode': 'a b', 'path': 'p'}"), true);
    check(one, JSON_CALL("edit", "{'path': 'p', 'n': 1}"), true);
    check(one, JSON_CALL("edit", "{'path': 'p', 'n': 10}"), false);
    check(one, JSON_CALL("edit", "{'n': 1, 'n': 1}"), false);
    check(one, JSON_CALL("ed", "{}"), true);
    check(one, JSON_CALL("ed", "{'a': 1}"), false);
    check(one, JSON_CALL("odd", "{'a': 1}"), true);
    check(one, JSON_CALL("edi", "{}"), false);
    check(one, "Sure. " JSON_CALL("ed", "{}"), false);
    check(one, JSON_CALL("ed", "{}") "\n" JSON_CALL("ed", "{}"), false);
    check(many, JSON_CALL("ed", "{}") "\n" JSON_CALL("odd", "{}") "\n" JSON_CALL("ed", "{}"), true);
    check(many, JSON_CALL("ed", "{}"), true);
    check(many, JSON_CALL("ed", "{}") "\n", false);
    check(many, "", false);
    assert_true(walk(one, false, 20));
    assert_true(walk(many, false, 20));
    grammar_free(one);
    grammar_free(many);
}

#define SET(name, value) XML_CALL("set", PARAMETER(name, value))

static void test_a_raw_string_passes_no_other_types_bounds(void **state)
{
    (void)state;
    json_t *schema =
        parse("{'type': 'object', 'properties': {"
              "'n': {'type': ['string', 'integer'], 'maximum': 9},"
              "'list': {'anyOf': [{'type': 'string'}, {'type': 'array', 'maxItems': 1}]},"
              "'mode': {'enum': ['1', 2, 'false', true]},"
              "'free': {'type': ['string', 'number']}}}");
    struct grammar_tool tool = {"set", schema, true};
    struct grammar *g = NULL;
    assert_int_equal(grammar_for_calls(&g, &(struct grammar_calls){&tool, 1, .xml = true}, &err),
                     0);
    static const char *const ALLOWED[] = {
        SET("n", "9"),       SET("n", "10 days"),  SET("n", "010"),   SET("n", ""),
        SET("list", "[1]"),  SET("list", "[a-z]"), SET("list", "10"), SET("mode", "2"),
        SET("mode", "true"), SET("free", " 10")};
    static const char *const REFUSED[] = {SET("n", "10"),   SET("n", " 10\n"),
                                          SET("n", "1e1"),  SET("list", "[1, 2]"),
                                          SET("mode", "1"), SET("mode", "false")};
    for (size_t i = 0; i < COUNT_OF(ALLOWED); i++)
        check(g, ALLOWED[i], true);
    for (size_t i = 0; i < COUNT_OF(REFUSED); i++)
        check(g, REFUSED[i], false);
    assert_true(walk(g, false, 20));
    grammar_free(g);
    json_decref(schema);
}

static void test_xml_calls(void **state)
{
    (void)state;
    struct grammar *g = compile_calls(true, true);
    check(g, EDIT("\n  <a b='\\'>&é\n", ""), true);
    check(g, EDIT("12345678901234567890", PARAMETER("mode", "a b") PARAMETER("id", "a<>")), true);
    check(g, EDIT("p", PARAMETER("tags", "['a', 'b']")) "\n" XML_CALL("ed", ""), true);
    check(g, EDIT("123456789012345678901", ""), false);
    check(g, EDIT("", ""), false);
    check(g, EDIT("a</parameter>b", ""), true);
    check(g, EDIT("a</tool_call>\x1b", ""), true);
    check(g, EDIT("p", PARAMETER("mode", "'a'")), false);
    check(g, EDIT("p", PARAMETER("id", "b")), false);
    check(g, EDIT("p", PARAMETER("n", "2")), false);
    check(g, EDIT("p", PARAMETER("other", "2")), false);
    check(g, XML_CALL("edit", PARAMETER("n", "1")), false);
    check(g, XML_CALL("odd", PARAMETER("a", "") PARAMETER("b", "text")), true);
    check(g, XML_CALL("odd", PARAMETER("a", "1") PARAMETER("a", "2")), false);
    assert_true(walk(g, false, 40));
    grammar_free(g);
}

static void test_many_tools(void **state)
{
    (void)state;
    enum { COUNT = 1000 };
    static char names[COUNT][16];
    static struct grammar_tool tools[COUNT];
    for (int i = 0; i < COUNT; i++) {
        snprintf(names[i], sizeof names[i], "t%d", i);
        tools[i].name = names[i];
    }
    struct grammar *g = NULL;
    assert_int_equal(grammar_for_calls(&g, &(struct grammar_calls){0}, &err), TRIT_E_ARGUMENT);
    assert_int_equal(
        grammar_for_calls(&g, &(struct grammar_calls){.tools = tools, .n_tools = COUNT}, &err), 0);
    assert_null(grammar_warning(g));
    check(g, JSON_CALL("t0", "{}"), true);
    check(g, JSON_CALL("t999", "{}"), true);
    grammar_free(g);
}

/* The matcher */

static void test_filter_and_accept(void **state)
{
    (void)state;
    struct grammar *g = compile(parse("{'enum': [1, 12]}"), true);
    struct matcher *m = start(g);
    assert_int_equal(matcher_accept(m, STOP, &err), TRIT_E_ARGUMENT);
    assert_int_equal(matcher_accept(m, '2', &err), TRIT_E_ARGUMENT);
    assert_int_equal(matcher_accept(m, -1, &err), TRIT_E_ARGUMENT);
    assert_int_equal(matcher_accept(m, '1', &err), 0);
    assert_false(matcher_must_end(m));

    float logits[N_LOGITS], *filtered = NULL;
    for (size_t i = 0; i < N_LOGITS; i++)
        logits[i] = (float)i;
    assert_int_equal(matcher_filter(m, logits, &filtered, &err), 0);
    for (size_t i = 0; i < N_LOGITS; i++)
        assert_true(filtered[i] == (i == '2' || i == STOP ? logits[i] : -INFINITY));

    assert_int_equal(matcher_accept(m, '2', &err), 0);
    assert_true(matcher_must_end(m));
    assert_int_equal(matcher_accept(m, STOP, &err), 0);
    matcher_free(m);
    grammar_free(g);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_listed_schemas),
        cmocka_unit_test(test_any_object),
        cmocka_unit_test(test_white_space_is_bounded),
        cmocka_unit_test(test_nullable),
        cmocka_unit_test(test_depth_ends_where_a_value_still_fits),
        cmocka_unit_test(test_what_is_not_enforced_is_named),
        cmocka_unit_test(test_schemas_without_a_value_are_refused),
        cmocka_unit_test(test_limits),
        cmocka_unit_test(test_a_set_can_take_every_value_once),
        cmocka_unit_test(test_properties_of_one_type_share_their_memory),
        cmocka_unit_test(test_json_calls),
        cmocka_unit_test(test_xml_calls),
        cmocka_unit_test(test_a_raw_string_passes_no_other_types_bounds),
        cmocka_unit_test(test_many_tools),
        cmocka_unit_test(test_filter_and_accept),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
