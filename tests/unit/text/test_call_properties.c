/* The promises of docs/tool-calls.md, for random values made of markup. Jansson writes the JSON
 * that is expected, and $TRIT_FUZZ_ROUNDS lengthens the run. */
#include "transcribe.h"

#include <stdlib.h>

static const char TOOLS[] =
    "[{\"function\": {\"name\": \"write\", \"parameters\": {\"required\": [\"path\", \"text\"],"
    "\"properties\": {\"path\": {\"type\": \"string\"}, \"text\": {\"type\": \"string\"},"
    "\"mode\": {\"type\": \"integer\"}}}}}]";

/* clang-format off */
static const char *const PIECES[] = {
    "<tool_call>", "</tool_call>", "<function=write>", "</function>", "<parameter=path>",
    "<parameter=text>", "<parameter=mode>", "<parameter=x>", "<parameter name=\"path\">",
    "<parameter>", "</parameter>", "</parameter>", "<path>", "</path>", "<text>", "</text>",
    "<think>", "</think>", "```", "```xml", "`", "\n", "\n", "\n", "\n", "\r\n", " ", "\t", "\"",
    "'", "\\", "{", "}", "]", ", ", "\": ", "a", "7", "é", "😀", "<",
    ("<tool_call>\n<function=write>\n<parameter=text>\nb\n</parameter>\n<parameter=path>\nc\n"
     "</parameter>\n</function>\n</tool_call>"),
    "<tool_call>\n{\"name\": \"write\", \"arguments\": {\"path\": \"b\"}}\n</tool_call>",
};
/* clang-format on */

/* A call as the templates write it, and as it should come back. */
struct sample {
    struct bytes written, expected;
    size_t whole_at; /* A prefix of this size holds all of the call but for </tool_call>. */
    bool has_think_tag;
};

static bool starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

/* The one limit of the XML format. A value that leaves a tag open meets it also with a closing tag
 * that seems matched, if its call is then the same bytes as one that has a further argument. */
static bool closes_itself(const char *value)
{
    size_t depth = 0;
    for (const char *at = value; (at = strchr(at, '<')); at++) {
        depth += starts_with(at, "<parameter");
        if (!starts_with(at, "</parameter>"))
            continue;
        const char *next = at + strlen("</parameter>");
        next += strspn(next, " \t\r\n");
        if (depth)
            depth--;
        else if (starts_with(next, "<parameter=") || starts_with(next, "</function>"))
            return true;
    }
    return depth && strstr(value, "\n</parameter>\n<parameter=mode>");
}

static struct sample make_sample(uint32_t *random, bool xml)
{
    struct bytes value = {0};
    do {
        bytes_truncate(&value, 0);
        bytes_puts(&value, "");
        for (size_t n = next_random(random) % 12; n; n--)
            bytes_puts(&value, PIECES[next_random(random) % COUNT_OF(PIECES)]);
    } while (xml && closes_itself(value.data));
    json_t *arguments = next_random(random) % 2
                            ? json_pack("{ssss}", "path", "a.c", "text", value.data)
                            : json_pack("{ssss}", "text", value.data, "path", "a.c");
    char *text = json_dumps(arguments, 0);
    struct sample s = {.has_think_tag = strstr(value.data, "</think>")};
    bytes_printf(&s.expected, "@write%s;", text);
    if (xml) {
        const char *key;
        json_t *item;
        bytes_puts(&s.written, "<tool_call>\n<function=write>\n");
        json_object_foreach (arguments, key, item)
            bytes_printf(&s.written, "<parameter=%s>\n%s\n</parameter>\n", key,
                         json_string_value(item));
        bytes_puts(&s.written, "</function>");
    } else {
        bytes_printf(&s.written, "<tool_call>\n{\"name\": \"write\", \"arguments\": %s}", text);
    }
    s.whole_at = s.written.size;
    bytes_puts(&s.written, "\n</tool_call>");
    free(text);
    json_decref(arguments);
    bytes_free(&value);
    return s;
}

