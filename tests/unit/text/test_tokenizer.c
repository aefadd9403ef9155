/* What the command line cannot show: the literal mask, and what is read from a folder's files.
 * tests/e2e/test_tokenizer.py compares the ids with those of Hugging Face's tokenizers. */
#include "unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "text/tokenizer/tokenizer.h"

enum { A, B, LT, GT, SPACE_A = 5, CONTROL_A = 7, TAG_B, FILLER, IM_END, CONTROL_LONG };

/* The merges could build the control token "<a>". */
#define TOKENIZER(more)                                                                           \
    "{'pre_tokenizer': {'type': 'ByteLevel', 'use_regex': false}," more                           \
    "'model': {'type': 'BPE', 'ignore_merges': true, 'merges': ['Ġ a', '< a', ['<a', '>']],"     \
    "'vocab': {'a': 0, 'b': 1, '<': 2, '>': 3, 'Ġ': 4, 'Ġa': 5, '<a': 6, '<a>': 7}},"           \
    "'added_tokens': [{'id': 7, 'content': '<a>', 'special': true}, {'id': 8, 'content': '<b>'}," \
    "{'id': 10, 'content': '<|im_end|>', 'special': true},"                                       \
    "{'id': 11, 'content': '<b>b', 'special': true}]}"

/* A name, and contents with ' for ". */
struct entry {
    const char *name, *text;
};

static void write_entry(const char *folder, struct entry entry)
{
    char *path = path_join(folder, entry.name);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    for (const char *c = entry.text; *c; c++)
        fputc(*c == '\'' ? '"' : *c, file);
    assert_int_equal(fclose(file), 0);
    free(path);
}

/* The plain tokenizer.json comes first, so that an entry can replace it. */
static struct tokenizer *load(struct entry first, struct entry second)
{
    const struct entry entries[] = {{"tokenizer.json", TOKENIZER("")}, first, second};
    char folder[] = "/tmp/trit-test-XXXXXX";
    assert_non_null(mkdtemp(folder));
    for (size_t i = 0; i < COUNT_OF(entries) && entries[i].name; i++)
        write_entry(folder, entries[i]);
    struct tokenizer *t = NULL;
    struct trit_error err;
    int rc = tokenizer_from_folder(&t, folder, &err);
    for (size_t i = 0; i < COUNT_OF(entries) && entries[i].name; i++) {
        char *path = path_join(folder, entries[i].name);
        unlink(path);
        free(path);
    }
    rmdir(folder);
    if (rc)
        fail_msg("%s", err.message);
    return t;
}

static const struct entry NO_FILE;

/* In `mask`, x marks a literal byte. */
static void check_ids(const struct tokenizer *t, const char *text, const char *mask,
                      const char *expected)
{
    uint8_t literal[32];
    for (size_t i = 0; mask[i]; i++)
        literal[i] = mask[i] == 'x';
    struct token_list list = {0};
    struct bytes ids = {0};
    assert_int_equal(tokenizer_encode(t, (struct span){text, strlen(text)}, literal, &list, NULL),
                     0);
    for (size_t i = 0; i < list.count; i++)
        bytes_printf(&ids, i ? " %d" : "%d", list.ids[i]);
    assert_string_equal(ids.data, expected);
    bytes_free(&ids);
    free(list.ids);
}

static void literal_text_never_yields_a_tag(void **state)
{
    (void)state;
    struct tokenizer *t = load(NO_FILE, NO_FILE);
    check_ids(t, "a<a>b", "x...x", "0 7 1");
    check_ids(t, "<a>", "xxx", "6 3");
    check_ids(t, "<a>", "x..", "6 3");
    check_ids(t, "<a><a>", "..x...", "6 3 7");
    check_ids(t, "<b>", "xxx", "2 1 3");
    check_ids(t, "<b>b", "....", "11");
    check_ids(t, "<b>b", "...x", "8 1");
    check_ids(t, " a", ".x", "5");
    tokenizer_free(t);
}

