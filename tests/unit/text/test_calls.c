/* Tool calls, from the bytes of a reply to its parts. In the tables a lone ` stands for ", and ´
 * for a backtick. */
#include "transcribe.h"

#include <stdlib.h>
#include <string.h>

#include "text/tokenizer/tokenizer_parts.h"

static const char TOOLS[] =
    "[{`function`: {`name`: `ls`}}, {`function`: {`name`: `f`, `parameters`: {`properties`: {"
    "`s`: {`type`: `string`}, `t`: {`type`: `string`}, `i`: {`type`: `integer`},"
    "`n`: {`type`: `number`}, `b`: {`type`: `boolean`}, `z`: {`type`: `null`},"
    "`a`: {`type`: `array`}, `o`: {`type`: `object`}, `any`: {},"
    "`si`: {`type`: [`string`, `integer`]}, `sa`: {`oneOf`: [{`type`: `string`}, {`items`: {}}]},"
    "`sz`: {`anyOf`: [{`type`: `string`}, {`type`: `null`}]},"
    "`iz`: {`type`: `integer`, `nullable`: true}, `e`: {`enum`: [`1`, `true`]},"
    "`ref`: {`$ref`: `#/$defs/a~1b%20c`}, `all`: {`allOf`: [{`$ref`: `#/properties/s`}]},"
    "`cycle`: {`anyOf`: [{`$ref`: `#/properties/cycle`}, {`$ref`: `#/properties/cycle`}]},"
    "`lost`: {`$ref`: `#/nowhere`}}, `$defs`: {`a/b c`: {`anyOf`: [{`const`: `x`}, {`const`: 2}]}}"
    "}}}, {`function`: {`name`: `g`, `parameters`: {`$ref`: `#/$defs/g`, `$defs`: {`g`: {"
    "`additionalProperties`: {`type`: `string`},"
    "`oneOf`: [{`properties`: {`b`: {`type`: `boolean`}}}]}}}}},"
    "{`function`: {`name`: `w`, `parameters`: {`required`: [`path`, `text`], `properties`: {"
    "`path`: {`type`: `string`}, `text`: {`type`: `string`},"
    "`list`: {`anyOf`: [{`type`: `array`, `items`: {`type`: `string`}}, {`type`: `null`}]}}}}}]";

static char *with_quotes(const char *text)
{
    char *copy = strdup(text);
    assert_non_null(copy);
    for (char *c = copy; (c = strchr(c, '`'));)
        if (!strncmp(c, "```", 3))
            c += 3;
        else
            *c = '"';
    for (char *c = copy; (c = strstr(c, "´"));) {
        *c = '`';
        memmove(c + 1, c + 2, strlen(c + 2) + 1);
    }
    return copy;
}

static int set_up(void **state)
{
    char *text = with_quotes(TOOLS);
    *state = json_loads(text, 0, NULL);
    free(text);
    return !*state;
}

static int tear_down(void **state)
{
    json_decref(*state);
    return 0;
}

/* In two pieces at every byte, and then byte by byte. */
static void expect_exactly(const struct trial *t, const char *stream, const char *expected)
{
    size_t size = strlen(stream);
    for (size_t cut = 0; cut <= size; cut++) {
        char *got = transcribe(t, (struct span){stream, size}, cut % size, cut < size ? size : 1);
        if (strcmp(got, expected) != 0)
            fail_msg("%s\ncut at %zu gives\n%s\nand not\n%s", stream, cut, got, expected);
        free(got);
    }
}

struct example {
    const char *stream, *expected;
};

static void expect_all(const struct trial *t, const struct example *examples, size_t count)
{
    for (const struct example *e = examples; e < examples + count; e++) {
        char *stream = with_quotes(e->stream), *expected = with_quotes(e->expected);
        expect_exactly(t, stream, expected);
        free(stream);
        free(expected);
    }
}

static struct trial trial_of(void **state, enum ending ending)
{
    return (struct trial){{REPLY_CHAT, .tools = {*state, CALL_FORMAT_XML, false}}, ending};
}

#define XML(body) "<tool_call>\n<function=f>\n" body "</function>\n</tool_call>"
#define P(name, value) "<parameter=" name ">\n" value "\n</parameter>\n"
#define BLOCK(body) "<tool_call>\n" body "\n</tool_call>"
#define JSON(arguments) BLOCK("{`name`: `f`, `arguments`: " arguments "}")
#define LS BLOCK("<function=ls>\n</function>")
#define W(body) "<tool_call>\n<function=w>\n" body "</function>\n</tool_call>"
#define LONG "0123456789 123456789 123456789 123456789 123456789 123456789 123456789"

/* clang-format off */
#define XML_ROW(name, text, json) {XML(P(name, text)), "@f{`" name "`: " json "};"}
#define JSON_ROW(name, text, json) {JSON("{`" name "`: " text "}"), "@f{`" name "`: " json "};"}
/* clang-format on */

