/* The template engine: against jinja2's answers, then its marks, refusals and limits. */
#include "unit.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/file.h"
#include "text/jinja/jinja.h"

struct result {
    int rc;
    struct trit_error err;
    struct bytes text, marks;
};

static struct result render_span(struct span source, json_t *data)
{
    struct result r = {0};
    struct jinja *jinja = NULL;
    r.rc = jinja_compile(&jinja, source, &r.err);
    if (!r.rc)
        r.rc = jinja_render(jinja, &(struct jinja_input){.data = data}, &r.text, &r.marks, &r.err);
    jinja_free(jinja);
    assert_int_equal(r.text.size, r.marks.size);
    return r;
}

static struct result render(const char *source, json_t *data)
{
    return render_span((struct span){source, strlen(source)}, data);
}

static void result_free(struct result *r)
{
    bytes_free(&r->text);
    bytes_free(&r->marks);
}

static int load_cases(void **state)
{
    *state = json_load_file(TEST_DATA "/jinja_cases.json", JSON_ALLOW_NUL, NULL);
    return !*state;
}

static int free_cases(void **state)
{
    json_decref(*state);
    return 0;
}

static struct bytes read_template(const char *name)
{
    char path[1024];
    snprintf(path, sizeof path, TEST_DATA "/templates/%s", name);
    struct bytes source = {0};
    assert_int_equal(file_read_text(path, JINJA_MAX_SOURCE, &source, NULL), 0);
    return source;
}

/* Frees the result, and returns 1 after saying how it differs. */
static int differs(struct result r, const json_t *expected, const char *name)
{
    const char *words = json_string_value(json_object_get(expected, "error"));
    bool same = r.rc == TRIT_E_FORMAT;
    if (json_is_string(expected))
        same = !r.rc && r.text.size == json_string_length(expected) &&
               !memcmp(r.text.data, json_string_value(expected), r.text.size);
    else if (words)
        same = r.rc == TRIT_E_ARGUMENT && strstr(r.err.message, words);
    if (!same)
        print_error("%s\n  gave   %s\n  wanted %s\n", name, r.rc ? r.err.message : r.text.data,
                    json_is_string(expected) ? json_string_value(expected) : "an error");
    result_free(&r);
    return !same;
}

static void language_matches_jinja2(void **state)
{
    json_t *cases = json_object_get(*state, "language");
    assert_true(json_array_size(cases) > 100);
    int failures = 0;
    for (size_t i = 0; i < json_array_size(cases); i++) {
        json_t *pair = json_array_get(cases, i);
        const char *source = json_string_value(json_array_get(pair, 0));
        failures += differs(render(source, json_object_get(*state, "variables")),
                            json_array_get(pair, 1), source);
    }
    assert_int_equal(failures, 0);
}

static struct result digest(struct result r)
{
    uint32_t crc = UINT32_MAX;
    size_t size = r.text.size;
    for (size_t i = 0; i < size; i++) {
        crc ^= (uint8_t)r.text.data[i];
        for (int bit = 0; bit < 8; bit++)
            crc = (crc >> 1) ^ (crc & 1 ? 0xedb88320 : 0);
    }
    bytes_truncate(&r.text, 0);
    bytes_printf(&r.text, "%zu:%08x", size, (unsigned)~crc);
    return r;
}

static struct bytes as_saved_on_windows(struct bytes source)
{
    struct bytes saved = {0};
    bytes_puts(&saved, "\xef\xbb\xbf");
    for (size_t i = 0; i < source.size; i++) {
        bytes_puts(&saved, source.data[i] == '\n' ? "\r" : "");
        bytes_append(&saved, source.data + i, 1);
    }
    return saved;
}

static void templates_match_jinja2(void **state)
{
    json_t *chats = json_object_get(*state, "conversations");
    json_t *templates = json_object_get(*state, "templates"), *outcomes, *expected;
    assert_true(json_object_size(templates) >= 9 && json_object_size(chats) >= 30);
    const char *file, *name;
    int failures = 0;
    json_object_foreach (templates, file, outcomes) {
        struct bytes source = read_template(file), saved = as_saved_on_windows(source);
        json_object_foreach (outcomes, name, expected) {
            char label[256];
            snprintf(label, sizeof label, "%s, %s", file, name);
            json_t *chat = json_object_get(chats, name);
            failures += differs(digest(render(source.data, chat)), expected, label);
            if (!strcmp(name, "parallel"))
                failures += differs(digest(render(saved.data, chat)), expected, label);
        }
        bytes_free(&source);
        bytes_free(&saved);
    }
    assert_int_equal(failures, 0);
}

