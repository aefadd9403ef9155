/* Optional calls of strict tools: a matcher that follows the reader of replies. */
#include "matching.h"

#include "text/reply/reply.h"

#define JSON_CALL(name, arguments) \
    "<tool_call>\n{'name': '" name "', 'arguments': " arguments "}\n</tool_call>"
#define FUNCTION(name, parameters) "<function=" name ">\n" parameters "</function>"
#define XML_CALL(name, parameters) "<tool_call>\n" FUNCTION(name, parameters) "\n</tool_call>"
#define PARAMETER(name, value) "<parameter=" name ">\n" value "\n</parameter>\n"
#define PAINT(colour) XML_CALL("paint", PARAMETER("colour", colour))

static const char TOOLS[] =
    "[{'function': {'name': 'paint', 'parameters': {'required': ['colour'], 'properties': {"
    "'colour': {'enum': ['red', 'green']}, 'note': {'type': 'string'}}}}},"
    "{'function': {'name': 'free', 'parameters': {'properties': {'n': {'maximum': 1}}}}}]";

static struct grammar *compile_tools(const json_t *declared, bool xml)
{
    struct grammar_tool tools[2];
    for (size_t i = 0; i < 2; i++) {
        const json_t *function = json_object_get(json_array_get(declared, i), "function");
        tools[i] = (struct grammar_tool){json_string_value(json_object_get(function, "name")),
                                         json_object_get(function, "parameters"), i == 0};
    }
    struct grammar *g = NULL;
    grammar_for_calls(&g, &(struct grammar_calls){tools, 2, xml, true, true}, &err);
    return g;
}

static void add_arguments(struct bytes *arguments, struct reply_delta delta)
{
    for (size_t i = 0; i < delta.count; i++)
        if (delta.parts[i].kind == PART_CALL_ARGUMENTS)
            bytes_append(arguments, delta.parts[i].text.data, delta.parts[i].text.size);
}

/* Whether a model could write the text a byte at a time, and then stop. */
static bool can_write(const char *source, bool xml, struct bytes *arguments)
{
    json_t *declared = parse(TOOLS);
    struct grammar *g = compile_tools(declared, xml);
    struct matcher *m = start(g);
    struct reply_options options = {
        .mode = REPLY_CHAT,
        .tools = {.declared = declared, .format = xml ? CALL_FORMAT_XML : CALL_FORMAT_JSON}};
    struct reply *reply;
    struct reply_delta delta;
    assert_int_equal(reply_new(&reply, &options, &err), 0);
    char *text = requote(source), *at = text;
    for (; *at && (!matcher_in_call(m) || matcher_allows(m, (uint8_t)*at)); at++) {
        assert_int_equal(reply_feed(reply, (struct span){at, 1}, &delta, &err), 0);
        add_arguments(arguments, delta);
        if (matcher_follow(m, (struct span){at, 1}, reply_in_call(reply), &err))
            break;
    }
    bool written = !*at && (!matcher_in_call(m) || matcher_allows(m, STOP));
    assert_int_equal(reply_finish(reply, false, &delta, &err), 0);
    add_arguments(arguments, delta);
    free(text);
    reply_free(reply);
    matcher_free(m);
    grammar_free(g);
    json_decref(declared);
    return written;
}

static void expect(const char *text, bool xml, bool expected)
{
    struct bytes arguments = {0};
    if (can_write(text, xml, &arguments) != expected)
        fail_msg("%s: %s", expected ? "refused" : "written", text);
    bytes_free(&arguments);
}

static void calls_are_held_and_prose_is_free(void **state)
{
    (void)state;
    expect("No call, only a <tool_call> tag in prose.", true, true);
    expect("First.\n" PAINT("red") "\nThen.\n" PAINT("green") "\nDone.", true, true);
    expect(PAINT("purple"), true, false);
    expect(PAINT("red") PAINT("purple"), true, false);
    expect("Now " PAINT("purple"), true, false);
    expect(XML_CALL("paint", ""), true, false);
    expect(XML_CALL("other", ""), true, false);
    expect(XML_CALL("free", PARAMETER("n", "7") PARAMETER("m", "x")), true, true);
    expect("<tool_call>\n<function=paint>\n" PARAMETER("colour", "red"), true, false);
    expect(FUNCTION("paint", PARAMETER("colour", "red")) "\nDone.", true, true);
    expect(FUNCTION("paint", PARAMETER("colour", "purple")), true, false);

    expect("First.\n" JSON_CALL("paint", "{'colour': 'red'}") "\n" JSON_CALL("free", "{'n': 7}"),
           false, true);
    expect(JSON_CALL("free", "{}") "\n" JSON_CALL("paint", "{'colour': 'purple'}"), false, false);
    expect(JSON_CALL("other", "{}"), false, false);
}

static void quoted_and_weighed_calls_are_free(void **state)
{
    (void)state;
    expect("```xml\n" PAINT("purple") "\n```\n" PAINT("red"), true, true);
    expect("```xml\n" PAINT("red") "\n```\n" PAINT("purple"), true, false);
    expect("<think>\nI could\n" PAINT("purple") "\nbut no.\n</think>\n\n" PAINT("red"), true, true);
}

/* Whatever value the grammar lets through, the reader gives back byte for byte. */
static bool value_comes_back(const char *value)
{
    struct bytes text = {0}, arguments = {0};
    bytes_printf(&text, XML_CALL("paint", PARAMETER("note", "%s") PARAMETER("colour", "red")),
                 value);
    bool written = can_write(text.data, true, &arguments);
    json_t *read = written ? json_loads(arguments.data, 0, NULL) : NULL;
    const char *note = json_string_value(json_object_get(read, "note"));
    if (written && (!note || strcmp(note, value) != 0))
        fail_msg("%s\ncame back as %s", value, arguments.data);
    json_decref(read);
    bytes_free(&text);
    bytes_free(&arguments);
    return written;
}

static void a_value_may_hold_tags(void **state)
{
    (void)state;
    assert_true(value_comes_back("a </parameter> b </function></tool_call> <think>"));
    assert_true(value_comes_back("Use <parameter=path> here."));
    assert_true(value_comes_back("<a>\n<parameter name=x>\n1\n</parameter>\n</a>"));
    assert_true(value_comes_back("Sample:\n" XML_CALL("free", PARAMETER("n", "1")) "\nand so on."));
    assert_false(value_comes_back("a</parameter> <parameter=colour>b"));
    assert_false(value_comes_back("a</parameter></function>"));
}

static void a_strict_schema_that_cannot_be_enforced_is_refused(void **state)
{
    (void)state;
    json_t *declared = parse("[{'function': {'name': 'a', 'parameters': {'if': {}}}},"
                             "{'function': {'name': 'b'}}]");
    assert_null(compile_tools(declared, true));
    assert_holds(err.message, "tools: a: cannot enforce 'if'");
    json_decref(declared);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_are_held_and_prose_is_free),
        cmocka_unit_test(quoted_and_weighed_calls_are_free),
        cmocka_unit_test(a_value_may_hold_tags),
        cmocka_unit_test(a_strict_schema_that_cannot_be_enforced_is_refused),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