static void the_schema_types_a_value(void **state)
{
    static const struct example examples[] = {
        XML_ROW("s", "02134", "`02134`"),
        XML_ROW("s", "true", "`true`"),
        XML_ROW("s", "{`a`: 1}", "`{\\`a\\`: 1}`"),
        XML_ROW("s", "\n  a &amp; <b>\\\t\1é\r\n", "`\\n  a &amp; <b>\\\\\\t\\u0001é\\r\\n`"),
        XML_ROW("s", "", "``"),
        XML_ROW("i", " -20 ", "-20"),
        XML_ROW("i", "5.0", "5"),
        XML_ROW("i", "1e3", "1000"),
        XML_ROW("i", "1.5e3", "1500"),
        XML_ROW("i", "123456789012345678901.00", "123456789012345678901"),
        XML_ROW("i", "+007", "7"),
        XML_ROW("i", "`20`", "20"),
        XML_ROW("i", "5.5", "`5.5`"),
        XML_ROW("i", " many", "` many`"),
        XML_ROW("i", "-", "`-`"),
        XML_ROW("n", "5.50", "5.50"),
        XML_ROW("n", "-.5", "-0.5"),
        XML_ROW("n", "1e999", "`1e999`"),
        XML_ROW("n", "nan", "`nan`"),
        XML_ROW("b", "true", "true"),
        XML_ROW("b", "False", "false"),
        XML_ROW("b", "TRUE", "true"),
        XML_ROW("b", "1", "`1`"),
        XML_ROW("b", "None", "`None`"),
        XML_ROW("z", "null", "null"),
        XML_ROW("z", "None", "null"),
        XML_ROW("a", "[1,\n `x`]", "[1, `x`]"),
        XML_ROW("a", "['a', True, `b\nc`,]", "[`a`, true, `b\\nc`]"),
        XML_ROW("a", "[1, 2", "`[1, 2`"),
        XML_ROW("a", "[1] and [2]", "`[1] and [2]`"),
        XML_ROW("a", "{}", "`{}`"),
        XML_ROW("o", "{`k`:{`l`:[]}}", "{`k`: {`l`: []}}"),
        XML_ROW("o", "{k: v}", "`{k: v}`"),
        XML_ROW("si", "12", "12"),
        XML_ROW("si", "02134", "`02134`"),
        XML_ROW("si", "1.5", "`1.5`"),
        XML_ROW("sa", "[`" LONG "`]", "[`" LONG "`]"),
        XML_ROW("sa", "[1,]", "`[1,]`"),
        XML_ROW("sz", "None", "null"),
        XML_ROW("sz", "7", "`7`"),
        XML_ROW("sz", LONG, "`" LONG "`"),
        XML_ROW("iz", "null", "null"),
        XML_ROW("e", "1", "`1`"),
        XML_ROW("ref", "2.0", "2"),
        XML_ROW("ref", "true", "`true`"),
        XML_ROW("all", "3", "`3`"),
        XML_ROW("cycle", "3", "3"),
        XML_ROW("lost", "[3]", "[3]"),
        XML_ROW("any", "3.0", "3.0"),
        XML_ROW("new", "{`a`: null}", "{`a`: null}"),
        XML_ROW("new", "`" LONG "`", "`" LONG "`"),
        XML_ROW("new", "02134", "`02134`"),
        XML_ROW("new", "True", "`True`"),
        XML_ROW("new", "1 2", "`1 2`"),
        {W(P("list", "[src/a.c, b c,\n 12]")), "@w{`list`: [`src/a.c`, `b c`, `12`]};"},
        {W(P("list", "[`a, b`]")), "@w{`list`: [`a, b`]};"},
        {W(P("list", "[]")), "@w{`list`: []};"},
        {W(P("list", "[a, [b]]")), "@w{`list`: `[a, [b]]`};"},
        XML_ROW("a", "[a, b]", "`[a, b]`"),
        {BLOCK("<function=g>" P("b", "True") P("x", "1")), "@g{`b`: true, `x`: `1`};"},

        JSON_ROW("s", "02134", "`02134`"),
        JSON_ROW("s", "1.50", "`1.50`"),
        JSON_ROW("s", "{`a`: [`\\n`]}", "`{\\`a\\`: [\\`\\\\n\\`]}`"),
        JSON_ROW("s", "null", "null"),
        JSON_ROW("s", "`\\u00e9\\ud83d\\uDE00\\/\\u0000`", "`é😀/\\u0000`"),
        JSON_ROW("i", "`20`", "20"),
        JSON_ROW("i", "5.0", "5"),
        JSON_ROW("i", "5.5", "5.5"),
        JSON_ROW("n", "`x`", "`x`"),
        JSON_ROW("b", "`True`", "true"),
        JSON_ROW("z", "None", "null"),
        JSON_ROW("a", "`[1, \\`x\\`]`", "[1, `x`]"),
        JSON_ROW("o", "{`i`: `20`}", "{`i`: `20`}"),
        JSON_ROW("si", "`12`", "`12`"),
        JSON_ROW("sa", "[1]", "[1]"),
        JSON_ROW("ref", "2", "2"),
        JSON_ROW("new", "`12`", "`12`"),
        JSON_ROW("new", "12345678901234567890123", "12345678901234567890123"),
    };
    struct trial t = trial_of(state, ENDED);
    expect_all(&t, examples, COUNT_OF(examples));
}