/* In `marks`, a '^' stands under each byte of the user's. */
static void marks_follow_the_users_text(void **state)
{
    (void)state;
    static const struct {
        const char *source, *text, *marks;
    } cases[] = {
        {"<{{ u }}>", "< a,b >", ".^^^^^."},
        {"{{ '<' + u + '>' ~ u[1] }}", "< a,b >a", ".^^^^^.^"},
        {"{{ ('<' ~ u ~ '>')[::-1][:3] }}", "> b", ".^^"},
        {"{{ ('<' ~ u).split(',')|join('+') }}", "< a+b ", ".^^.^^"},
        {"{{ (' <' ~ u)|trim|upper }}", "< A,B", ".^^^^"},
        {"{{ u.replace(',', '--') }}{{ '<x>'|replace('x', u[1]) }}", " a--b <a>", "^^..^^.^."},
        {"{{ ('x ' ~ u[1])|title }}{{ (u[1] ~ 'X').capitalize() }}", "X AAx", "..^^."},
        {"{{ d|tojson }}", "{\"k\": [1, \"\\n\"]}", "^^^^..^^..^^^^^^"},
        {"{{ ['<' ~ u[1]]|tojson }}", "[\"<a\"]", "...^.."},
        {"{{ d }}", "{'k': [1, '\\n']}", "^^^^^^^^^^^^^^^^"},
        {"{% for k in d %}<{{ k }}{% endfor %}{{ d|items|first|first }}", "<kk", ".^^"},
        {"{% for c in '<' ~ u[1] %}{{ c }}{% endfor %}", "<a", ".^"},
        {"{% macro m(x) %}<{{ x }}>{% endmacro %}{{ m(m(u[1])) }}", "<<a>>", "..^.."},
        {"{% set t %}<{{ u[1] }}{% endset %}{{ t * 2 }}", "<a<a", ".^.^"},
        {"{{ '<%s>' % u[1] }}{{ '<{}>'.format(u[1]) }}{{ u[1].format() }}", "<a><a>a", ".^..^.^"},
        {"{{ n }} {{ n + 1 }} {{ -n }} {{ (n|string)|int }} {{ 5 }}", "7 8 -7 7 5", "^.^.^^.^.."},
        {"{{ (d.k[1] ~ u[1])|indent(1) }}{{ ('<' ~ u[1])|e }}", "\n a&lt;a", "^.^....^"},
        {"{{ [u[3], 'c', u[1]]|sort|map('lower')|join }}", "abc", "^^."},
    };
    json_t *data = json_pack("{sssis{s[is]}}", "u", " a,b ", "n", 7, "d", "k", 1, "\n");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct result r = render(cases[i].source, data);
        assert_int_equal(r.rc, 0);
        for (size_t k = 0; k < r.marks.size; k++)
            r.marks.data[k] = r.marks.data[k] ? '^' : '.';
        assert_string_equal(r.text.data, cases[i].text);
        assert_string_equal(r.marks.data, cases[i].marks);
        result_free(&r);
    }
    json_decref(data);
}

static void assert_refused(struct result r, int rc, const char *words)
{
    if (r.rc != rc || !strstr(r.err.message, words))
        fail_msg("wanted \"%s\", got %d \"%s\"", words, r.rc, r.err.message);
    assert_int_equal(r.text.size, 0);
}