static void tokens_and_their_text_lead_to_each_other(void **state)
{
    (void)state;
    struct tokenizer *t = load(NO_FILE, NO_FILE);
    assert_int_equal(tokenizer_size(t), CONTROL_LONG + 1);
    assert_true(span_equals(tokenizer_text(t, SPACE_A), " a"));
    assert_true(span_equals(tokenizer_text(t, IM_END), "<|im_end|>"));
    assert_int_equal(tokenizer_text(t, FILLER).size, 0);
    assert_int_equal(tokenizer_text(t, -1).size, 0);
    assert_int_equal(tokenizer_text(t, CONTROL_LONG + 1).size, 0);
    assert_int_equal(tokenizer_find(t, " a"), SPACE_A);
    assert_int_equal(tokenizer_find(t, "<b>"), TAG_B);
    assert_int_equal(tokenizer_find(t, "<b>a"), -1);
    assert_int_equal(tokenizer_find(t, ""), -1);
    assert_true(tokenizer_is_control(t, CONTROL_A) && !tokenizer_is_control(t, TAG_B));
    assert_true(tokenizer_is_stop(t, IM_END) && !tokenizer_is_stop(t, CONTROL_A));
    assert_true(tokenizer_bos(t) == -1 && tokenizer_eos(t) == -1 && !tokenizer_adds_bos(t));
    assert_null(tokenizer_template(t).data);

    struct token_list list = {0};
    assert_int_equal(tokenizer_encode(t, (struct span){"a\xff", 2}, NULL, &list, NULL),
                     TRIT_E_ARGUMENT);
    tokenizer_free(t);
}

static void every_named_eos_stops_a_reply(void **state)
{
    (void)state;
    struct tokenizer *t =
        load((struct entry){"tokenizer_config.json", "{'eos_token': {'content': '<a>'}}"},
             (struct entry){"generation_config.json", "{'eos_token_id': [2, 3]}"});
    assert_int_equal(tokenizer_eos(t), CONTROL_A);
    for (int32_t id = 0; id <= CONTROL_LONG; id++)
        assert_int_equal(tokenizer_is_stop(t, id),
                         id == CONTROL_A || id == LT || id == GT || id == IM_END);
    tokenizer_free(t);

    t = load(
        (struct entry){"config.json", "{'text_config': {'bos_token_id': 0, 'eos_token_id': 1}}"},
        NO_FILE);
    assert_true(tokenizer_bos(t) == A && tokenizer_eos(t) == B && !tokenizer_adds_bos(t));
    tokenizer_free(t);
}

static void bos_is_added_as_the_files_ask(void **state)
{
    (void)state;
    const struct entry processor = {
        "tokenizer.json", TOKENIZER("'post_processor': {'processors': [{}, {'single': "
                                    "[{'SpecialToken': {'id': '<a>'}}, {'Sequence': {}}]}]},")};
    const struct {
        struct entry first, second;
        bool adds;
    } cases[] = {
        {processor, NO_FILE, true},
        {processor, {"tokenizer_config.json", "{'add_bos_token': false}"}, false},
        {{"tokenizer_config.json", "{'add_bos_token': true, 'bos_token': '<a>'}"}, NO_FILE, true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct tokenizer *t = load(cases[i].first, cases[i].second);
        assert_int_equal(tokenizer_bos(t), CONTROL_A);
        assert_int_equal(tokenizer_adds_bos(t), cases[i].adds);
        tokenizer_free(t);
    }
}

/* Qwen's embedding models append one token and name another as their EOS. */
static void the_appended_token_is_the_eos(void **state)
{
    (void)state;
    const struct entry processor = {
        "tokenizer.json", TOKENIZER("'post_processor': {'single': "
                                    "[{'Sequence': {}}, {'SpecialToken': {'id': '<a>'}}]},")};
    struct tokenizer *t =
        load(processor, (struct entry){"tokenizer_config.json", "{'eos_token': 'a'}"});
    assert_true(tokenizer_adds_eos(t) && !tokenizer_adds_bos(t));
    assert_int_equal(tokenizer_eos(t), CONTROL_A);
    assert_true(tokenizer_is_stop(t, tokenizer_find(t, "a")));
    tokenizer_free(t);
}

static void the_template_is_found_in_each_of_its_places(void **state)
{
    (void)state;
    const struct entry other = {"tokenizer_config.json", "{'chat_template': 'other'}"};
    const struct entry cases[][2] = {
        {{"chat_template.jinja", "\xef\xbb\xbfthis"}, other},
        {{"chat_template.json", "{'chat_template': 'this'}"}, other},
        {{"chat_template.jinja", ""}, {"tokenizer_config.json", "{'chat_template': 'this'}"}},
        {{"tokenizer_config.json", "{'chat_template': [{'name': 'tool_use', 'template': 'other'},"
                                   "{'name': 'default', 'template': 'this'}]}"}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct tokenizer *t = load(cases[i][0], cases[i][1]);
        assert_true(span_equals(tokenizer_template(t), "this"));
        tokenizer_free(t);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(literal_text_never_yields_a_tag),
        cmocka_unit_test(tokens_and_their_text_lead_to_each_other),
        cmocka_unit_test(every_named_eos_stops_a_reply),
        cmocka_unit_test(bos_is_added_as_the_files_ask),
        cmocka_unit_test(the_appended_token_is_the_eos),
        cmocka_unit_test(the_template_is_found_in_each_of_its_places),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