static void drift_in_xml_is_repaired(void **state)
{
    static const struct example examples[] = {
        {W("<parameter=path>\na\n" P("text", "b")), "@w{`path`: `a`, `text`: `b`};"},
        {W(P("path", "a") "<parameter=text>\n<text>b</text>\n"),
         "@w{`path`: `a`, `text`: `<text>b</text>`};"},
        {XML("<parameter=i>\n1\n" P("s", "a")), "@f{`i`: 1, `s`: `a`};"},
        {XML("<parameter=s>\n<parameter=t>\nb\n"), "@f{`s`: ``, `t`: `b`};"},
        {BLOCK("<function=f>\n<parameter=s>\na"), "@f{`s`: `a`};"},
        {"<tool_call>\n<function=f>\n" P("s", "a"), "@f{`s`: `a`};"},
        {XML("<parameter=s>\na\n") "\n" XML(P("s", "b")), "@f{`s`: `a`};@f{`s`: `b`};"},
        {XML("<parameter=s>\na\n</s>\n") "\nB\n" XML(P("s", "b")), "@f{`s`: `a`};B@f{`s`: `b`};"},
        {BLOCK("<function=f>\n" P("s", "a") "</function>\n</function_invocation>"),
         "@f{`s`: `a`};"},
        {BLOCK("<function=f>\n" P("s", "a") "</invoke>"), "@f{`s`: `a`};"},
        {BLOCK("<function=ls></function>\nA"), "@ls{};A\n"},
        {XML(P("s", "a") P("i", "1") P("s", "a")), "@f{`s`: `a`, `i`: 1};"},
        {"<tool_call><function=f>" P("i", "1") LS, "@f{`i`: 1};@ls{};"},
        {BLOCK("<function=ls>\n<function=f>" P("i", "1") "<function=ls>"),
         "@ls{};@f{`i`: 1};@ls{};"},
        {XML(P("a", "[]") "</parameter>\n</function>\n") "\n</tool_call>", "@f{`a`: []};"},
        {XML("<parameter=i>1</parameter></parameter><parameter=s> a</parameter>"),
         "@f{`i`: 1, `s`: ` a`};"},
        {"<tool_call>\n" LS "\n<tool_call>\n", "@ls{};"},
        {BLOCK("<function name=`f`><parameter name=`s`>a</parameter>"), "@f{`s`: `a`};"},
        {BLOCK("function=f>\n<parameter=s\n\na</parameter>"), "@f{`s`: `\\na`};"},
        {XML("<s>a</s>\n<parameter=i>1</i>\n"), "@f{`s`: `a`, `i`: 1};"},
        {XML("{`i`: `1`, `name`: `x`}\n"), "@f{`i`: 1, `name`: `x`};"},
        {"So" XML("let me see\n" P("i", "1")), "So@f{`i`: 1};let me see"},
        {BLOCK("<function=nope>" P("i", "1")), "@nope{`i`: 1};"},
        {BLOCK("<function=functions.F>" P("s", "1")), "@f{`s`: `1`};"},
        {"Now:\n<function=f>\n" P("i", "1") "</function>\n</tool_call>", "Now:@f{`i`: 1};"},

        XML_ROW("s", "a\n</parameter>\nb", "`a\\n</parameter>\\nb`"),
        XML_ROW("s", "<s>a</s>", "`<s>a</s>`"),
        XML_ROW("s", "<parameter>1</parameter>", "`<parameter>1</parameter>`"),
        XML_ROW("s", "<parameter=x>\n<parameter=s>\n<t>", "`<parameter=x>\\n<parameter=s>\\n<t>`"),
        XML_ROW("s", "</function> </b> </tool_call>", "`</function> </b> </tool_call>`"),
    };
    struct trial t = trial_of(state, ENDED);
    expect_all(&t, examples, COUNT_OF(examples));
}