static void unsupported_constructs_are_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"a\n\n{% include 'x' %}", "line 3: not supported: the tag 'include'"},
        {"{# \n #}{{ 'a\nb' ~\n 1|round }}", "line 4: not supported: the filter 'round'"},
        {"{{ 1 is lower }}", "the test 'lower'"},
        {"{{ 'a'.zfill(3) }}", "the attribute 'zfill' of a string"},
        {"{{ '1'|int(base=2) }}", "the argument 'base' of int"},
        {"{% for x in 'a' recursive %}{% endfor %}", "a recursive loop"},
        {"{% for x in 'a' %}{{ loop.cycle(1) }}{% endfor %}", "loop.cycle"},
        {"{% macro m() %}{{ varargs }}{% endmacro %}{{ m() }}", "'varargs'"},
        {"{{ range(*[1]) }}", "unpacking arguments"},
        {"{{ '%5s' % 1 }}", "formatting an integer"},
        {"{{ '{:5}'.format(1) }}", "the format field {:5}"},
        {"{{ [1]|select }}", "printing a generator"},
        {"{% set g = [1]|select %}{{ g|list }}{{ g|list }}", "a generator twice"},
        {"{{ strftime_now('%f') }}", "the time format '%f'"},
        {"{{ 9223372036854775808 }}", "beyond 64 bits"},
        {"{{ 9223372036854775807 + 1 }}", "beyond 64 bits"},
        {"{{ (-9223372036854775807 - 1) // -1 }}", "beyond 64 bits"},
        {"{{ 3 ** 40 }}", "beyond 64 bits"},
        {"{{ 1e19|int }}", "beyond 64 bits"},
        {"{% set n = namespace() %}{% for x in 'a' %}{% set n.l = loop %}{% endfor %}{{ n.l.last "
         "}}",
         "after its loop has ended"},
        {"{% set n = namespace() %}{% for x in 'a' %}{% macro m() %}{{ x }}{% endmacro %}"
         "{% set n.m = m %}{% endfor %}{{ n.m() }}",
         "after the block that defined it has ended"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(render(cases[i][0], NULL), TRIT_E_UNSUPPORTED, cases[i][1]);
}

static void errors_give_the_line(void **state)
{
    (void)state;
    assert_refused(render("\r\n{% if 1 %}\r\n\r\na", NULL), TRIT_E_FORMAT,
                   "line 2: syntax error: this block has no 'endif'");
    assert_refused(render("a\n{{ user.name }}", NULL), TRIT_E_ARGUMENT,
                   "line 2: 'user' is undefined");
    assert_refused(render("\xff\xfe{", NULL), TRIT_E_FORMAT, "not valid UTF-8");
    json_t *data = json_pack("{so}", "u", json_string_nocheck("a\xc3"));
    assert_refused(render("{{ u[1] }}", data), TRIT_E_ARGUMENT, "not valid UTF-8");
    json_decref(data);
}