/* Both texts are formats, with the call or its transcript for the %s. */
static void expect_around(const struct trial *t, uint32_t *random, const char *stream_format,
                          const char *call, const char *expected_format, const char *transcript)
{
    struct bytes stream = {0}, expected = {0};
    bytes_printf(&stream, stream_format, call);
    bytes_printf(&expected, expected_format, transcript);
    size_t first = next_random(random) % stream.size, step = 1 + next_random(random) % 9;
    char *got = transcribe(t, bytes_span(&stream), first, step);
    if (strcmp(got, expected.data) != 0)
        fail_msg("%s\ngives\n%s\nand not\n%s", stream.data, got, expected.data);
    free(got);
    bytes_free(&stream);
    bytes_free(&expected);
}

typedef void property_fn(struct trial t, const struct sample *s, uint32_t *random);

static void for_all_samples(property_fn *property, long share)
{
    const char *rounds = getenv("TRIT_FUZZ_ROUNDS");
    json_t *tools = json_loads(TOOLS, 0, NULL);
    uint32_t random = 1;
    for (long round = (rounds ? strtol(rounds, NULL, 10) : 4000) / share; round > 0; round--) {
        enum call_format format = round % 3 ? CALL_FORMAT_XML : CALL_FORMAT_JSON;
        struct sample s = make_sample(&random, format == CALL_FORMAT_XML);
        property((struct trial){{REPLY_CHAT, .tools = {tools, format, false}}, ENDED}, &s, &random);
        bytes_free(&s.written);
        bytes_free(&s.expected);
    }
    json_decref(tools);
}

static void comes_back(struct trial t, const struct sample *s, uint32_t *random)
{
    const char *call = s->written.data, *transcript = s->expected.data;
    expect_around(&t, random, "%s", call, "%s", transcript);
    expect_around(&t, random, "<think>\nA\n</think>\n\nB\n\n%s\nC", call, "«A»B%s\n\nC",
                  transcript);
    expect_around(&t, random,
                  "%s\n<tool_call>\n<function=write>\n<parameter=path>\nd\n</parameter>\n"
                  "</function>\n</tool_call>",
                  call, "%s@write{\"path\": \"d\"};", transcript);
    if (!s->has_think_tag)
        expect_around(&t, random, "<think>\nA\n\n%s", call, "«A»%s", transcript);
}

static void is_never_whole(struct trial t, const struct sample *s, uint32_t *random)
{
    t.ending = CUT_OFF;
    for (size_t size = 1; size < s->whole_at; size++) {
        struct span prefix = {s->written.data, size};
        char *got = transcribe(&t, prefix, 1, 1 + next_random(random) % 64);
        json_t *parsed = *got == '@' ? json_loads(got + strlen("@write"), 0, NULL) : NULL;
        if (parsed || strchr(got, ';'))
            fail_msg("%.*s\ngives\n%s", (int)size, prefix.data, got);
        free(got);
    }
}

static void stays_text(struct trial t, const struct sample *s, uint32_t *random)
{
    const char *call = s->written.data, *fenced = "So:\n~~~xml\n%s\n~~~\nNothing was run.";
    expect_around(&t, random, fenced, call, fenced, call);
    if (s->has_think_tag)
        return;
    expect_around(&t, random, "<think>\n%s\nbut no.\n</think>\n\nB", call, "«%s\nbut no.»B", call);
    expect_around(&t, random, "<think>\nA\n%s\n</think>\n\nB", call, "«A\n%s»B", call);
    t.ending = CUT_OFF;
    expect_around(&t, random, "<think>\nA\n%s", call, "«A\n%s", call);
}

static void any_value_comes_back_byte_for_byte(void **state)
{
    (void)state;
    for_all_samples(comes_back, 1);
}

static void a_reply_cut_anywhere_has_no_whole_call(void **state)
{
    (void)state;
    for_all_samples(is_never_whole, 20);
}

static void a_call_that_is_quoted_or_thought_over_is_never_returned(void **state)
{
    (void)state;
    for_all_samples(stays_text, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_value_comes_back_byte_for_byte),
        cmocka_unit_test(a_reply_cut_anywhere_has_no_whole_call),
        cmocka_unit_test(a_call_that_is_quoted_or_thought_over_is_never_returned),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