static void drift_in_json_is_repaired(void **state)
{
    static const struct example examples[] = {
        {BLOCK("{`arguments`: {`name`: `x`, `s`: 1}, `name`: `f`}"), "@f{`name`: `x`, `s`: `1`};"},
        {BLOCK("{`function`: `f`, `parameters`: {`i`: 1}}"), "@f{`i`: 1};"},
        {BLOCK("{`name`: `f`, `i`: `1`, `o`: {`a`: 2}}"), "@f{`i`: 1, `o`: {`a`: 2}};"},
        {BLOCK("{`name`: `ls`}"), "@ls{};"},
        {BLOCK("{`name`: `nope`, `arguments`: {}}"), "@nope{};"},
        {BLOCK("{'name': 'f', arguments: {s: 'it\\'s `x`', 'b': True}}"),
         "@f{`s`: `it's \\`x\\``, `b`: true};"},
        {BLOCK("{{`name`: `f`, `arguments`: {{`i`: 1}}}}"), "@f{`i`: 1};"},
        {BLOCK("```json\n{`name`: `ls`}\n```"), "@ls{};"},
        {BLOCK("[{`name`: `ls`}, {`name`: `f`}]"), "@ls{};@f{};"},
        {BLOCK("{`name`: `f`, `arguments`: {`a`: [1") "ok", "@f{`a`: [1]};ok"},
        {BLOCK("{`name`: `f`, `arguments`: {`s`: `a"), "@f{`s`: `a`};"},
        {"<tool_call>{`name`: `ls`}\n<tool_call>{`name`: `f`, `s`: `a`", "@ls{};@f{`s`: `a`};"},
        {JSON("`{\\`i\\`: \\`1\\`}`"), "@f{`i`: 1};"},
        {JSON("`{`i`: 1}`"), "@f{`i`: 1};"},
        {JSON("`{'\\u0000': 1}`"), "@f{`\xef\xbf\xbd`: 1};"},
        {JSON("` `"), "@f{};"},
        {JSON("null"), "@f{};"},
        {JSON("`a.c`"), "@f{`arguments`: `a.c`};"},
        {JSON("[1]"), "@f{`arguments`: [1]};"},
        {JSON("{`a`: [1,], `s`: `x`,},"), "@f{`a`: [1], `s`: `x`};"},
        {JSON("{`s`: `x`\n`i`: 1 `b`: true}"), "@f{`s`: `x`, `i`: 1, `b`: true};"},
        {JSON("{`i`: 1}, `b`: true}}"), "@f{`i`: 1, `b`: true};"},
        JSON_ROW("s", "`a\n\tb`", "`a\\n\\tb`"),
        JSON_ROW("s", "`\\d+\\.\\u12 \\ud83d!`", "`\\\\d+\\\\.\\\\u12 \xef\xbf\xbd!`"),
        JSON_ROW("s", "`say `hi`, or x[`k`]`", "`say \\`hi\\`, or x[\\`k\\`]`"),
        JSON_ROW("s", "`a </tool_call> <tool_call>`", "`a </tool_call> <tool_call>`"),
        JSON_ROW("s", "src/a b.c", "`src/a b.c`"),
        JSON_ROW("a", "[{`k`: `v`]", "[{`k`: `v`}]"),
        JSON_ROW("o", "{`k`: [1}", "{`k`: [1]}"),
        JSON_ROW("z", "", "null"),
    };
    struct trial t = trial_of(state, ENDED);
    expect_all(&t, examples, COUNT_OF(examples));
}

static void a_garbled_head_has_one_reading(void **state)
{
    static const char *const heads[] = {
        "{`name=`f`, `arguments`: {`i`: 1}}",
        "{`name: `f`, `arguments`: {`i`: 1}}",
        "{name=`f`, `arguments`: {`i`: 1}}",
        "{`name`: f`, `arguments`: {`i`: 1}}",
        "`name`: `f`, `arguments`: {`i`: 1}}",
        "{`tool`: `f`, `args`: {`i`: 1}}",
        "{`name`: `f`, `input`: {`i`: 1}}",
        "{`type`: `function`, `function`: {`name`: `f`, `arguments`: {`i`: 1}}}",
        "{`f`: {`i`: 1}}",
        "f({`i`: 1})",
        "<function=f`, `arguments`: {`i`: 1}}",
        "{`function=f>\n" P("i", "1") "</function>",
        "{`name`: `f>\n" P("i", "1") "</function>",
        "<function: f>\n" P("i", "1") "</function>",
        "<function>f</function>\n" P("i", "1"),
        "<invoke name=`f`>\n<parameter name=`i`>1</parameter>\n</invoke>",
        "<f>\n<i>1</i>\n</f>",
        "f\n" P("i", "1"),
    };
    struct trial t = trial_of(state, ENDED);
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        struct bytes stream = {0};
        bytes_printf(&stream, BLOCK("%s"), heads[i]);
        expect_all(&t, &(struct example){stream.data, "@f{`i`: 1};"}, 1);
        bytes_free(&stream);
    }
}

static void a_value_keeps_its_markup(void **state)
{
#define NESTED "<tool_call><function=f><parameter=s>pwd</parameter></function></tool_call>"
    static const struct example examples[] = {
        {W(P("text", "<e>\n<text>Hi</text>\n<path>/x</path>\n</e>") P("path", "a")),
         "@w{`text`: `<e>\\n<text>Hi</text>\\n<path>/x</path>\\n</e>`, `path`: `a`};"},
        {W(P("text", "a\n<parameter name=path>b</parameter>\n") P("path", "c")),
         "@w{`text`: `a\\n<parameter name=path>b</parameter>\\n`, `path`: `c`};"},
        {W(P("text", "a\n<parameter=path>\nb") P("path", "c")),
         "@w{`text`: `a\\n<parameter=path>\\nb`, `path`: `c`};"},
        XML_ROW("s", "See " NESTED " and so on.", "`See " NESTED " and so on.`"),
        XML_ROW("s", "a\n<parameter=i>\n1", "`a\\n<parameter=i>\\n1`"),
        XML_ROW("s", "a\n</parameter>", "`a\\n</parameter>`"),
        XML_ROW("s", "a\n</function>\n</tool_call>", "`a\\n</function>\\n</tool_call>`"),
        {"<tool_call>\n<function=f>\n<parameter=s>\n" NESTED, "@f{`s`: `" NESTED},
    };
    struct trial t = trial_of(state, ENDED);
    expect_all(&t, examples, COUNT_OF(examples));
}