static void long_sources_are_refused(void **state)
{
    (void)state;
    static const struct {
        const char *start, *repeated, *end, *words;
    } cases[] = {
        {"{{ ", "(", " }}", "nested deeper"},
        {"{{ ", "[f(", " }}", "nested deeper"},
        {"{{ ", "-", "1 }}", "nested deeper"},
        {"{{ ", "not ", "1 }}", "nested deeper"},
        {"{{ ", "1 if 0 else ", "1 }}", "nested deeper"},
        {"{{ ", "a is b [", " }}", "nested deeper"},
        {"{% set ", "(", " %}", "nested deeper"},
        {"", "{% if 1 %}", "", "nested deeper"},
        {"{{ 1", " + 1", " }}", "deeper than the limit of 400"},
        {"{{ 1", "|string", " }}", "deeper than the limit of 400"},
        {"{{ range(", "1, ", ") }}", "limit of 2048 arguments"},
        {"", "More than a mebibyte of plain text, in many small pieces. ", "",
         "longer than the limit"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct bytes source = {0};
        bytes_puts(&source, cases[i].start);
        for (int k = 0; k < 20000; k++)
            bytes_puts(&source, cases[i].repeated);
        bytes_puts(&source, cases[i].end);
        assert_refused(render(source.data, NULL), TRIT_E_ARGUMENT, cases[i].words);
        bytes_free(&source);
    }
}

#define REPEAT(times, step, then)                                                         \
    "{% set n = namespace(v=('x',)) %}{% for i in range(" #times ") %}{% set n.v = " step \
    " %}{% endfor %}{{ " then " }}"

static void runaway_templates_are_stopped(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "deeper than"},
        {"{% macro m(a=m()) %}{% endmacro %}{{ m() }}", "deeper than"},
        {REPEAT(9999, "(n.v,)", "n.v"), "deeper than"},
        {REPEAT(9999, "(n.v,)", "n.v|tojson"), "deeper than"},
        {REPEAT(9999, "(n.v,)", "n.v == n.v[0]"), "deeper than"},
        {REPEAT(9999, "(n.v,)", "{n.v: 1}"), "deeper than"},
        {"{{ range(100001) }}", "limit of 100000 items"},
        {"{{ range(-9223372036854775807, 9223372036854775807) }}", "limit of 100000 items"},
        {"{{ 'x' * 9223372036854775807 }}", "256 MiB"},
        {"{{ [1] * 9223372036854775807 }}", "256 MiB"},
        {REPEAT(99, "n.v + n.v", "1"), "256 MiB"},
        {"{% set s = 'x' * 9999999 %}{% for i in range(9999) %}{{ 'y' in s }}{% endfor %}",
         "steps"},
        {"{% for i in range(99999) %}{% for k in range(99999) %}{% endfor %}{% endfor %}", "steps"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(render(cases[i][0], NULL), TRIT_E_ARGUMENT, cases[i][1]);

    json_t *data = json_object();
    for (int i = 0; i < 2000; i++)
        data = json_pack("{so}", "a", data);
    assert_refused(render("", data), TRIT_E_ARGUMENT, "deeper than");
    json_decref(data);
}

static void assert_renders_all(const char *source, json_t *data, size_t user_bytes)
{
    struct result r = render(source, data);
    if (r.rc)
        fail_msg("%s", r.err.message);
    size_t marked = 0;
    for (size_t i = 0; i < r.marks.size; i++)
        marked += r.marks.data[i] && r.text.data[i] == '#';
    assert_int_equal(marked, user_bytes);
    result_free(&r);
}

/* A copy of the text so far for each message would come to four times the memory limit. */
static void long_conversations_take_linear_memory(void **state)
{
    enum { MESSAGES = 500, SIZE = 4200 };
    static const char *const roles[] = {"user", "assistant", "tool", "assistant"};
    char content[SIZE + 1] = {0};
    memset(content, '#', SIZE);
    json_t *messages = json_array(), *data = json_pack("{so}", "messages", messages), *outcomes;
    for (size_t i = 0; i < MESSAGES; i++)
        json_array_append_new(messages,
                              json_pack("{ssss}", "role", roles[i % 4], "content", content));

    const char *file;
    json_object_foreach (json_object_get(*state, "templates"), file, outcomes) {
        struct bytes source = read_template(file);
        assert_renders_all(source.data, data, MESSAGES * SIZE);
        bytes_free(&source);
    }
    assert_renders_all("{% set n = namespace(a='', b='') %}{% for m in messages %}"
                       "{% set n.a = n.a + m.role + m.content %}"
                       "{% set n.b = m.role ~ m.content ~ n.b %}{% endfor %}{{ n.a }}{{ n.b }}",
                       data, 2 * MESSAGES * SIZE);
    json_decref(data);
}

/* The expected text is jinja2's. */
static void integers_and_reals_compare_exactly(void **state)
{
    (void)state;
    struct result r = render("{{ 9007199254740993 > 9007199254740992.0 }} "
                             "{{ 9007199254740992.0 == 9007199254740993 }} "
                             "{{ 9223372036854775807 < 9223372036854775808.0 }} "
                             "{{ 2.0 == 2 }} {{ 2.5 > 2 }} {{ -3 < -2.5 }}",
                             NULL);
    assert_int_equal(r.rc, 0);
    assert_string_equal(r.text.data, "True False True True True True");
    result_free(&r);
}

static void format_today(char out[64])
{
    const struct tm now = *localtime(&(time_t){time(NULL)});
    size_t size = strftime(out, 64, "%d %b %Y, 100%% ", &now);
    snprintf(out + size, 64 - size, "%d", now.tm_mon + 1);
}

static void strftime_now_gives_today(void **state)
{
    (void)state;
    char before[64], after[64];
    format_today(before);
    struct result r = render("{{ strftime_now('%d %b %Y, 100%% %-m') }}", NULL);
    format_today(after);
    assert_int_equal(r.rc, 0);
    assert_true(!strcmp(r.text.data, before) || !strcmp(r.text.data, after));
    result_free(&r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(language_matches_jinja2),
        cmocka_unit_test(templates_match_jinja2),
        cmocka_unit_test(marks_follow_the_users_text),
        cmocka_unit_test(unsupported_constructs_are_named),
        cmocka_unit_test(errors_give_the_line),
        cmocka_unit_test(long_sources_are_refused),
        cmocka_unit_test(runaway_templates_are_stopped),
        cmocka_unit_test(long_conversations_take_linear_memory),
        cmocka_unit_test(integers_and_reals_compare_exactly),
        cmocka_unit_test(strftime_now_gives_today),
    };
    return cmocka_run_group_tests(tests, load_cases, free_cases);
}