static void a_quoted_call_is_text(void **state)
{
#define ONE_LINE "<tool_call><function=ls></function></tool_call>"
    static const char *const quoted[] = {
        "For example:\n```xml\n" LS "\n```\nNothing was run.",
        "```\n" JSON("{}") "\n```",
        "~~~\n```\n" LS "\n~~~",
        "´´´´\n```\n" LS "\n´´´´",
        "```md\n```sh\nls\n```\n" LS "\n```",
        "1. So:\r\n   ```\r\n   " LS "\r\n   ```",
        "See: ```xml\n\n" LS "\n```",
        "```\n<function=ls>\n</function>\n```",
        "Write ´" LS "\n" LS "´.",
        "Write ´´ ´ " ONE_LINE "´´.",
        "Write `" LS "`.",
        "Write “" ONE_LINE "”.",
        "> " ONE_LINE,
        "So:\n\n    " ONE_LINE,
        "- > " ONE_LINE,
        "He wrote:`send " ONE_LINE " now`.",
        "Er schrieb „sende " ONE_LINE "“, 「" ONE_LINE "」.",
        "It´s ´" ONE_LINE ".",
        "Write <code>" ONE_LINE "</code>.",
        "<pre>\n" LS "\n\n" LS "\n</pre>",
        "A\n<think>\nI could send\n" LS "\nbut no.\n</think>\nB",
    };
    struct trial t = trial_of(state, ENDED);
    for (size_t i = 0; i < COUNT_OF(quoted); i++) {
        struct bytes stream = {0}, expected = {0};
        expect_all(&t, &(struct example){quoted[i], quoted[i]}, 1);
        bytes_printf(&stream, "%s\n\n" LS, quoted[i]);
        bytes_printf(&expected, "%s@ls{};", quoted[i]);
        expect_all(&t, &(struct example){stream.data, expected.data}, 1);
        bytes_free(&stream);
        bytes_free(&expected);
    }
    static const struct example meant[] = {
        {"A stray ´ here.\n" LS, "A stray ´ here.@ls{};"},
        {"Use ``` to fence.\n" LS, "Use ``` to fence.@ls{};"},
        {"```ls``` and ´a´" LS, "```ls``` and ´a´@ls{};"},
        {"```\nls\n```" LS, "```\nls\n```@ls{};"},
        {"A 5` disk" LS, "A 5` disk@ls{};"},
        {"A stray ` here.\n" LS, "A stray ` here.@ls{};"},
        {"I use <pre> and ´<code>´.\n" LS, "I use <pre> and ´<code>´.@ls{};"},
        {"```\n<pre>\n<think>\n```\n" LS, "```\n<pre>\n<think>\n```@ls{};"},
        {"    f(x)\n    ~~~^^\nSo:\n" LS, "    f(x)\n    ~~~^^\nSo:@ls{};"},
        {"Say `hi`" LS, "Say `hi`@ls{};"},
        {XML(P("s", "```a")) LS, "@f{`s`: `´´´a`};@ls{};"},
    };
    expect_all(&t, meant, COUNT_OF(meant));
}

static void a_call_that_ends_within_a_value_stays_open(void **state)
{
#define OPEN_VALUE "<tool_call>\n<function=f>\n<parameter=s>\n"
    static const struct example examples[] = {
        {"<tool_call>\n<function=f>\n<parameter=s>\nrm -rf /tmp", "@f{`s`: `rm -rf /tmp"},
        {"<tool_call>\n<function=f>\n<parameter=s>\na\n", "@f{`s`: `a"},
        {"<tool_call>\n<function=f>\n<parameter=i>\n1", "@f{`i`: `1"},
        {"<tool_call>\n<function=f>\n", "@f{"},
        {"<tool_call>\n<function=w>\n" P("path", "a"), "@w{`path`: `a`"},
        {"<tool_call>{`name`: `f`, `arguments`: {`s`: `rm -rf /tmp", "@f{`s`: `rm -rf /tmp"},
        {"<tool_call>{`name`: `f`, `arguments`: {`s`: `a</tool_call>", "@f{`s`: `a</tool_call>"},
        {"<tool_call>{`name`: `f`, `arguments`: {`i`: 12", "@f{"},
        {"<tool_call>{`name`: `f`, `arguments`: {`a`: [`x`", "@f{`a`: [`x`"},
        {"<tool_call>{`name`: `f`, `arguments`: {`s`: `a`,", "@f{`s`: `a`"},
        {"<tool_call>{`name`: `w`, `arguments`: {`path`: `a`", "@w{`path`: `a`"},
        {JSON("`{\\`s\\`: \\`rm`"), "@f{`s`: `rm"},
        /* The tags of what a value shows do not close the value. */
        {OPEN_VALUE "<s>a</s>", "@f{`s`: `<s>a</s>"},
        {OPEN_VALUE "a</s>\n<t>b</t>", "@f{`s`: `a</s>\\n<t>b</t>"},
        {OPEN_VALUE "<parameter name=x>\n1\n</parameter>",
         "@f{`s`: `<parameter name=x>\\n1\\n</parameter>"},
        {OPEN_VALUE BLOCK("{`name`: `ls`}"),
         "@f{`s`: `<tool_call>\\n{\\`name\\`: \\`ls\\`}\\n</tool_call>"},
        {OPEN_VALUE XML(P("t", "a")) " and so",
         "@f{`s`: "
         "`<tool_call>\\n<function=f>\\n<parameter=t>\\na\\n</parameter>\\n</function>\\n</"
         "tool_call> and so"},
        /* One key with two values has no single reading. */
        {XML(P("s", "a") P("s", "b") P("i", "1")) LS, "@f{`s`: `a`"},
        {JSON("{`s`: `a`, `s`: `b`}") "B", "@f{`s`: `a`"},
    };
    struct trial t = trial_of(state, ENDED);
    expect_all(&t, examples, COUNT_OF(examples));
}

static void prose_and_thought_keep_their_text(void **state)
{
    static const struct example examples[] = {
        {" A  b.\n\n" LS "\n" JSON("{}") "\n", " A  b.@ls{};@f{};"},
        {"\n\n" LS "\nDone. \n", "@ls{};Done. \n"},
        {"A\n\n" LS "\nB", "A@ls{};\n\nB"},
        {"<think>\nhm\n</think>\n\n" LS, "«hm»@ls{};"},
        {"<think>\nhm\n\n" LS "\n</think>\n\nB", "«hm\n\n" LS "»B"},
        {"<think>A\n" LS "\nbut no.\n</think>\n\nB", "«A\n" LS "\nbut no.»B"},
        {"<think>" JSON("{}") " no</think>" LS, "«" JSON("{}") " no»@ls{};"},
        {"<think>" LS " or\n" JSON("{}") "\n" LS "\n", "«" LS " or»@f{};@ls{};"},
        {"<think><tool_call><function=f><parameter=s>a</think>B",
         "«<tool_call><function=f><parameter=s>a»B"},
        {"<think>´</think>´, then " LS "\n</think>B", "«´</think>´, then " LS "»B"},
        {"<think>```\n" LS, "«```\n" LS},
        {"<think>hm" JSON("{}"), "«hm»@f{};"},
        {"<think><tool_call> or <tool_call><function=no> <function=ls></function></think>A",
         "«<tool_call> or <tool_call><function=no> <function=ls></function>»A"},
        {"<think><tool_call>{`name`: `no`</think>A", "«<tool_call>{`name`: `no`»A"},
    };
    static const char *const prose[] = {
        "Use <tool_call> and </tool_call>. <tool_call>\n",
        "<function=ls> lists, <function=nope></function> <tool",
        BLOCK("{`a`: {`name`: `f`}}") " <tool_call>{`name`: ``} <tool_call>{`a`: `b",
    };
    struct trial t = trial_of(state, ENDED);
    expect_all(&t, examples, COUNT_OF(examples));
    for (size_t i = 0; i < COUNT_OF(prose); i++)
        expect_all(&t, &(struct example){prose[i], prose[i]}, 1);

    t.options.strict_thought = true;
    expect_exactly(&t, "<think>" LS "</think>" LS, "«" LS "»@ls{};");
    t.options.tools.format = CALL_FORMAT_JSON;
    expect_exactly(&t, "<function=ls></function>" LS, "<function=ls></function>@ls{};");
    t.options.tools.single_call = true;
    expect_exactly(&t, "A" LS LS "B", "A@ls{};");
    t.options = (struct reply_options){.mode = REPLY_CHAT};
    expect_exactly(&t, "<think>" LS "</think>A\n" LS, "«" LS "»A\n" LS);
}

static void a_closing_tag_that_is_only_shown_ends_no_thought(void **state)
{
    static const char *const mentions[] = {
        "Drop ´<think>a</think>´ first.", "The tag `</think>` ends it, or '</think>'.",
        "```py\nx.split(</think>)\n```",  "```\n<think>\na\n</think>\n\nb\n```",
        XML(P("s", "a </think> b")),      XML(P("s", "```\n<think>")),
        JSON("{`s`: `a</think>`}"),
    };
    struct trial t = trial_of(state, ENDED);
    for (size_t i = 0; i < COUNT_OF(mentions); i++) {
        struct bytes stream = {0}, expected = {0};
        bytes_printf(&stream, "<think>\n%s\nI could send\n" LS "\nbut no.\n</think>\n\nB",
                     mentions[i]);
        bytes_printf(&expected, "«%s\nI could send\n" LS "\nbut no.»B", mentions[i]);
        t.options.strict_thought = false;
        expect_all(&t, &(struct example){stream.data, expected.data}, 1);
        t.options.strict_thought = !strstr(mentions[i], CALL_OPEN);
        expect_all(&t, &(struct example){stream.data, expected.data}, 1);
        bytes_free(&stream);
        bytes_free(&expected);
    }
    static const struct example examples[] = {
        {"<think>A\n" XML(P("s", "a\n</think>\nb")), "«A»@f{`s`: `a\\n</think>\\nb`};"},
        {"<think>A\n" JSON("{`s`: `</think>`}"), "«A»@f{`s`: `</think>`};"},
        {"<think>" OPEN_VALUE "no</think>\n\n" XML(P("s", "a")), "«" OPEN_VALUE "no»@f{`s`: `a`};"},
        {"<think>" OPEN_VALUE "no</think>\nB\n" XML(P("s", "a")),
         "«" OPEN_VALUE "no»B@f{`s`: `a`};"},
        {"<think>```\na ´ `b\n</think>\n\n" LS, "«```\na ´ `b»@ls{};"},
    };
    t.options.strict_thought = false;
    expect_all(&t, examples, COUNT_OF(examples));
}

static void stop_strings_apply_only_to_prose(void **state)
{
    static const struct example examples[] = {
        {"A\n\n" XML(P("s", "END\n")) "B", "A@f{`s`: `END\\n`};"},
        {JSON("{`s`: `END`}") "B END" LS, "@f{`s`: `END`};B "},
        {"EN" LS "D", "EN@ls{};\nD"},
        {"<tool_call>{END}", "<tool_call>{"},
    };
    struct trial t = trial_of(state, ENDED);
    t.options.stop_strings = (const char *[]){"END", "\n\n", CALL_CLOSE};
    t.options.n_stop_strings = 3;
    expect_all(&t, examples, COUNT_OF(examples));
}

static void arguments_stream_as_they_are_written(void **state)
{
    static const struct example examples[] = {
        {"A\n<tool_call>\n<function=f", "A"},
        {"<tool_call>\n<function=f>\n<parameter=s>\na`\nb\n", "@f{`s`: `a\\`\\nb"},
        {"<tool_call>\n<function=f>\n<parameter=sz>\n" LONG, "@f{`sz`: `" LONG},
        {"<tool_call>\n<function=f>\n<parameter=new>\n" LONG, "@f{`new`: `" LONG},
        {"<tool_call>\n<function=f>\n<parameter=a>\n[1", "@f{`a`: "},
        {"<tool_call>\n{`name`: `f`, `arguments`: {`a`: [1, {`k`: `v", "@f{`a`: [1, {`k`: `v"},
        {"<tool_call>\n{`name`: `f`, `arguments`: {`s`: `a\\nb", "@f{`s`: `a\\nb"},
    };
    struct trial t = trial_of(state, STILL_OPEN);
    expect_all(&t, examples, COUNT_OF(examples));
}

static void a_call_that_is_cut_off_stays_open(void **state)
{
    static const struct example examples[] = {
        {"A\n<tool_call>\n<function=f", "A\n<tool_call>\n<function=f"},
        {"<tool_call>{`name`: `f`", "<tool_call>{`name`: `f`"},
        {"<tool_call><function=f><parameter=i>1}", "@f{`i`: `1}"},
        {LS "<tool_call><function=f>" P("s", "a") "</fun", "@ls{};@f{`s`: `a"},
        {"<tool_call><function=ls></function></tool", "@ls{};"},
    };
    struct trial t = trial_of(state, CUT_OFF);
    expect_all(&t, examples, COUNT_OF(examples));

    static const char *const calls[] = {
        "<tool_call>\n<function=f>\n" P("a", "[1]") P("s", "é}") "</function>",
        "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"o\": {}, \"s\": \"é}\"}}",
    };
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        for (size_t size = 1; size <= strlen(calls[i]); size++) {
            char *got = transcribe(&t, (struct span){calls[i], size}, 1, 1);
            bool whole = size == strlen(calls[i]);
            json_t *parsed = *got == '@' ? json_loads(got + 2, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
            assert_int_equal(strchr(got, ';') != NULL, whole);
            assert_int_equal(parsed != NULL, whole);
            json_decref(parsed);
            free(got);
        }
}

/* Calls that jinja2 rendered, by tests/tools/remake_calls.py */

static int read_ascii(struct tokenizer *t, const void *source, struct trit_error *err)
{
    (void)source;
    assert_int_equal(bpe_init(&t->bpe, 127, 0, err), 0);
    for (int byte = 0; byte < 127; byte++) {
        const char shifted[] = {'\xc4', (char)(0x80 + byte)}, plain[] = {(char)byte};
        struct span text = byte <= ' ' ? (struct span){shifted, 2} : (struct span){plain, 1};
        assert_int_equal(bpe_add_token(&t->bpe, text, TOKEN_NORMAL, err), 0);
    }
    bpe_index_tokens(&t->bpe);
    return 0;
}

static enum call_format format_of(const char *template, json_t *variables)
{
    struct tokenizer *tokenizer;
    struct chat *chat;
    struct bytes path = {0};
    enum call_format format;
    bytes_printf(&path, "%s/templates/%s", TEST_DATA, template);
    assert_int_equal(tokenizer_build(&tokenizer, read_ascii, NULL, NULL), 0);
    assert_int_equal(chat_open(&chat, tokenizer, path.data, NULL), 0);
    assert_int_equal(call_format_detect(chat, variables, &format, NULL), 0);
    chat_close(chat);
    tokenizer_free(tokenizer);
    bytes_free(&path);
    json_decref(variables);
    return format;
}

static void every_template_round_trips(void **state)
{
    (void)state;
    json_t *data = json_load_file(TEST_DATA "/rendered_calls.json", 0, NULL), *item, *name;
    struct bytes expected = {0};
    size_t i, j, templates = 0;
    bytes_puts(&expected, json_string_value(json_object_get(data, "content")));
    json_array_foreach (json_object_get(data, "calls"), i, item)
        bytes_printf(&expected, "@%s%s;", json_string_value(json_array_get(item, 0)),
                     json_string_value(json_array_get(item, 1)));

    struct trial t = {{REPLY_CHAT, .tools.declared = json_object_get(data, "tools")}, ENDED};
    json_array_foreach (json_object_get(data, "renderings"), i, item) {
        const char *text = json_string_value(json_object_get(item, "text"));
        t.options.tools.format = strstr(text, "<function=") ? CALL_FORMAT_XML : CALL_FORMAT_JSON;
        json_array_foreach (json_object_get(item, "templates"), j, name) {
            assert_int_equal(format_of(json_string_value(name), NULL), t.options.tools.format);
            templates++;
        }
        expect_exactly(&t, text, expected.data);
    }
    assert_int_equal(templates, 8);
    assert_int_equal(format_of("smollm2.jinja", NULL), CALL_FORMAT_JSON);
    assert_int_equal(format_of("community-qwen-fixed-v21.3.jinja",
                               json_pack("{ss}", "tool_call_format", "json")),
                     CALL_FORMAT_JSON);
    bytes_free(&expected);
    json_decref(data);
}

/* Streams that nobody thought of */

static void any_stream_gives_valid_calls_however_it_is_cut(void **state)
{
    /* clang-format off */
    static const char *const pieces[] = {
        "<tool_call>", "</tool_call>", "<tool_call><function=f>", "<function=ls>", "</function>",
        "<parameter=s>", "<parameter=a>", "<parameter=i>", "<parameter=x>", "</parameter>", "<t>",
        "</s>", "<tool_call>{\"name\": \"f\", ", "\"arguments\": ", "\"name\":", "\"s\":", "\"a\":",
        "\"i\":", "{", "}", "[", "]", ",", ":", "\"", "'", "\\", "\\ud83d", "\\ude00", "\\u0000",
        "\n", " ", "1", "0", ".", "e", "-", "True", "null", "é", "\xf0\x9f", "END", "</think>", LONG,
        "`", "```\n", "<tool_call>f", "</parameter>\n</function>\n</tool_call>",
    };
    /* clang-format on */
    const char *rounds = getenv("TRIT_FUZZ_ROUNDS");
    uint32_t random = 1;
    for (long round = rounds ? strtol(rounds, NULL, 10) : 4000; round > 0; round--) {
        struct trial t = trial_of(state, round % 4 ? ENDED : CUT_OFF);
        t.options.mode = round % 5 ? REPLY_CHAT : REPLY_THINKING;
        t.options.stop_strings = (const char *[]){"END"};
        t.options.n_stop_strings = round % 3 == 0;
        struct bytes stream = {0};
        bytes_puts(&stream, pieces[round % 7 < 3 ? 2 : round % 7 < 6 ? 12 : 0]);
        for (size_t n = next_random(&random) % 40; n; n--)
            bytes_puts(&stream, pieces[next_random(&random) % COUNT_OF(pieces)]);
        struct span text = {stream.data, stream.size};
        char *whole = transcribe(&t, text, text.size, 1);
        char *cut = transcribe(&t, text, 1, 1 + (size_t)(round % 11 / 8) * 3);
        if (strcmp(whole, cut) != 0)
            fail_msg("%s\ngives\n%s\nand\n%s", stream.data, whole, cut);
        free(whole);
        free(cut);
        bytes_free(&stream);
    }
}

static void long_runs_and_deep_nesting_are_survived(void **state)
{
    static const char *const starts[] = {"", "<tool_call>{", "<tool_call>{\"name\": \"f\", \"a\": ",
                                         "<tool_call><function=f><parameter=a>"};
    static const char *const units[] = {
        "[",
        "{\"a\":",
        " ",
        "\n",
        "<tool_call>{",
        "</parameter> x",
        "<tool_call><function=f><parameter=s></s></function></tool_call>"};
    struct trial t = trial_of(state, ENDED);
    for (size_t i = 0; i < COUNT_OF(starts) * COUNT_OF(units); i++) {
        struct bytes stream = {0};
        bytes_puts(&stream, starts[i % COUNT_OF(starts)]);
        while (stream.size < 20000)
            bytes_puts(&stream, units[i / COUNT_OF(starts)]);
        struct span text = {stream.data, stream.size};
        char *whole = transcribe(&t, text, text.size, 1), *cut = transcribe(&t, text, 1, 3);
        assert_string_equal(whole, cut);
        free(whole);
        free(cut);
        bytes_free(&stream);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_schema_types_a_value),
        cmocka_unit_test(drift_in_xml_is_repaired),
        cmocka_unit_test(drift_in_json_is_repaired),
        cmocka_unit_test(a_garbled_head_has_one_reading),
        cmocka_unit_test(a_value_keeps_its_markup),
        cmocka_unit_test(a_quoted_call_is_text),
        cmocka_unit_test(a_call_that_ends_within_a_value_stays_open),
        cmocka_unit_test(prose_and_thought_keep_their_text),
        cmocka_unit_test(a_closing_tag_that_is_only_shown_ends_no_thought),
        cmocka_unit_test(stop_strings_apply_only_to_prose),
        cmocka_unit_test(arguments_stream_as_they_are_written),
        cmocka_unit_test(a_call_that_is_cut_off_stays_open),
        cmocka_unit_test(every_template_round_trips),
        cmocka_unit_test(any_stream_gives_valid_calls_however_it_is_cut),
        cmocka_unit_test(long_runs_and_deep_nesting_are_survived),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
